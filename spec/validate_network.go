package spec

import (
	"slices"
	"strings"
	templateparse "text/template/parse"
	"unicode"

	"github.com/sbx/sbx/internal/yamltree"
	"github.com/sbx/sbx/policy"
)

var (
	serviceName = lazyRegexp(`^[a-z0-9][a-z0-9_-]*$`)
	// A token, as in RFC 9110 section 5.6.2.
	headerName = lazyRegexp("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
)

// validateNetwork returns the usable allow patterns.
func validateNetwork(network Network, r *report) []policy.Pattern {
	var allowed []policy.Pattern
	for i, text := range network.Allow {
		pattern, err := policy.ParsePattern(text)
		if err != nil {
			r.warnf(yamltree.Item("permissions.network.allow", i), "this entry allows nothing: %v", err)
			continue
		}
		allowed = append(allowed, pattern)
	}
	// Skipping a deny entry would open what its author meant to close.
	for i, text := range network.Deny {
		r.checkHost(yamltree.Item("permissions.network.deny", i), text)
	}
	return allowed
}

func (r *report) checkHost(field, text string) (policy.Pattern, bool) {
	if !r.require(field, text) {
		return policy.Pattern{}, false
	}
	pattern, err := policy.ParsePattern(text)
	if err != nil {
		r.errorf(field, "%v", err)
	}
	return pattern, err == nil
}

func validateCredentials(credentials []Credential, allowed []policy.Pattern, r *report) {
	seen := map[string]bool{}
	for i, credential := range credentials {
		field := yamltree.Item("credentials", i)
		switch service := credential.Service; {
		case !r.require(field+".service", service):
		case len(service) > maxNameBytes || !serviceName().MatchString(service):
			r.errorf(field+".service", `%.80q is not a service name; use up to %d lower-case letters, digits, "-" and "_"`, service, maxNameBytes)
		case seen[service]:
			r.errorf(field+".service", "%q is listed twice; put all its domains in one entry", service)
		}
		seen[credential.Service] = true
		if credential.Provider != "" {
			r.warnf(field+".provider", "is reserved and has no effect")
		}
		if credential.APIKey == nil && credential.OAuth == nil {
			r.warnf(field+".apiKey", "is missing, so the secret is sent nowhere")
		}
		if credential.APIKey != nil {
			validateAPIKey(credential.APIKey, field+".apiKey", allowed, r)
		}
		if credential.OAuth != nil {
			validateOAuth(credential.OAuth, field+".oauth", r)
		}
	}
}

func validateAPIKey(key *APIKey, field string, allowed []policy.Pattern, r *report) {
	if key.Name != "" {
		r.checkVariableName(field+".name", key.Name)
	} else if key.ProxyManaged || r.spec.Sets(field+".name") {
		r.warnf(field+".name", "is empty, so no variable stands for this key in the sandbox")
	}
	type target struct{ domain, header string }
	seen := map[target]Inject{}
	for i, inject := range key.Inject {
		field := yamltree.Item(field+".inject", i)
		validateInjectHeader(inject, field, r)
		pattern, ok := r.checkHost(field+".domain", inject.Domain)
		if !ok {
			continue
		}
		if !slices.ContainsFunc(allowed, pattern.Overlaps) {
			list := "permissions.network.allow"
			if r.spec.v1 {
				list = "network.allowedDomains"
			}
			r.warnf(field+".domain", "this kit does not allow %s, and a credential opens no host; add it to %s", inject.Domain, list)
		}
		inject = inject.Resolved()
		at := target{pattern.String(), strings.ToLower(inject.Header)}
		if earlier, ok := seen[at]; ok && (earlier.Format != inject.Format || earlier.Username != inject.Username) {
			r.errorf(field, "an earlier entry gives this header another value for %s; keep one of the two", inject.Domain)
		}
		seen[at] = inject
	}
}

func validateInjectHeader(inject Inject, field string, r *report) {
	switch inject.Scheme {
	case "":
		if inject.Header == "" && inject.Username == "" {
			r.warnf(field+".header", "is missing, so nothing is injected; add scheme: bearer, or a header and a format")
		} else if inject.Format == "" && inject.Username == "" {
			r.errorf(field+".format", `is required with a header; "%%s" sends the key alone`)
		}
	case "bearer":
		if inject.Username != "" {
			r.errorf(field+".username", "is for HTTP Basic, and cannot be combined with scheme: bearer")
		}
	case "basic":
		if inject.Username == "" {
			r.errorf(field+".username", "is required with scheme: basic")
		}
	default:
		r.errorf(field+".scheme", "must be bearer or basic, not %.40q", inject.Scheme)
	}
	switch {
	case inject.Format == "":
	case inject.Scheme != "":
		r.errorf(field+".format", "cannot be combined with scheme; keep one of the two")
	case strings.Count(inject.Format, "%s") != 1:
		r.errorf(field+".format", "must hold exactly one %%s, where the key goes")
	case strings.ContainsFunc(inject.Format, unicode.IsControl):
		r.errorf(field+".format", "must not contain line breaks or other control characters")
	}
	if strings.Contains(inject.Username, ":") || strings.ContainsFunc(inject.Username, unicode.IsControl) {
		r.errorf(field+".username", `must not contain ":" or control characters`)
	}
	if inject.Header != "" && !headerName().MatchString(inject.Header) {
		r.errorf(field+".header", "%.80q is not an HTTP header name", inject.Header)
	}
	switch strings.ToLower(inject.Header) {
	case "host", "content-length", "connection", "keep-alive", "proxy-authenticate", "proxy-authorization",
		"proxy-connection", "te", "trailer", "transfer-encoding", "upgrade":
		r.errorf(field+".header", "%s controls the connection and cannot carry a key", inject.Header)
	}
}

func validateOAuth(oauth *OAuth, field string, r *report) {
	if oauth.Passthrough {
		r.warnf(field+".passthrough", "lets the real tokens into the sandbox")
	}
	r.checkHost(field+".tokenEndpoint.host", oauth.TokenEndpoint.Host)
	if path := oauth.TokenEndpoint.Path; r.require(field+".tokenEndpoint.path", path) && !strings.HasPrefix(path, "/") {
		r.errorf(field+".tokenEndpoint.path", `must start with "/"`)
	}
	if !oauth.Passthrough {
		r.require(field+".sentinels.accessToken", oauth.Sentinels.AccessToken)
		r.require(field+".sentinels.refreshToken", oauth.Sentinels.RefreshToken)
	}
	for i, host := range oauth.ResourceHosts {
		r.checkHost(yamltree.Item(field+".resourceHosts", i), host)
	}
	file := oauth.CredentialFile
	if file == nil {
		return
	}
	field += ".credentialFile"
	r.require(field+".path", file.Path)
	if file.Structure == nil && file.Template == "" {
		r.errorf(field+".structure", "is required unless there is a template")
	}
	tree := templateparse.New("credentialFile")
	tree.Mode = templateparse.SkipFuncCheck
	if _, err := tree.Parse(file.Template, "", "", map[string]*templateparse.Tree{}); err != nil {
		r.errorf(field+".template", "%v", err)
	}
}
