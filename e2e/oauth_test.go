package e2e

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// oauthIssuer is a stand-in whose refresh tokens work once.
type oauthIssuer struct {
	mu              sync.Mutex
	access, refresh string
	refreshes       int
	down            bool
}

func (i *oauthIssuer) serve(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case i.down:
		http.Error(w, `{"error":"temporarily_unavailable"}`, http.StatusServiceUnavailable)
		return
	case r.FormValue("code") == "good":
	case r.FormValue("refresh_token") == i.refresh && r.FormValue("client_id") == "tool":
		i.refreshes++
	default:
		http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		return
	}
	i.access, i.refresh = newKey(), newKey()
	fmt.Fprintf(w, `{"at": %q, "refresh_token": %q, "expires_in": %s, "scope": "read write"}`, i.access, i.refresh, cmp.Or(r.FormValue("life"), "3600"))
}

func (i *oauthIssuer) state() (access, refresh string, refreshes int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.access, i.refresh, i.refreshes
}

func (i *oauthIssuer) setDown(down bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.down = down
}

const signInKit = `
permissions: {network: {allow: [login.acme.test, api.acme.test, api.other.test]}}
credentials:
  - service: other
    apiKey: {name: OTHER_KEY, proxyManaged: true, inject: [{domain: api.other.test, scheme: bearer}]}
  - service: acme
    apiKey: {name: ACME_KEY, proxyManaged: true, inject: [{domain: api.acme.test, header: X-Key, format: "%s"}]}
    oauth:
      tokenEndpoint: {host: login.acme.test, path: /token}
      sentinels: {accessToken: acme-access, refreshToken: acme-refresh}
      resourceHosts: [login.acme.test]
      responseFields: {accessToken: at}
      credentialFile:
        path: ~/.acme/login.json
        structure: {token: "{{.AccessToken}}", scopes: "{{.Scopes}}"}
`

func TestOneLoginServesAllSandboxes(t *testing.T) {
	u := newUser(t)
	net, issuer := u.internet(), &oauthIssuer{}
	loginSite := net.https(issuer.serve, "login.acme.test")
	login := loginSite.url("login.acme.test") + "/token"
	api := net.https(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.Header.Get("Authorization"), " ", string(body), " ", len(body))
	}, "api.acme.test", "api.other.test")
	kit := u.mixin("acme", signInKit)
	signIn := "curl -sS " + login + " -d client_id=tool -d code=good"
	refresh := "curl -sS " + login + " -d grant_type=refresh_token -d refresh_token=acme-refresh"
	var printed string
	sent := func(sandbox, token string) string {
		printed += u.sh(sandbox, "curl -sS -H 'Authorization: Bearer "+token+"' "+api.url("api.acme.test"))
		return strings.TrimPrefix(api.lastHeader("Authorization"), "Bearer ")
	}
	const modes = "echo $SBX_CRED_ACME_MODE ${ACME_KEY-unset} $SBX_CRED_OTHER_MODE"

	contains(t, u.run("create", "shell", ".", "--name", "first", "--kit", kit).stderr, "withheld", "login.acme.test")
	contains(t, u.sh("first", signIn), "not approved")
	u.create("second", "--kit", kit, "--yes")
	contains(t, readFile(t, filepath.Join(u.state, "credentials.yaml")), "oauth", "login.acme.test")
	equal(t, "before the login", u.sh("first", modes), "none unset none")

	// The first token is short-lived, so that the host has to refresh it.
	printed += u.sh("first", signIn+" -d life=0.001")
	contains(t, printed, `"at":"acme-access"`, `"refresh_token":"acme-refresh"`)
	equal(t, "another sandbox's file", u.sh("second", "tr -d ' \n' < ~/.acme/login.json"), `{"scopes":["read","write"],"token":"acme-access"}`)

	t.Log("a failed refresh leaves the login")
	issuer.setDown(true)
	access, _, _ := issuer.state()
	contains(t, u.sh("second", refresh), "temporarily_unavailable")
	equal(t, "the token after a failed refresh", sent("second", "acme-access"), access)
	issuer.setDown(false)
	u.must("daemon", "stop")

	t.Log("one refresh serves all")
	var both sync.WaitGroup
	for _, sandbox := range []string{"first", "second"} {
		both.Go(func() {
			done := u.run("exec", sandbox, "sh", "-c", "for i in 1 2 3; do "+refresh+" & curl -sS "+api.url("api.acme.test")+" & done; wait")
			equal(t, "good answers in "+done.String(), strings.Count(done.stdout, `"at":"acme-access"`), 3)
		})
	}
	both.Wait()
	u.must("daemon", "stop")
	access, refreshToken, refreshes := issuer.state()
	equal(t, "refreshes", refreshes, 1)
	equal(t, "the token after a restart", sent("first", "acme-access"), access)

	contains(t, u.sh("first", "curl -sS -d acme-access "+api.url("api.acme.test")), " acme-access 11")
	u.sh("first", "curl -sS -H 'Authorization: Bearer acme-access' "+login+"/info")
	equal(t, "at the token host's API", loginSite.lastHeader("Authorization"), "Bearer "+access)

	t.Log("a stranger's token")
	equal(t, "by default", sent("second", "stranger"), access)
	contains(t, u.must("policy", "log", "--requests", "--json"), "overwrote")
	u.must("settings", "set", "secret.passForeignTokens", `["acme"]`)
	equal(t, "with the setting", sent("second", "stranger"), "stranger")
	u.must("settings", "set", "secret.passForeignTokens", `[]`)

	t.Log("the mode is chosen for each service")
	key := newKey()
	u.setSecret("other", newKey())
	equal(t, "with another service's key", u.sh("first", modes), "oauth unset apikey")
	u.setSecret("acme", key, "--sandbox", "first")
	equal(t, "with its own key", u.sh("first", modes+"; ls ~/.acme"), "apikey proxy-managed apikey")
	equal(t, "the token beside a key", sent("first", "acme-access"), "")
	equal(t, "the key", api.lastHeader("X-Key"), key)
	second := u.sandboxes()[1]
	u.noTrace(second, access, printed)
	u.noTrace(second, refreshToken, printed)

	t.Log("a login that the user did not see is the sandbox's own")
	u.sh("second", signIn)
	own, _, _ := issuer.state()
	equal(t, "its own", sent("second", "acme-access"), own)
	u.must("secret", "rm", "acme", "--sandbox", "first", "-f")
	equal(t, "the shared one", sent("first", "acme-access"), access)

	u.must("secret", "rm", "acme", "-f")
	equal(t, "signed out", u.sh("first", modes+"; ls ~/.acme"), "none unset apikey")
}

