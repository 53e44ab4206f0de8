package mcpgateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
)

// login is all that a renewal needs.
type login struct {
	ClientID     string       `json:"client_id"`
	ClientSecret string       `json:"client_secret,omitempty"`
	TokenURL     string       `json:"token_url"`
	Token        oauth2.Token `json:"token"`
}

func (l *login) config() *oauth2.Config {
	config := &oauth2.Config{ClientID: l.ClientID, ClientSecret: l.ClientSecret, Endpoint: oauth2.Endpoint{TokenURL: l.TokenURL}}
	if l.ClientSecret == "" {
		config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return config
}

// signIn waits for the browser.
type signIn struct {
	server                              api.MCPServer
	login                               login
	issuer                              *oauthex.AuthServerMeta
	redirect, resource, state, verifier string
}

// BeginSignIn finds the server's authorisation server, and returns the page for the user.
func (r *Registry) BeginSignIn(ctx context.Context, s api.MCPServer, network Network, redirect string) (page api.MCPSignIn, err error) {
	if s.URL == "" {
		return page, &api.Error{Code: api.CodeInvalid, Message: "the MCP server " + s.Name + " is a command, and has no sign-in", Next: "give it a key with: sbx mcp add --env"}
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	client, err := newClient(s, network)
	if err != nil {
		return page, err
	}
	defer client.CloseIdleConnections()
	resource, err := discover(ctx, s, client)
	if resource == nil {
		return page, newMask(s).error(err)
	}
	pending := &signIn{server: s, redirect: redirect, resource: cmp.Or(s.OAuth.Resource, resource.Resource), state: rand.Text(), verifier: oauth2.GenerateVerifier()}
	if err := pending.register(ctx, client, cmp.Or(s.OAuth.AuthorizationServer, resource.AuthorizationServers[0])); err != nil {
		return page, err
	}
	config := pending.login.config()
	config.RedirectURL, config.Endpoint.AuthURL, config.Scopes = redirect, pending.issuer.AuthorizationEndpoint, s.OAuth.Scopes
	if len(config.Scopes) == 0 && !s.OAuth.NoScope {
		config.Scopes = resource.ScopesSupported
	}
	r.signIns.Store(s.Name, pending)
	return api.MCPSignIn{State: pending.state, Page: config.AuthCodeURL(pending.state, oauth2.S256ChallengeOption(pending.verifier), oauth2.SetAuthURLParam("resource", pending.resource))}, nil
}

// discover follows RFC 9728. It returns nil if the server asks for no sign-in.
func discover(ctx context.Context, s api.MCPServer, client *http.Client) (*oauthex.ProtectedResourceMetadata, error) {
	ping, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if err != nil {
		return nil, err
	}
	ping.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := client.Do(ping)
	if err != nil {
		return nil, err
	}
	response.Body.Close()
	const wellKnown = "/.well-known/oauth-protected-resource"
	origin := ping.URL.Scheme + "://" + ping.URL.Host
	self, named, scope := origin+ping.URL.EscapedPath(), "", ""
	challenges, _ := oauthex.ParseWWWAuthenticate(response.Header.Values("WWW-Authenticate")) // the usual places remain
	for _, challenge := range challenges {
		named, scope = cmp.Or(named, challenge.Params["resource_metadata"]), cmp.Or(scope, challenge.Params["scope"])
	}
	for _, place := range []string{named, origin + wellKnown + ping.URL.EscapedPath(), origin + wellKnown} {
		for _, resource := range slices.Compact([]string{cmp.Or(s.OAuth.Resource, self), self, origin}) {
			if found, _ := oauthex.GetProtectedResourceMetadata(ctx, place, resource, client); found != nil && len(found.AuthorizationServers) > 0 {
				if scope != "" {
					found.ScopesSupported = strings.Fields(scope)
				}
				return found, nil
			}
		}
	}
	if response.StatusCode != http.StatusUnauthorized && s.OAuth.AuthorizationServer == "" {
		return nil, ctx.Err()
	}
	return &oauthex.ProtectedResourceMetadata{Resource: self, AuthorizationServers: []string{origin}, ScopesSupported: strings.Fields(scope)}, nil
}

// register takes an issuer, or the URL of its metadata.
func (p *signIn) register(ctx context.Context, client *http.Client, issuer string) (err error) {
	issuer = strings.NewReplacer("/.well-known/oauth-authorization-server", "", "/.well-known/openid-configuration", "").Replace(issuer)
	if p.issuer, err = auth.GetAuthServerMetadata(ctx, issuer, client); p.issuer == nil {
		return hint.With(fmt.Errorf("find the authorisation server %.200q: %w", issuer, cmp.Or(err, errors.New("it publishes no metadata"))),
			"register the server with --oauth-authorization-server URL, or with a key in --header")
	}
	if page, err := url.Parse(p.issuer.AuthorizationEndpoint); err != nil || page.Scheme != "https" && (page.Scheme != "http" || !p.server.SkipSSRFCheck) {
		return hint.With(errors.New("the sign-in page has no https URL"), "tell the server's operator")
	}
	p.login = login{ClientID: p.server.OAuth.ClientID, TokenURL: p.issuer.TokenEndpoint}
	if p.login.ClientID != "" {
		return nil
	}
	registered, err := oauthex.RegisterClient(ctx, p.issuer.RegistrationEndpoint, &oauthex.ClientRegistrationMetadata{
		ClientName: "sbx", RedirectURIs: []string{p.redirect}, ApplicationType: "native", TokenEndpointAuthMethod: "none",
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
	}, client)
	if err != nil {
		return hint.With(fmt.Errorf("register sbx at %.200q: %.300s", issuer, err.Error()), "make a client there, and register the server with --client-id and --callback-port")
	}
	p.login.ClientID, p.login.ClientSecret = registered.ClientID, registered.ClientSecret
	return nil
}

// FinishSignIn trades the code for tokens, and stores them.
func (r *Registry) FinishSignIn(ctx context.Context, s api.MCPServer, network Network, callback api.MCPCallback) error {
	stored, _ := r.signIns.Load(s.Name)
	p, _ := stored.(*signIn)
	if p == nil || p.state != callback.State || !r.signIns.CompareAndDelete(s.Name, p) {
		return signInAgain(s, errors.New("this sign-in is no longer under way"))
	}
	if callback.Issuer != p.issuer.Issuer && (callback.Issuer != "" || p.issuer.AuthorizationResponseIssParameterSupported) { // RFC 9207
		return signInAgain(s, errors.New("the answer is from another authorisation server"))
	}
	client, err := newClient(p.server, network)
	if err != nil {
		return err
	}
	defer client.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, client), connectTimeout)
	defer cancel()
	config := p.login.config()
	config.RedirectURL = p.redirect
	token, err := config.Exchange(ctx, callback.Code, oauth2.VerifierOption(p.verifier), oauth2.SetAuthURLParam("resource", p.resource))
	if err != nil {
		return signInAgain(s, tokenFailure(err))
	}
	p.login.Token = *token
	return r.editLogin(p.server, func(*login) *login { return &p.login })
}

