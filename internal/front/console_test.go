//nolint:bodyclose // expect closes each
package front

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/api"
)

func TestALinkSignsInOnceAndTheConsoleTakesNoOtherKey(t *testing.T) {
	pass := NewPass()
	r := start(t, "", Config{Pass: pass})
	signIn := func(link string, status int, words string, fields ...string) {
		_, code, _ := strings.Cut(link, "#code=")
		r.expect(r.send("POST", "/dashboard/sign-in", strings.NewReader(fmt.Sprintf(`{"code": %q}`, code)), fields...), status, words)
	}
	signIn("", 401, "expired")
	old, link := pass.Link(r.url), pass.Link(r.url)
	signIn(old, 401, "expired")
	signIn(link, 403, "Origin", "Origin", "https://elsewhere.test")
	signIn(link, 200, pass.key)
	signIn(link, 401, "has been used")
	link = pass.Link(r.url)
	pass.expires = time.Now()
	signIn(link, 401, "expired")

	r.expect(r.get(), 401, "wrong")
	r.expect(r.get("X-Api-Key", pass.key), 200, `"Sbx-Console":["true"]`)
}

func TestAKeyCannotPassForTheConsole(t *testing.T) {
	r := start(t, "", Config{})
	r.expect(r.send("POST", "/dashboard/sign-in", strings.NewReader(`{"code": ""}`)), 401, "expired")
	encoded := base64.RawURLEncoding.EncodeToString([]byte(r.key))
	heard := r.expect(r.get("X-Api-Key", "", api.ConsoleHeader, "true", "Sec-WebSocket-Protocol", api.TerminalProtocol+", "+api.KeyProtocol+encoded), 200, api.TerminalProtocol)
	if strings.Contains(heard, api.ConsoleHeader) || strings.Contains(heard, encoded) {
		t.Errorf("the daemon heard %s", heard)
	}
}

func TestTheConsoleIsServedUnderAStrictPolicy(t *testing.T) {
	r := start(t, "", Config{})
	for path, inlineStyles := range map[string]bool{"/dashboard": false, "/dashboard/main.js": false, "/dashboard/terminal.html": true} {
		response := r.send("GET", path, nil, "X-Api-Key", "")
		r.expect(response, 200, "")
		policy := response.Header.Get("Content-Security-Policy")
		if strings.Contains(policy, "unsafe") != inlineStyles || !strings.Contains(policy, "default-src 'none'; script-src 'self';") || !strings.Contains(policy, "frame-ancestors") {
			t.Errorf("%s has the policy %s", path, policy)
		}
	}
	for _, path := range []string{"/dashboard/../v1/x", "/dashboard/lib", "/dashboard/%2e%2e/console.go"} {
		response := r.send("GET", path, nil, "X-Api-Key", "")
		if response.Body.Close(); response.StatusCode != 404 {
			t.Errorf("%s: %s", path, response.Status)
		}
	}
}
