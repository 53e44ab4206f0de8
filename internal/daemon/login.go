package daemon

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/oauth"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/secret"
)

// signInPatience is how long a user may take over a sign-in page.
const signInPatience = 15 * time.Minute

// `claude setup-token` prints an access token, which users store like a key.
const (
	setupTokenService  = "anthropic"
	setupTokenVariable = "CLAUDE_CODE_OAUTH_TOKEN"
	setupTokenPrefix   = "sk-ant-oat"
)

func isSetupToken(service, value string) bool {
	return service == setupTokenService && strings.HasPrefix(value, setupTokenPrefix)
}

// logins is the daemon's part in OAuth. Its zero value is ready.
type logins struct {
	broker oauth.Broker
	// browsed holds, by sandbox ID, when the user's browser was opened for it.
	browsed sync.Map
}

// expect notes that the user is signing in for a sandbox, so that its next
// login may replace the one that all sandboxes share.
func (l *logins) expect(sandboxID string) { l.browsed.Store(sandboxID, time.Now()) }

func (l *logins) attended(sandboxID string) bool {
	at, found := l.browsed.LoadAndDelete(sandboxID)
	return found && time.Since(at.(time.Time)) < signInPatience
}

func intercepted(c kit.Credential) bool { return c.OAuth != nil && !c.OAuth.Passthrough }

func (d *daemon) session(e *entry, c kit.Credential) *oauth.Session {
	return &oauth.Session{
		Broker: &d.logins.broker, Store: auditedLogins{d.secrets, d, e}, SandboxID: e.id, Service: c.Service, Config: c.OAuth,
		Transport: e.gateway, Attended: func() bool { return d.logins.attended(e.id) }, Log: d.log,
	}
}

// unboundLoginHosts lists where the user has not yet agreed that a login may go.
func (d *daemon) unboundLoginHosts(c kit.Credential, consenting bool) (unbound []string, err error) {
	for _, host := range c.OAuthHosts() {
		if host.Builtin || consenting {
			continue
		}
		if bound, err := d.bindings.AllowsOAuth(c.Service, host.Domain); err != nil {
			return nil, err
		} else if !bound {
			unbound = append(unbound, host.Domain)
		}
	}
	return unbound, nil
}

// loginHosts returns the approved hosts, or none unless the token host is one.
func (d *daemon) loginHosts(e *entry, c kit.Credential) (domains []string, err error) {
	unbound, err := d.unboundLoginHosts(c, e.consenting.Load())
	if err != nil || !intercepted(c) || slices.Contains(unbound, c.OAuth.TokenHost) {
		return nil, err
	}
	for _, host := range c.OAuthHosts() {
		if !slices.Contains(unbound, host.Domain) {
			domains = append(domains, host.Domain)
		}
	}
	return domains, nil
}

// usesLogin reports whether a service has a login, an approval for it, and no
// key, which would come first. It opens no secret.
func (d *daemon) usesLogin(e *entry, c kit.Credential) (bool, error) {
	if !intercepted(c) {
		return false, nil
	}
	if _, stored, err := d.secrets.Find(e.id, c.Service, secret.KindLogin); !stored {
		return false, err
	}
	if keyed, err := d.injects(e, c.Service); keyed || err != nil {
		return false, err
	}
	hosts, err := d.loginHosts(e, c)
	return len(hosts) > 0, err
}

func anyMatches(domains []string, target policy.Target) bool {
	return slices.ContainsFunc(domains, func(domain string) bool {
		pattern, err := policy.ParsePattern(domain)
		return err == nil && pattern.Match(target)
	})
}

// loginFor returns the login that may go to a target, or nil.
func (d *daemon) loginFor(ctx context.Context, e *entry, c kit.Credential, target policy.Target) (*oauth.Login, error) {
	if !slices.ContainsFunc(c.OAuthHosts(), func(host kit.OAuthHost) bool { return anyMatches([]string{host.Domain}, target) }) {
		return nil, nil
	}
	if used, err := d.usesLogin(e, c); !used {
		return nil, err
	}
	if hosts, err := d.loginHosts(e, c); !anyMatches(hosts, target) {
		return nil, err
	}
	session := d.session(e, c)
	if session.IsTokenHost(target) && !servesResources(c, target) {
		return session.Stored()
	}
	return session.Current(ctx)
}