// tokenFailure leaves out the endpoint's answer, which may repeat what it was sent.
func tokenFailure(err error) error {
	if refusal, answered := errors.AsType[*oauth2.RetrieveError](err); answered {
		return fmt.Errorf("the token endpoint refused, with status %d", refusal.Response.StatusCode)
	}
	return fmt.Errorf("get a token: %w", err)
}

// Login describes a server's tokens.
func (r *Registry) Login(s api.MCPServer) (api.MCPLogin, error) {
	c, err := r.credentials(s)
	if c.Login == nil {
		return api.MCPLogin{Name: s.Name}, err
	}
	token := c.Login.Token
	return api.MCPLogin{Name: s.Name, SignedIn: token.Valid() || token.RefreshToken != "", Renewable: token.RefreshToken != "", ExpiresAt: token.Expiry}, nil
}

// SignOut deletes a server's tokens.
func (r *Registry) SignOut(s api.MCPServer) error {
	return r.editLogin(s, func(*login) *login { return nil })
}

// fresh returns the credentials, and tells m of them. It renews a token that has expired or is the refused one.
func (r *Registry) fresh(ctx context.Context, s api.MCPServer, client *http.Client, refused string, m *mask) (c credentials, err error) {
	isStale := func() bool {
		c, err = r.credentials(s)
		m.learn(c)
		return c.Login != nil && c.Login.Token.RefreshToken != "" && (!c.Login.Token.Valid() || c.Login.Token.AccessToken == refused)
	}
	if !isStale() {
		return c, err
	}
	r.renewing.Lock()
	defer r.renewing.Unlock()
	if !isStale() {
		return c, err
	}
	// A caller who leaves must not lose the only copy of the next refresh token.
	ctx, cancel := context.WithTimeout(context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, client), connectTimeout)
	defer cancel()
	spent := c.Login.Token.RefreshToken
	token, err := c.Login.config().TokenSource(ctx, &oauth2.Token{RefreshToken: spent}).Token()
	if err != nil {
		return c, signInAgain(s, m.error(tokenFailure(err)))
	}
	c.Login.Token = *token
	m.learn(c)
	return c, r.editLogin(s, func(stored *login) *login {
		if stored == nil || stored.Token.RefreshToken != spent { // the user has signed out, or in anew
			return stored
		}
		return c.Login
	})
}
