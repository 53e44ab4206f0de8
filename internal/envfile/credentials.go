package envfile

import (
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/sbx/sbx/internal/yamltree"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/secret"
)

// Secret has exactly one of Value, Ref and Command.
type Secret struct {
	Value   string `json:"value"`
	Ref     string `json:"ref"`
	Command string `json:"command"`
	// Snapshot asks for the value to be fetched once, and stored.
	Snapshot bool `json:"snapshot"`
	// Refresh is nil for the default.
	Refresh  *Refresh `json:"refresh"`
	NoVerify bool     `json:"noVerify"`
	// Backend has no effect.
	Backend string `json:"backend"`
}

// Refresh is how long a fetched value is used. Zero fetches one for each use.
type Refresh time.Duration

const defaultRefresh = 55 * time.Minute

func secretKinds() []string { return []string{"value", "ref", "command"} }

// Source returns how to fetch the secret with the relevant ones of the given
// variables, or nil if it is a literal.
func (s Secret) Source(environ []string) *secret.Source {
	if s.Value != "" {
		return nil
	}
	source := &secret.Source{Command: s.Command, Ref: s.Ref, Refresh: defaultRefresh}
	if s.Refresh != nil {
		source.Refresh = time.Duration(*s.Refresh)
	}
	source.Env = source.Relevant(environ)
	return source
}

// Binding approves where a service's credential may go. One of the two may be nil.
type Binding struct {
	APIKey *Approval `json:"apiKey"`
	OAuth  *Approval `json:"oauth"`
}

// Approval lists domains.
type Approval struct {
	Domains []string `json:"domains"`
}

// Registry is a login for pulls. Username is nil for a token alone.
type Registry struct {
	Username *Secret `json:"username"`
	Secret   Secret  `json:"secret"`
}

func validateCredentials(f *File, r *report) {
	for _, service := range slices.Sorted(maps.Keys(f.Secrets)) {
		r.check("secrets."+service, secret.CheckService(service))
		f.Secrets[service] = validateSecret("secrets."+service, f.Secrets[service], r)
	}
	for _, service := range slices.Sorted(maps.Keys(f.Bindings)) {
		field, binding := "bindings."+service, f.Bindings[service]
		r.check(field, secret.CheckService(service))
		if binding == (Binding{}) && !r.blurred(field, "apiKey", "oauth") {
			r.errorf(field, "needs apiKey or oauth, with a list of domains")
		}
		validateApproval(field+".apiKey.domains", binding.APIKey, r)
		validateApproval(field+".oauth.domains", binding.OAuth, r)
	}
	for _, host := range slices.Sorted(maps.Keys(f.Registries)) {
		field, login := "registries."+host, f.Registries[host]
		if address, err := url.Parse("//" + host); err != nil || host == "" || address.Host != host {
			r.errorf(field, "must be a registry's host, such as ghcr.io, with no scheme or path")
		}
		if login.Username != nil {
			*login.Username = validateSecret(field+".username", *login.Username, r)
		}
		login.Secret = validateSecret(field+".secret", login.Secret, r)
		f.Registries[host] = login
	}
}

// validateSecret returns s with a literal value made clean.
func validateSecret(field string, s Secret, r *report) Secret {
	r.oneOf(field+".backend", s.Backend, "sdk", "cli")
	r.warnIfSet(field + ".backend")
	if !r.exactlyOne(field, secretKinds(), s.Value != "", s.Ref != "", s.Command != "") {
		return s
	}
	switch {
	case s.Value != "" && (s.Snapshot || s.Refresh != nil || s.NoVerify):
		r.errorf(field, "snapshot, refresh and noVerify go only with ref or command; remove them")
	case s.Snapshot && (s.Refresh != nil || s.NoVerify):
		r.errorf(field+".snapshot", "fetches the value once, so remove refresh and noVerify")
	}
	var err error
	switch {
	case s.Value != "":
		s.Value, err = secret.CleanValue([]byte(s.Value))
		r.check(field+".value", err)
	case s.Ref != "":
		r.check(field+".ref", s.Source([]string{"HOME=/"}).Check())
	default:
		r.require(field+".command", s.Command, "give a line for the host's shell that prints the secret")
	}
	return s
}

func validateApproval(field string, approval *Approval, r *report) {
	if approval == nil {
		return
	}
	if len(approval.Domains) == 0 {
		r.errorf(field, "is required; list the hosts to which the credential may go")
	}
	for i, domain := range approval.Domains {
		_, err := policy.ParsePattern(domain)
		r.check(yamltree.Item(field, i), err)
	}
	approval.Domains = lastOfEach(approval.Domains, func(domain string) string { return domain })
}