func servesResources(c kit.Credential, target policy.Target) bool {
	return anyMatches(c.OAuth.ResourceHosts, target) ||
		slices.ContainsFunc(c.Routes, func(r kit.Route) bool { return anyMatches([]string{r.Domain}, target) })
}

func (d *daemon) loginCredentials(ctx context.Context, e *entry, c kit.Credential, target policy.Target) ([]proxy.Credential, error) {
	login, err := d.loginFor(ctx, e, c, target)
	if login == nil {
		return nil, err
	}
	credentials := []proxy.Credential{d.bearer(c, login.Access, c.OAuth.AccessSentinel)}
	// At the token endpoint, Authorization may hold the client's own password.
	if session := d.session(e, c); session.IsTokenHost(target) {
		isAPI := servesResources(c, target)
		credentials[0].OnRequest = func(path string) bool { return !isAPI || session.IsTokenPath(path) }
	}
	if login.Refresh != "" {
		credentials = append(credentials, proxy.Credential{Service: c.Service, Secret: login.Refresh}) // only to be scrubbed
	}
	return credentials, nil
}

func (d *daemon) bearer(c kit.Credential, token, placeholder string) proxy.Credential {
	return proxy.Credential{
		Service: c.Service, Header: authorization, Format: "Bearer %s", Secret: token, Placeholder: placeholder,
		KeepForeign: d.passesForeign(c.Service), Drop: d.keyHeaders(c),
	}
}

// keyHeaders lists where a placeholder or a stranger's key could outrank a token.
func (d *daemon) keyHeaders(c kit.Credential) (headers []string) {
	if d.passesForeign(c.Service) {
		return nil
	}
	for _, r := range c.Routes {
		if !strings.EqualFold(r.Header, authorization) {
			headers = append(headers, r.Header)
		}
	}
	return headers
}

// mediatorFor puts the host between a sandbox and the token endpoints of a target.
func (d *daemon) mediatorFor(e *entry, target policy.Target) proxy.Mediator {
	var issuers []kit.Credential
	for _, c := range e.plan.Credentials {
		if intercepted(c) && anyMatches([]string{c.OAuth.TokenHost}, target) {
			issuers = append(issuers, c)
		}
	}
	if issuers == nil {
		return nil
	}
	return func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		for _, c := range issuers {
			if session := d.session(e, c); session.IsTokenPath(r.URL.Path) {
				if hosts, err := d.loginHosts(e, c); err != nil {
					d.log.Warn("cannot read the bindings", "error", err)
					return nil, fmt.Errorf("the host cannot tell whether the %s sign-in is approved; see the daemon's log", c.Service)
				} else if hosts == nil {
					return nil, fmt.Errorf("the %s sign-in is not approved; run on the host: sbx run --name %s", c.Service, e.name)
				}
				return session.Exchange(r, next)
			}
		}
		return next.RoundTrip(r)
	}
}

// supply is what a new process is told of logins and custom secrets.
func (d *daemon) supply(e *entry) (supply sandbox.Supply, err error) {
	if supply.Variables, err = d.customVariables(e); err != nil {
		return supply, err
	}
	d.offerSSHAgent(e, supply.Variables)
	for _, c := range e.plan.Credentials {
		signedIn, err := d.usesLogin(e, c)
		if err != nil {
			return supply, err
		}
		if d.usesSetupToken(e, c) {
			signedIn, supply.Variables[setupTokenVariable] = true, sandbox.PlaceholderFor(setupTokenVariable)
		}
		if signedIn {
			supply.SignedIn = append(supply.SignedIn, c.Service)
		}
	}
	return supply, nil
}

// usesSetupToken opens the secret only for an agent that can sign in. One that
// cannot be read counts as a key, and fails the request that needs it.
func (d *daemon) usesSetupToken(e *entry, c kit.Credential) bool {
	if c.Service != setupTokenService || c.OAuth == nil {
		return false
	}
	if keyed, _ := d.injects(e, c.Service); !keyed {
		return false
	}
	value, _ := d.secrets.Lookup(d.lifetime, e.id, c.Service)
	return isSetupToken(c.Service, value)
}

func (d *daemon) credentialFile(e *entry, c kit.Credential, current []byte) (next []byte, displaces bool, err error) {
	var login *oauth.Login
	used, err := d.usesLogin(e, c)
	if used {
		login, err = d.session(e, c).Stored()
	}
	if err != nil {
		return nil, false, err
	}
	return oauth.UpdateFile(c.OAuth, login, current)
}
