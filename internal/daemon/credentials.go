package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/timeline"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/secret"
)

const authorization = "Authorization"

// route is one place to which a plan would send a service's secret.
type route struct {
	kit.Route
	service string
	hosts   policy.Pattern
}

func planRoutes(plan *kit.Plan) []route {
	var routes []route
	for _, credential := range plan.Credentials {
		for _, declared := range credential.Routes {
			if hosts, err := policy.ParsePattern(declared.Domain); err == nil { // an unusable domain gets nothing
				routes = append(routes, route{declared, credential.Service, hosts})
			}
		}
	}
	return routes
}

// bound reports whether the user has approved a route, for good or for the
// creation that is under way.
func (d *daemon) bound(r route, consenting bool) (bool, error) {
	if r.Builtin || consenting {
		return true, nil
	}
	return d.bindings.Allows(r.service, r.Domain)
}

func (d *daemon) passesForeign(service string) bool {
	return slices.Contains(setting(d, (*settings.Settings).Strings, settings.SecretPassForeignTokens), service)
}

// credentialsFor returns what the proxy may add to a sandbox's request.
func (d *daemon) credentialsFor(ctx context.Context, e *entry, target policy.Target) ([]proxy.Credential, error) {
	credentials, err := d.customCredentials(ctx, e, target)
	if err != nil {
		return nil, err
	}
	for _, c := range e.plan.Credentials {
		keys, err := d.keyCredentials(ctx, e, c, target)
		if err != nil {
			return nil, err
		}
		tokens, err := d.loginCredentials(ctx, e, c, target)
		if err != nil {
			return nil, err
		}
		credentials = slices.Concat(credentials, keys, tokens)
	}
	return credentials, nil
}

func (d *daemon) keyCredentials(ctx context.Context, e *entry, c kit.Credential, target policy.Target) (credentials []proxy.Credential, err error) {
	var value string
	for _, r := range e.routes {
		if r.service != c.Service || !r.hosts.Match(target) {
			continue
		}
		if bound, err := d.bound(r, e.consenting.Load()); err != nil {
			return nil, err
		} else if !bound {
			continue
		}
		if value == "" {
			if value, err = d.secrets.Lookup(ctx, e.id, c.Service); errors.Is(err, secret.ErrNotFound) {
				return nil, nil
			} else if err != nil {
				return nil, err
			}
		}
		if isSetupToken(c.Service, value) {
			return []proxy.Credential{d.bearer(c, value, sandbox.PlaceholderFor(setupTokenVariable))}, nil
		}
		key := proxy.Credential{
			Service: c.Service, Header: r.Header, Format: r.Format, Username: r.Username, Secret: value,
			Placeholder: sandbox.PlaceholderFor(c.Variable), KeepForeign: d.passesForeign(c.Service),
		}
		if intercepted(c) && !key.KeepForeign && !anyMatches([]string{c.OAuth.TokenHost}, target) {
			key.Drop = []string{authorization} // a sentinel or a stranger's token could outrank the key
		}
		credentials = append(credentials, key)
	}
	return credentials, nil
}

// injects reports whether a service has a secret and somewhere it may go.
func (d *daemon) injects(e *entry, service string) (bool, error) {
	for _, r := range e.routes {
		if r.service != service {
			continue
		}
		if bound, err := d.bound(r, e.consenting.Load()); err != nil {
			return false, err
		} else if bound {
			return d.secrets.Has(e.id, service)
		}
	}
	return false, nil
}

// unboundKeyHosts lists where the user has not yet agreed that a key may go.
func (d *daemon) unboundKeyHosts(c kit.Credential) (unbound []string, err error) {
	for _, r := range c.Routes {
		if bound, err := d.bound(route{Route: r, service: c.Service}, false); err != nil {
			return nil, err
		} else if !bound && !slices.Contains(unbound, r.Domain) {
			unbound = append(unbound, r.Domain)
		}
	}
	return unbound, nil
}

// credentialStatus has one entry for each of the plan's credentials, in order.
func (d *daemon) credentialStatus(plan *kit.Plan, sandboxID string, supplied map[string]string) ([]api.CredentialStatus, error) {
	statuses := []api.CredentialStatus{}
	for _, c := range plan.Credentials {
		keyed, keyErr := d.secrets.Has(sandboxID, c.Service)
		_, signedIn, loginErr := d.secrets.Find(sandboxID, c.Service, secret.KindLogin)
		unbound, keyHostsErr := d.unboundKeyHosts(c)
		loginHosts, loginHostsErr := d.unboundLoginHosts(c, false)
		if err := cmp.Or(keyErr, loginErr, keyHostsErr, loginHostsErr); err != nil {
			return nil, err
		}
		for _, host := range loginHosts {
			if !slices.Contains(unbound, host) {
				unbound = append(unbound, host)
			}
		}
		statuses = append(statuses, api.CredentialStatus{
			Service: c.Service, Stored: keyed || signedIn && intercepted(c) || supplied[c.Service] != "", Unbound: unbound,
		})
	}
	return statuses, nil
}

