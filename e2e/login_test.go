package e2e

import (
	"net/http"
	"strings"
	"sync"
	"testing"
)

func TestRemovingASandboxMidRefreshKeepsTheSharedLogin(t *testing.T) {
	u, issuer := newUser(t), &oauthIssuer{}
	asked, removing := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() {
		close(asked)
		select {
		case <-removing:
		case <-t.Context().Done():
		}
	})
	site := u.internet().https(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" {
			issuer.serve(w, r)
		}
		if r.FormValue("grant_type") == "refresh_token" {
			pause() // the old token is spent, and the new one not yet sent
		}
	}, "login.acme.test")
	kit, origin := u.mixin("acme", signInKit), site.url("login.acme.test")
	u.create("leaving", "--kit", kit, "--yes")
	u.create("staying", "--kit", kit, "--yes")
	u.sh("leaving", "curl -fsS -d client_id=tool -d code=good -u tool:password "+origin+"/token")
	equal(t, "the client's own password", site.lastHeader("Authorization"), "Basic dG9vbDpwYXNzd29yZA==")

	var commands sync.WaitGroup
	commands.Go(func() { u.run("exec", "leaving", "curl", "-d", "refresh_token=acme-refresh", origin+"/token") })
	eventually(t, "the refresh", func() bool {
		select {
		case <-asked:
			return true
		default:
			return false
		}
	})
	commands.Go(func() { equal(t, "exit code of rm", u.run("rm", "-f", "leaving").code, 0) })
	eventually(t, "the removal to begin", func() bool { return u.sandboxes()[0].Status == "removing" })
	close(removing)
	commands.Wait()

	u.sh("staying", "curl -fsS -H 'Authorization: Bearer stranger' "+origin+"/info")
	access, _, refreshes := issuer.state()
	equal(t, "refreshes", refreshes, 1)
	equal(t, "the token at the token host's API", site.lastHeader("Authorization"), "Bearer "+access)
}

func TestStoredSetupTokenIsSentAsABearer(t *testing.T) {
	u, api, _, _ := claudeUser(t)
	u.must("create", "claude", ".", "--name", "box")
	token := strings.Replace(newKey(), "api03", "oat01", 1)
	u.setSecret("anthropic", token)
	printed := u.sh("box", `echo $SBX_CRED_ANTHROPIC_MODE $CLAUDE_CODE_OAUTH_TOKEN ${ANTHROPIC_API_KEY-unset}
		curl -sS -o /dev/null -H "Authorization: Bearer $CLAUDE_CODE_OAUTH_TOKEN" -H 'X-Api-Key: stranger' `+api.url("api.anthropic.com"))
	equal(t, "inside", printed, "oauth sk-ant-oat01-proxy-managed unset")
	equal(t, "what the API got", api.lastHeader("Authorization")+api.lastHeader("X-Api-Key"), "Bearer "+token)
}