func TestPassthroughNeedsConsentAndGivesRealTokens(t *testing.T) {
	u, issuer := newUser(t), &oauthIssuer{}
	login := u.internet().https(issuer.serve, "login.acme.test")
	args := []string{"create", "shell", ".", "--name", "box", "--kit", u.mixin("acme", signInKit+"      passthrough: true\n")}
	u.refused(args, "real tokens of acme")
	asked := u.terminal(40, 120, args...)
	asked.expect("[y/N]")
	contains(t, string(asked.text()), "REAL TOKENS")
	asked.send("n\r")
	asked.wait()

	u.must(append(args, "--yes")...)
	answer := u.sh("box", "curl -sS -d code=good "+login.url("login.acme.test")+"/token")
	access, _, _ := issuer.state()
	contains(t, answer, `"at": "`+access+`"`)
	contains(t, u.must("secret", "ls"), "No secrets found")
}

func TestClaudeWorksWithASetupToken(t *testing.T) {
	u, model, _, run := claudeUser(t)
	token := strings.Replace(newKey(), "api03", "oat01", 1)
	turn := u.with("CLAUDE_CODE_OAUTH_TOKEN=" + token).run(append(run, "--yes", "-e", "CLAUDE_CODE_OAUTH_TOKEN", "--", "-p", "Write a greeting.")...)
	equal(t, "claude's answer in "+turn.String(), turn.stdout, "The greeting is written.\n")
	for _, request := range model.seen() {
		equal(t, "what the API got", request.Header.Get("Authorization")+request.Header.Get("X-Api-Key"), "Bearer "+token)
	}
	box := u.sandboxes()[0]
	equal(t, "inside", u.sh(box.Name, "echo $SBX_CRED_ANTHROPIC_MODE $CLAUDE_CODE_OAUTH_TOKEN ${ANTHROPIC_API_KEY-unset}"), "oauth sk-ant-oat01-proxy-managed unset")
	u.noTrace(box, token, turn.stdout+turn.stderr)
}

func TestCodexFindsTheSharedLogin(t *testing.T) {
	u := agentUser(t, "codex")
	u.must("policy", "deny", "network", "api.openai.com,chatgpt.com")
	access := newKey()
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"https://api.openai.com/auth": {"chatgpt_account_id": "account-1"}}`))
	issuer := u.internet().https(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token": %q, "refresh_token": %q, "id_token": "e30.%s.signature"}`, access, newKey(), claims)
	}, "auth.openai.com")
	u.must("policy", "allow", "network", "auth.openai.com:"+issuer.port)
	u.must("create", "codex", ".", "--name", "box")
	u.sh("box", "curl -fsS -d code=good "+issuer.url("auth.openai.com")+"/oauth/token")
	contains(t, u.sh("box", "codex login status 2>&1; cat ~/.codex/auth.json"), "Logged in using ChatGPT", "account-1", "oai-oat01-proxy-managed")
}
