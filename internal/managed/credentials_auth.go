package managed

import (
	"cmp"
	"encoding/json"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/secret"
)

const maxCredentialHosts, maxCredentialURL = 16, 2048

// vitalVariables would break an agent if they held a placeholder.
const vitalVariables = "PATH HOME USER SHELL ENV BASH_ENV LD_PRELOAD LD_LIBRARY_PATH HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY " +
	"SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS NODE_OPTIONS"

// CredentialAuth says where a credential goes. Its Type decides which fields it has.
type CredentialAuth struct {
	Type              string                `json:"type"`
	SecretName        string                `json:"secret_name,omitempty"`
	Networking        *CredentialNetworking `json:"networking,omitempty"`
	InjectionLocation *InjectionLocation    `json:"injection_location,omitempty"`
	MCPServerURL      string                `json:"mcp_server_url,omitempty"`
	ExpiresAt         *time.Time            `json:"expires_at,omitempty"`
}

// CredentialNetworking lists the hosts that may get a value.
type CredentialNetworking struct {
	Type         string   `json:"type"`
	AllowedHosts []string `json:"allowed_hosts"`
}

// InjectionLocation names the parts of a request in which a placeholder is swapped.
type InjectionLocation struct {
	Header *bool `json:"header,omitempty"`
	Body   *bool `json:"body,omitempty"`
}

// CredentialAuthRequest carries a value, and so is never stored or shown.
type CredentialAuthRequest struct {
	Type              string                `json:"type"`
	SecretName        *string               `json:"secret_name,omitempty"`
	SecretValue       *string               `json:"secret_value,omitempty"`
	Networking        *CredentialNetworking `json:"networking,omitempty"`
	InjectionLocation *InjectionLocation    `json:"injection_location,omitempty"`
	MCPServerURL      *string               `json:"mcp_server_url,omitempty"`
	Token             *string               `json:"token,omitempty"`
	AccessToken       *string               `json:"access_token,omitempty"`
	ExpiresAt         json.RawMessage       `json:"expires_at,omitempty"`
	Refresh           json.RawMessage       `json:"refresh,omitempty"`
}

// value refuses the fields of other types, and picks the one that holds the secret.
func (in CredentialAuthRequest) value() (field string, value *string, err error) {
	var own []string
	switch in.Type {
	case "environment_variable":
		value, own = in.SecretValue, []string{"secret_value", "secret_name", "networking", "injection_location"}
	case "static_bearer":
		value, own = in.Token, []string{"token", "mcp_server_url"}
	case "mcp_oauth":
		value, own = in.AccessToken, []string{"access_token", "mcp_server_url", "expires_at", "refresh"}
	default:
		return "", nil, invalid("auth.type", "it is environment_variable, static_bearer or mcp_oauth")
	}
	sent := map[string]bool{
		"secret_name": in.SecretName != nil, "secret_value": in.SecretValue != nil, "networking": in.Networking != nil,
		"injection_location": in.InjectionLocation != nil, "mcp_server_url": in.MCPServerURL != nil, "token": in.Token != nil,
		"access_token": in.AccessToken != nil, "expires_at": !isNull(in.ExpiresAt), "refresh": !isNull(in.Refresh),
	}
	for _, name := range slices.Sorted(maps.Keys(sent)) {
		if sent[name] && !slices.Contains(own, name) {
			return "", nil, invalid("auth."+name, "a credential of type %s has no such field", in.Type)
		}
	}
	return "auth." + own[0], value, nil
}

// apply fills in a zero CredentialAuth, or updates another. It returns the new
// value, if there is one. Errors quote no field, since any may be a misplaced key.
func (a *CredentialAuth) apply(in CredentialAuthRequest) (value string, err error) {
	field, sent, err := in.value()
	isNew := a.Type == ""
	switch {
	case err != nil:
		return "", err
	case !isNew && in.Type != a.Type:
		return "", invalid("auth.type", "it cannot change from %s; create another credential", a.Type)
	case !isNew && in.SecretName != nil && *in.SecretName != a.SecretName:
		return "", invalid("auth.secret_name", "it cannot change; create another credential")
	case !isNew && in.MCPServerURL != nil && *in.MCPServerURL != a.MCPServerURL:
		return "", invalid("auth.mcp_server_url", "it cannot change; create another credential")
	case isNew && sent == nil:
		return "", invalid(field, "it is required")
	case sent != nil:
		if value, err = secret.CleanValue([]byte(*sent)); err != nil {
			return "", invalid(field, "it must be one line of text, of at most %d KiB", secret.MaxValueSize>>10)
		}
	}
	if a.Type = in.Type; a.Type == "environment_variable" {
		return value, a.applyVariable(in, value != "")
	}
	return value, a.applyServer(in)
}

