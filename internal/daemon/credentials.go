package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/secret"
)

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

// credentialsFor returns what the proxy may add to a sandbox's request.
func (d *daemon) credentialsFor(ctx context.Context, e *entry, target policy.Target) ([]proxy.Credential, error) {
	var credentials []proxy.Credential
	for _, r := range e.routes {
		if !r.hosts.Match(target) {
			continue
		}
		if bound, err := d.bound(r, e.consenting.Load()); err != nil {
			return nil, err
		} else if !bound {
			continue
		}
		switch value, err := d.secrets.Lookup(ctx, e.id, r.service); {
		case err == nil:
			credentials = append(credentials, proxy.Credential{Service: r.service, Header: r.Header, Format: r.Format, Username: r.Username, Secret: value})
		case !errors.Is(err, secret.ErrNotFound):
			return nil, err
		}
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

// credentialStatus has one entry for each of the plan's credentials, in order.
func (d *daemon) credentialStatus(plan *kit.Plan, sandboxID string, supplied map[string]string) ([]api.CredentialStatus, error) {
	statuses, routes := []api.CredentialStatus{}, planRoutes(plan)
	for _, credential := range plan.Credentials {
		stored, err := d.secrets.Has(sandboxID, credential.Service)
		if err != nil {
			return nil, err
		}
		status := api.CredentialStatus{Service: credential.Service, Stored: stored || supplied[credential.Service] != ""}
		for _, r := range routes {
			if r.service != credential.Service || slices.Contains(status.Unbound, r.Domain) {
				continue
			}
			if bound, err := d.bound(r, false); err != nil {
				return nil, err
			} else if !bound {
				status.Unbound = append(status.Unbound, r.Domain)
			}
		}
		statuses = append(statuses, status)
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
	statuses, err := d.credentialStatus(plan, "", nil)
	if err != nil {
		return err
	}
	for _, status := range statuses {
		if len(status.Unbound) > 0 {
			if err := d.bindings.Approve(status.Service, status.Unbound); err != nil {
				return err
			}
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
			if credential.Variable != name || value == "" || value == sandbox.Placeholder {
				continue
			}
			cleaned, err := secret.CleanValue([]byte(value))
			if err != nil {
				return env, invalid(fmt.Errorf("variable %s, the credential %s: %w", name, credential.Service, err))
			}
			env.secrets[credential.Service], entry = cleaned, name+"="+sandbox.Placeholder
		}
		env.plain = append(env.plain, entry)
	}
	return env, nil
}

func (d *daemon) keepSecrets(e *entry, env userEnv, report func(sandbox.Progress)) error {
	for service, value := range env.secrets {
		key := secret.Key{Scope: e.id, Service: service}
		if old, err := d.secrets.Get(key); err == nil && old == value {
			continue
		}
		if err := d.secrets.Set(key, value); err != nil {
			return err
		}
		report(sandbox.Progress{Kind: sandbox.ProgressNotice,
			Text: fmt.Sprintf("stored the %s credential as a secret of sandbox %s; inside, its variable holds a placeholder", service, e.name)})
	}
	return nil
}
