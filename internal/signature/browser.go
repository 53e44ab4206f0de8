package signature

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

const (
	signInTimeout = 5 * time.Minute
	callbackPath  = "/auth/callback"
)

// browserToken runs the authorization code flow with PKCE. Sigstore's own
// version prints, reads standard input and ignores our transport.
func (k *keyless) browserToken(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, signInTimeout, errors.New("nobody signed in within five minutes"))
	defer cancel()
	ctx = oidc.ClientContext(ctx, k.service.client(ctx))
	provider, err := oidc.NewProvider(ctx, k.service.OIDCIssuer)
	if err != nil {
		return "", err
	}
	// The caller hands this to the desktop, which would also open a file.
	if err := checkURL("sign-in", provider.Endpoint().AuthURL); err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	state, nonce, verifier := rand.Text(), rand.Text(), oauth2.GenerateVerifier()
	answers := make(chan url.Values, 1)
	server := &http.Server{Handler: callback(state, answers), ReadHeaderTimeout: requestTimeout}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	config := oauth2.Config{
		ClientID:    k.service.OIDCClientID,
		Endpoint:    provider.Endpoint(),
		Scopes:      []string{oidc.ScopeOpenID, "email"},
		RedirectURL: fmt.Sprintf("http://localhost:%d%s", listener.Addr().(*net.TCPAddr).Port, callbackPath),
	}
	if err := k.Open(config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), oidc.Nonce(nonce))); err != nil {
		return "", err
	}
	var answer url.Values
	select {
	case answer = <-answers:
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	if answer.Has("error") {
		return "", fmt.Errorf("refused: %s %s", answer.Get("error"), answer.Get("error_description"))
	}
	tokens, err := config.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(verifier))
	if err != nil {
		return "", err
	}
	raw, _ := tokens.Extra("id_token").(string)
	token, err := provider.Verifier(&oidc.Config{ClientID: config.ClientID}).Verify(ctx, raw)
	if err != nil {
		return "", err
	}
	if token.Nonce != nonce {
		return "", errors.New("the identity token belongs to another sign-in")
	}
	return raw, nil
}

// callback passes on the first answer that has the state. Any page in the
// browser can reach it, so other requests must not end the sign-in.
func callback(state string, answers chan<- url.Values) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if r.URL.Path != callbackPath || query.Get("state") != state {
			http.Error(w, "This is not the sign-in that sbx is waiting for.", http.StatusBadRequest)
			return
		}
		const page = "You can close this page and go back to the terminal.\n"
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("Content-Length", fmt.Sprint(len(page)))
		fmt.Fprint(w, page)
		_ = http.NewResponseController(w).Flush()
		select {
		case answers <- query:
		default:
		}
	}
}