func (a *CredentialAuth) applyVariable(in CredentialAuthRequest, hasValue bool) error {
	former := a.hostPatterns()
	a.SecretName, a.Networking = *cmp.Or(in.SecretName, &a.SecretName), cmp.Or(in.Networking, a.Networking)
	a.InjectionLocation = &InjectionLocation{Header: new(true), Body: new(false)}
	where := cmp.Or(in.InjectionLocation, a.InjectionLocation)
	switch probe := (secret.Custom{Hosts: []string{"localhost"}, Variable: a.SecretName, Placeholder: secret.Placeholder("", "")}); {
	case a.SecretName == "" || probe.Check() != nil:
		return invalid("auth.secret_name", "give a variable's name, such as ACME_TOKEN")
	case slices.Contains(strings.Fields(vitalVariables), strings.ToUpper(a.SecretName)):
		return invalid("auth.secret_name", "a sandbox needs its own %s; choose another name", a.SecretName)
	case where.Body != nil && *where.Body:
		return invalid("auth.injection_location.body", "sbx puts no secret in a body, which a server may store or publish; send it in a header")
	case where.Header != nil && !*where.Header:
		return invalid("auth.injection_location.header", "it must be true, since sbx puts no secret in a body")
	}
	if err := a.Networking.check(); err != nil {
		return err
	}
	if !hasValue && slices.ContainsFunc(a.hostPatterns(), func(host string) bool { return !slices.Contains(former, host) }) {
		return invalid("auth.networking.allowed_hosts", "a new host could read the stored value; send secret_value again with it")
	}
	return nil
}

func (n *CredentialNetworking) check() error {
	switch {
	case n == nil:
		return invalid("auth.networking", "it is required")
	case n.Type == "unrestricted":
		return invalid("auth.networking.type", "an agent could send an unrestricted secret to any host; use limited, with allowed_hosts")
	case n.Type != "limited":
		return invalid("auth.networking.type", "it must be limited")
	case len(n.AllowedHosts) == 0 || len(n.AllowedHosts) > maxCredentialHosts:
		return invalid("auth.networking.allowed_hosts", "give 1 to %d hosts", maxCredentialHosts)
	}
	for i, host := range n.AllowedHosts {
		field := item("auth.networking.allowed_hosts", i)
		name, wild := strings.CutPrefix(host, "*.")
		if strings.Trim(name, "*.") == "" || wild && !strings.Contains(strings.Trim(name, "."), ".") {
			return invalid(field, "it matches hosts that anyone may own; name the service's own, such as *.example.com")
		}
		if _, err := policy.ParsePattern(credentialPattern(host)); err != nil || strings.ContainsAny(name, "*?[/") {
			return invalid(field, "give a host's name, an IPv4 address or *.example.com, without a scheme or path")
		}
	}
	return nil
}

func (a *CredentialAuth) applyServer(in CredentialAuthRequest) error {
	a.MCPServerURL = *cmp.Or(in.MCPServerURL, &a.MCPServerURL)
	switch {
	case !isNull(in.Refresh):
		return invalid("auth.refresh", "sbx does not renew tokens; leave it out, and update access_token before it expires")
	case parseCredentialURL(a.MCPServerURL) == nil:
		return invalid("auth.mcp_server_url", "give an https URL without a user or password; a token is sent only over TLS")
	case patch("", in.ExpiresAt, &a.ExpiresAt) != nil || !isNull(in.ExpiresAt) && !a.ExpiresAt.After(now()):
		return invalid("auth.expires_at", "give an RFC 3339 time in the future")
	}
	return nil
}

// credentialPattern translates a wildcard, which in the SDKs covers any depth.
func credentialPattern(host string) string {
	if strings.HasPrefix(host, "*.") {
		return "*" + host
	}
	return host
}

func (a CredentialAuth) hostPatterns() (patterns []string) {
	if server := parseCredentialURL(a.MCPServerURL); server != nil {
		return []string{server.Host}
	}
	for _, host := range cmp.Or(a.Networking, &CredentialNetworking{}).AllowedHosts {
		patterns = append(patterns, strings.ToLower(credentialPattern(host)))
	}
	return patterns
}

// parseCredentialURL spells out the port, and returns nil for what is no single https server.
func parseCredentialURL(text string) *url.URL {
	server, err := url.Parse(text)
	if err != nil || len(text) > maxCredentialURL || server.Scheme != "https" || server.User != nil || strings.ContainsAny(server.Hostname(), "*?[") {
		return nil
	}
	server.Host = net.JoinHostPort(strings.ToLower(server.Hostname()), cmp.Or(server.Port(), "443"))
	if _, err := policy.ParsePattern(server.Host); err != nil {
		return nil
	}
	return server
}

func isSameServer(first, second string) bool {
	a, b := parseCredentialURL(first), parseCredentialURL(second)
	return a != nil && b != nil && a.Host == b.Host && strings.TrimRight(a.Path, "/") == strings.TrimRight(b.Path, "/") && a.RawQuery == b.RawQuery
}
