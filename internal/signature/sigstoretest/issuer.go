package sigstoretest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
)

const (
	clientID      = "sigstore"
	actionsSecret = "actions-request-token"
)

type claims struct {
	jwt.Claims
	Email         string `json:"email,omitempty"`
	EmailVerified bool   `json:"email_verified,omitempty"`
	Nonce         string `json:"nonce,omitempty"`
}

// Token returns an identity token for an e-mail address or an https URL.
func (s *Sigstore) Token(identity string) string { return s.token(identity, clientID, "") }

// GitHubEnv returns the variables of a GitHub Actions job that may get tokens
// for WorkflowIdentity.
func (s *Sigstore) GitHubEnv() map[string]string {
	return map[string]string{
		"ACTIONS_ID_TOKEN_REQUEST_URL":   s.Service.FulcioURL + "/actions/token?api-version=2.0",
		"ACTIONS_ID_TOKEN_REQUEST_TOKEN": actionsSecret,
	}
}

// Browse plays a user who opens the sign-in page and signs in as
// BrowserIdentity. Any client that follows redirects does the same.
func Browse(address string) error {
	response, err := http.Get(address)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the sign-in page answered %s", response.Status)
	}
	return nil
}

func (s *Sigstore) token(identity, audience, nonce string) string {
	now := time.Now()
	c := claims{Nonce: nonce, Claims: jwt.Claims{
		Issuer: s.Service.OIDCIssuer, Subject: identity, Audience: jwt.Audience{audience},
		IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(time.Hour)),
	}}
	if !strings.HasPrefix(identity, "https://") {
		c.Email, c.EmailVerified = identity, true
	}
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: s.issuerKey}, nil))
	return must(jwt.Signed(signer).Claims(c).Serialize())
}

func (s *Sigstore) identityOf(token string) (claims, error) {
	var c claims
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.ES256})
	if err == nil {
		err = parsed.Claims(s.issuerKey.Public(), &c)
	}
	if err == nil {
		err = c.Validate(jwt.Expected{Issuer: s.Service.OIDCIssuer, AnyAudience: jwt.Audience{clientID}})
	}
	if err != nil {
		return c, fmt.Errorf("the identity token is not accepted: %w", err)
	}
	return c, nil
}

func (s *Sigstore) discovery(w http.ResponseWriter, _ *http.Request) error {
	issuer := s.Service.OIDCIssuer
	return reply(w, http.StatusOK, map[string]any{
		"issuer": issuer, "authorization_endpoint": issuer + "/authorize", "token_endpoint": issuer + "/token", "jwks_uri": issuer + "/keys",
		"id_token_signing_alg_values_supported": []string{"ES256"}, "code_challenge_methods_supported": []string{"S256"},
	})
}

func (s *Sigstore) issuerKeys(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, http.StatusOK, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: s.issuerKey.Public(), Algorithm: "ES256", Use: "sig"}}})
}

func (s *Sigstore) authorize(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	back, err := url.Parse(query.Get("redirect_uri"))
	if err != nil || back.Hostname() != "localhost" || query.Get("client_id") != clientID || query.Get("code_challenge_method") != "S256" {
		return errors.New("a sign-in needs the client's id, PKCE and a redirect to localhost")
	}
	code := rand.Text()
	s.mu.Lock()
	s.signIns[code] = query
	s.mu.Unlock()
	back.RawQuery = url.Values{"code": {code}, "state": {query.Get("state")}}.Encode()
	http.Redirect(w, r, back.String(), http.StatusFound)
	return nil
}

func (s *Sigstore) exchange(w http.ResponseWriter, r *http.Request) error {
	code := r.PostFormValue("code")
	s.mu.Lock()
	signIn, ok := s.signIns[code]
	delete(s.signIns, code)
	s.mu.Unlock()
	if !ok || signIn.Get("redirect_uri") != r.PostFormValue("redirect_uri") ||
		signIn.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.PostFormValue("code_verifier")) {
		return errors.New("the code, its verifier or the redirect is wrong")
	}
	return reply(w, http.StatusOK, map[string]string{
		"access_token": "unused", "token_type": "Bearer", "id_token": s.token(BrowserIdentity, clientID, signIn.Get("nonce")),
	})
}

func (s *Sigstore) actionsToken(w http.ResponseWriter, r *http.Request) error {
	if !strings.EqualFold(r.Header.Get("Authorization"), "Bearer "+actionsSecret) {
		return errors.New("the job's request token is wrong")
	}
	return reply(w, http.StatusOK, map[string]string{"value": s.token(WorkflowIdentity, r.URL.Query().Get("audience"), "")})
}
