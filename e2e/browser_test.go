package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// withBrowser gives the user a browser that only notes each page, and returns
// a way to wait for the next one.
func (u *user) withBrowser() (*user, func() *url.URL) {
	program, page := filepath.Join(u.root, "my browser"), filepath.Join(u.root, "page")
	writeFile(u.t, program, "#!/bin/sh\nprintf %s \"$1\" > '"+page+".new' && mv '"+page+".new' '"+page+"'\n")
	return u.with("BROWSER=" + program), func() *url.URL {
		u.t.Helper()
		eventually(u.t, "the browser", func() bool { return exists(page) })
		defer os.Remove(page)
		opened, err := url.Parse(readFile(u.t, page))
		check(u.t, err)
		return opened
	}
}

func TestClaudeSignsInOnceThroughTheHostsBrowser(t *testing.T) {
	u := newUser(t)
	needTemplate(t, "claude")
	access, refresh := strings.Replace(newKey(), "api03", "oat01", 1), strings.Replace(newKey(), "api03", "ort01", 1)
	model := messagesAPI(filepath.Join(u.work, "greeting.txt"), "hello\n")
	anthropic := u.internet().https(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		account := map[string]any{"uuid": "a", "email": "user@example.test", "email_address": "user@example.test"}
		switch {
		case r.URL.Path == "/v1/oauth/token":
			if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), "the-code") {
				http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
				return
			}
			_ = json.NewEncoder(w).Encode(map[string]any{
				"access_token": access, "refresh_token": refresh, "expires_in": 28800, "token_type": "Bearer",
				"scope": "user:inference user:profile", "account": account, "organization": map[string]any{"uuid": "o"},
			})
		case r.Header.Get("Authorization") != "Bearer "+access:
			http.Error(w, `{"error":"unauthorised"}`, http.StatusUnauthorized)
		case r.URL.Path == "/v1/messages":
			model(w, r)
		default:
			_ = json.NewEncoder(w).Encode(map[string]any{"account": account, "organization": map[string]any{"uuid": "o", "organization_type": "claude_max"}})
		}
	}, "api.anthropic.com", "console.anthropic.com", "mcp-proxy.anthropic.com", "claude.ai", "claude.com", "platform.claude.com")
	if anthropic.port != "443" {
		t.Skip("Claude Code signs in only at port 443, which this user may not listen on")
	}
	u.must("create", "claude", ".", "--name", "first")

	u, nextPage := u.withBrowser()
	login := u.terminal(40, 200, "exec", "-it", "first", "claude", "auth", "login")
	page := nextPage()
	contains(t, page.Path, "oauth/authorize")
	callback := page.Query().Get("redirect_uri") + "?" + url.Values{"code": {"the-code"}, "state": {page.Query().Get("state")}}.Encode()
	contains(t, callback, "://localhost:")
	// Where it redirects the browser next is on the real internet, so that is not followed.
	response, err := new(http.Transport).RoundTrip(request(t, callback))
	check(t, err)
	response.Body.Close()
	login.expect("successful")
	equal(t, "exit code", login.wait(), 0)

	equal(t, "a second sandbox", u.must("run", "claude", "--name", "second", "--", "-p", "Write a greeting."), "The greeting is written.")
	u.noTrace(u.sandboxes()[0], access, string(login.text()))
	u.noTrace(u.sandboxes()[0], refresh, string(login.text()))
}

func TestSandboxOpensOnlyAllowedSignInPages(t *testing.T) {
	u, nextPage := newUser(t).withBrowser()
	u.internet().point("127.0.0.1", "login.acme.test", "evil.test")
	u.create("plain")
	u.create("box", "--yes", "--kit", u.mixin("acme", `
permissions: {network: {allow: [login.acme.test]}}
credentials:
  - service: acme
    oauth:
      tokenEndpoint: {host: login.acme.test, path: /token}
      sentinels: {accessToken: acme-access-sentinel, refreshToken: acme-refresh-sentinel}
`))
	const page = "https://login.acme.test/authorize?a=$(id)&b='c'"
	open := func(sandbox, url string) result {
		return u.run("exec", sandbox, "sh", "-c", `"$BROWSER" "$1"`, "sh", url)
	}
	for url, reason := range map[string]string{
		"https://evil.test/?data=stolen":     "does not allow",
		"https://login.acme.test@evil.test/": "not a plain https URL",
		`https://login.acme.test\.evil.test`: "not a plain https URL",
		"http://login.acme.test/":            "not a plain https URL",
		"file:///etc/passwd":                 "not a plain https URL",
	} {
		contains(t, open("box", url).stderr, reason, "Open it yourself")
	}
	contains(t, open("plain", page).stderr, "only for kits that sign in")
	for range 5 {
		// The command lingers as one that waits for its sign-in would.
		lingering := u.command("exec", "box", "sh", "-c", `xdg-open "$1" && until rm done 2>/dev/null; do sleep 0.05; done`, "sh", page)
		check(t, lingering.Start())
		equal(t, "the page", nextPage().String(), page)
		writeFile(t, filepath.Join(u.work, "done"), "")
		check(t, lingering.Wait())
	}
	contains(t, open("box", page).stderr, "5 pages")
	u.must("settings", "set", "browser.enabled", "false")
	contains(t, open("box", page).stderr, "browser.enabled")
}
