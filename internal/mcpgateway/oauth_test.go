package mcpgateway

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"

	"golang.org/x/oauth2"

	"github.com/sbx/sbx/internal/api"
)

func TestSignInRenewalAndSignOut(t *testing.T) {
	var issued, revoked atomic.Int32
	var challenge atomic.Value
	mux, tools := http.NewServeMux(), testHandler()
	site := httptest.NewServer(mux)
	defer site.Close()
	send := func(w http.ResponseWriter, format string, args ...any) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, format, args...)
	}
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		if now := issued.Load(); now == revoked.Load() || r.Header.Get("Authorization") != fmt.Sprint("Bearer access-token-", now) {
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+site.URL+`/about"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		tools.ServeHTTP(w, r)
	})
	mux.HandleFunc("/about", func(w http.ResponseWriter, _ *http.Request) {
		send(w, `{"resource":"%s/mcp","authorization_servers":[%[1]q],"scopes_supported":["read"]}`, site.URL)
	})
	mux.HandleFunc("/.well-known/oauth-authorization-server", func(w http.ResponseWriter, _ *http.Request) {
		send(w, `{"issuer":"%s","authorization_endpoint":"%[1]s/page","token_endpoint":"%[1]s/token","registration_endpoint":"%[1]s/register","code_challenge_methods_supported":["S256"]}`, site.URL)
	})
	mux.HandleFunc("/register", func(w http.ResponseWriter, _ *http.Request) { send(w, `{"client_id":"made"}`) })
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		hasCode := r.FormValue("code") == "good" && oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == challenge.Load() && r.FormValue("resource") == site.URL+"/mcp"
		if r.FormValue("client_id") != "made" || !hasCode && r.FormValue("refresh_token") != fmt.Sprint("refresh-token-", issued.Load()) {
			http.Error(w, "echo "+r.Form.Encode(), http.StatusBadRequest)
			return
		}
		send(w, `{"access_token":"access-token-%d","refresh_token":"refresh-token-%[1]d","token_type":"Bearer","expires_in":3600}`, issued.Add(1))
	})

	r := newRegistry(t)
	s, err := r.Add(api.MCPAddRequest{Server: api.MCPServer{Name: "s", URL: site.URL + "/mcp", SkipSSRFCheck: true}})
	must(t, err)
	_, err = r.Probe(t.Context(), s, plainNetwork)
	wantIn(t, err, "wants a sign-in")
	signIn := func(callback api.MCPCallback) error {
		begun, err := r.BeginSignIn(t.Context(), s, plainNetwork, "http://127.0.0.1:1/callback")
		must(t, err)
		wantIn(t, begun.Page, site.URL+"/page?", "scope=read")
		page, err := url.Parse(begun.Page)
		must(t, err)
		challenge.Store(page.Query().Get("code_challenge"))
		callback.State += begun.State
		return r.FinishSignIn(t.Context(), s, plainNetwork, callback)
	}
	wantIn(t, signIn(api.MCPCallback{Code: "good", State: "x"}), "no longer")
	wantIn(t, signIn(api.MCPCallback{Code: "good", Issuer: "another"}), "another")
	wantIn(t, signIn(api.MCPCallback{Code: "bad"}), "status 400", "!echo")
	must(t, signIn(api.MCPCallback{Code: "good"}))

	a := newAgent(t, r)
	for range 3 { // each renewal needs the refresh token that the last one stored
		wantIn(t, a.call("s__tell", `{}`), "told Bearer", "!access-token")
		revoked.Store(issued.Load())
	}
	login, err := r.Login(s)
	must(t, err)
	wantIn(t, []any{issued.Load(), login.SignedIn}, "[3 true]")
	must(t, r.SignOut(s))
	wantIn(t, a.call("s__tell", `{}`), "needs a sign-in")
}
