package kit

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/spec"
)

// OAuth is a service's sign-in, with defaults filled in.
type OAuth struct {
	// TokenHost, a host pattern in its canonical form, issues tokens at TokenPath.
	TokenHost string `json:"token_host"`
	TokenPath string `json:"token_path"`
	// ResourceHosts are host patterns. See also [Credential.OAuthHosts].
	ResourceHosts []string `json:"resource_hosts"`
	// The sentinels stand in for the tokens inside a sandbox.
	AccessSentinel  string      `json:"access_sentinel"`
	RefreshSentinel string      `json:"refresh_sentinel"`
	Fields          TokenFields `json:"fields"`
	// File is nil when the agent needs none.
	File *CredentialFile `json:"file,omitempty"`
	// Passthrough lets the real tokens into the sandbox.
	Passthrough bool   `json:"passthrough"`
	Kit         string `json:"kit"`
	// Builtin is true when a built-in kit itself declares the sign-in.
	Builtin bool `json:"builtin"`
}

// TokenFields names the fields of a token endpoint's response.
type TokenFields struct {
	AccessToken  string `json:"access_token"`
	RefreshToken string `json:"refresh_token"`
	ExpiresIn    string `json:"expires_in"`
	Scope        string `json:"scope"`
}

// CredentialFile is where an agent looks for its tokens. It has either a
// Structure or a Template.
type CredentialFile struct {
	// Path is as the kit wrote it, and may start with "~".
	Path string `json:"path"`
	// Structure is a JSON object whose strings may hold placeholders.
	Structure string `json:"structure,omitempty"`
	// Template is for package text/template.
	Template string `json:"template,omitempty"`
}

// OAuthHost is a host pattern that may receive a sign-in's tokens.
type OAuthHost struct {
	Domain string
	// Kit is the first kit that names it.
	Kit string
	// Builtin is true when it needs no binding.
	Builtin bool
}

// OAuthHosts returns the token host, the resource hosts and the domains of the
// routes, each once. It is empty without a sign-in, and with passthrough.
func (c Credential) OAuthHosts() []OAuthHost {
	if c.OAuth == nil || c.OAuth.Passthrough {
		return nil
	}
	var hosts []OAuthHost
	add := func(host OAuthHost) {
		if !slices.ContainsFunc(hosts, func(known OAuthHost) bool { return known.Domain == host.Domain }) {
			hosts = append(hosts, host)
		}
	}
	for _, domain := range append([]string{c.OAuth.TokenHost}, c.OAuth.ResourceHosts...) {
		add(OAuthHost{domain, c.OAuth.Kit, c.OAuth.Builtin})
	}
	for _, route := range c.Routes {
		add(OAuthHost{route.Domain, route.Kit, route.Builtin && c.OAuth.Builtin})
	}
	return hosts
}

// Passthrough names the services whose real tokens enter the sandbox.
func (p *Plan) Passthrough() []string {
	var services []string
	for _, credential := range p.Credentials {
		if credential.OAuth != nil && credential.OAuth.Passthrough {
			services = append(services, credential.Service)
		}
	}
	return services
}

// addOAuth lets a kit replace its parent's sign-in. A mixin may only agree
// with an earlier one.
func (m *merger) addOAuth(kit *Kit, field string, merged *Credential, declared *spec.OAuth) {
	fields := declared.ResponseFields
	oauth := OAuth{
		TokenHost: canonicalHost(declared.TokenEndpoint.Host), TokenPath: declared.TokenEndpoint.Path, ResourceHosts: []string{},
		AccessSentinel: declared.Sentinels.AccessToken, RefreshSentinel: declared.Sentinels.RefreshToken,
		Fields: TokenFields{
			AccessToken: cmp.Or(fields.AccessToken, "access_token"), RefreshToken: cmp.Or(fields.RefreshToken, "refresh_token"),
			ExpiresIn: cmp.Or(fields.ExpiresIn, "expires_in"), Scope: cmp.Or(fields.Scope, "scope"),
		},
		Passthrough: declared.Passthrough,
	}
	for _, host := range declared.ResourceHosts {
		oauth.ResourceHosts = append(oauth.ResourceHosts, canonicalHost(host))
	}
	if file := declared.CredentialFile; file != nil && file.Structure == nil {
		oauth.File = &CredentialFile{Path: file.Path, Template: file.Template}
	} else if file != nil {
		structure, err := json.Marshal(file.Structure)
		if err != nil {
			m.problems = append(m.problems, kit.Spec.ProblemAt(field+".credentialFile.structure", "cannot be written as JSON: %v", err))
		}
		oauth.File = &CredentialFile{Path: file.Path, Structure: string(structure)}
	}
	if earlier := merged.OAuth; earlier != nil {
		if oauth.Kit, oauth.Builtin = earlier.Kit, earlier.Builtin; reflect.DeepEqual(*earlier, oauth) {
			return
		}
		if kit.Info.Role != RoleAgent && kit.Info.Role != RoleParent {
			m.problems = append(m.problems, kit.Spec.ProblemAt(field,
				"kit %s signs in to %s in another way, and a service has one sign-in; make them agree, or remove this entry", earlier.Kit, merged.Service))
			return
		}
	}
	oauth.Kit, oauth.Builtin = kit.Info.Name, m.trusted(kit)
	merged.OAuth = &oauth
}

func canonicalHost(host string) string {
	if pattern, err := policy.ParsePattern(host); err == nil {
		return pattern.String()
	}
	return host // Validation has reported it.
}

func (all items) addOAuth(c Credential) {
	oauth := c.OAuth
	text := c.Service + " signs in at " + oauth.TokenHost + oauth.TokenPath + when(oauth.Passthrough, ", and its real tokens enter the sandbox")
	all.set("credential", oauth.Kit, c.Service+" oauth", text,
		strings.Join(append([]string{oauth.AccessSentinel, oauth.RefreshSentinel, oauth.Fields.AccessToken, oauth.Fields.RefreshToken,
			oauth.Fields.ExpiresIn, oauth.Fields.Scope}, oauth.ResourceHosts...), "\n"))
	for _, host := range c.OAuthHosts() {
		all.add("credential", host.Kit, c.Service+" login is sent to "+host.Domain)
	}
	if file := oauth.File; file != nil && !oauth.Passthrough {
		all.set("file", oauth.Kit, c.Service+" oauth", file.Path+", once signed in to "+c.Service, file.Structure+"\n"+file.Template)
	}
}