func credentialWarnings(plan *kit.Plan, statuses []api.CredentialStatus, consented bool) []string {
	var warnings []string
	for i, status := range statuses {
		credential := plan.Credentials[i]
		if len(status.Unbound) > 0 && !consented {
			warnings = append(warnings, fmt.Sprintf("credential %s is withheld from %s until you approve it: use `sbx run` in a terminal, or pass --yes",
				status.Service, strings.Join(status.Unbound, ", ")))
		}
		if credential.Required && !status.Stored {
			warnings = append(warnings, fmt.Sprintf("kit %s requires the credential %s, and starts without it; store it with: sbx secret set %[2]s",
				credential.Kit, status.Service))
		}
	}
	return warnings
}

// recordConsent binds a plan's credentials, and remembers the plan.
func (d *daemon) recordConsent(ctx context.Context, plan *kit.Plan) error {
	for _, c := range plan.Credentials {
		keyHosts, err := d.unboundKeyHosts(c)
		if len(keyHosts) > 0 {
			err = d.bindings.Approve(c.Service, keyHosts)
		}
		if err != nil {
			return err
		}
		loginHosts, err := d.unboundLoginHosts(c, false)
		if len(loginHosts) > 0 {
			err = d.bindings.ApproveOAuth(c.Service, loginHosts)
		}
		if err != nil {
			return err
		}
	}
	return d.store.AddConsent(ctx, plan.Digest())
}

func (d *daemon) consentLater(r *http.Request, request api.ConsentRequest) (struct{}, error) {
	e, err := d.sandboxes.find(r.PathValue("name"))
	if err != nil {
		return struct{}{}, err
	}
	if request.Digest != e.plan.Digest() {
		return struct{}{}, errOtherPlan()
	}
	d.auditConsent(r.Context(), e, "given", "")
	return struct{}{}, d.recordConsent(r.Context(), e.plan)
}

func errOtherPlan() error {
	return refuse(api.CodeConsent, "run the command again, and review the new plan", "the consent is for another plan")
}

// userEnv is the user's variables, with the credentials among them taken out.
type userEnv struct {
	plain   []string
	secrets map[string]string // by service
}

// splitEnv keeps a credential's value on the host, and leaves its placeholder.
// No error holds a value.
func splitEnv(plan *kit.Plan, entries []string) (userEnv, error) {
	env := userEnv{secrets: map[string]string{}}
	for i, entry := range entries {
		name, value, found := strings.Cut(entry, "=")
		if !found || name == "" || strings.ContainsRune(entry, 0) {
			return env, refuse(api.CodeInvalid, "write it as NAME=value", "variable number %d is malformed", i+1)
		}
		for _, credential := range plan.Credentials {
			token := credential.Service == setupTokenService && name == setupTokenVariable
			if credential.Variable != name && !token || value == "" || sandbox.IsPlaceholder(value) {
				continue
			}
			cleaned, err := secret.CleanValue([]byte(value))
			if err != nil {
				return env, invalid(fmt.Errorf("variable %s, the credential %s: %w", name, credential.Service, err))
			}
			if token && !isSetupToken(credential.Service, cleaned) {
				return env, refuse(api.CodeInvalid, "pass what `claude setup-token` prints", "variable %s does not start with %s", name, setupTokenPrefix)
			}
			if !token || env.secrets[credential.Service] == "" { // a key comes first
				env.secrets[credential.Service] = cleaned
			}
			// For an agent that signs in, the variable must follow the mode.
			if entry = name + "=" + sandbox.PlaceholderFor(name); credential.OAuth != nil && isSetupToken(credential.Service, cleaned) {
				entry = ""
			}
		}
		if entry != "" {
			env.plain = append(env.plain, entry)
		}
	}
	return env, nil
}

func (d *daemon) keepSecrets(ctx context.Context, e *entry, env userEnv, report func(sandbox.Progress)) error {
	for service, value := range env.secrets {
		key := secret.Key{Scope: e.id, Service: service}
		if old, err := d.secrets.Get(key); err == nil && old == value {
			continue
		}
		d.timeline.Scrub()
		if err := d.secrets.Set(key, value); err != nil {
			return err
		}
		d.audited(ctx, e, timeline.Record{Kind: timeline.Secret, Action: "saved", Subject: service, Detail: "from a variable"})
		report(sandbox.Progress{Kind: sandbox.ProgressNotice,
			Text: fmt.Sprintf("stored the %s credential as a secret of sandbox %s; inside, its variable holds a placeholder", service, e.name)})
	}
	return nil
}
