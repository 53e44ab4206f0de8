//nolint:bodyclose // the linter cannot follow a response through must and read
package proxy

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
)

func TestCredentialGoesOnlyWhereItIsBound(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *world, client *http.Client) {
		w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/away" {
				http.Redirect(rw, r, "https://other.test/", http.StatusFound)
				return
			}
			tellCredential(rw, r)
		})
		get(client, "https://api.test/v1?q=private", "Authorization", "Bearer mine", "Connection", "keep-alive").expect(t, http.StatusOK, "credential=true")
		got := w.awaitRecord(func(r Record) bool { return r.Method != "" })
		want := Record{
			ID: got.ID, Time: got.Time, Duration: got.Duration, SandboxID: "id-1", Sandbox: "box", Host: "api.test", Port: 443, Via: "forward",
			Method: "GET", Path: "/v1", Status: 200, Allowed: true, Rule: "r-allow", Reason: got.Reason, Credential: "api", BytesReceived: 15,
			Note: "overwrote the client's own token in Authorization",
		}
		if got != want {
			t.Errorf("recorded %+v, want %+v", got, want)
		}
		for _, address := range []string{"http://api.test/", "http://api.test:80/", "https://other.test/", "https://api.test/away"} {
			get(client, address).expect(t, http.StatusOK, "credential=false")
		}
		read(must(client.Do(request(http.MethodTrace, "https://api.test/", nil)))).expect(t, http.StatusOK, "credential=false")
	})
}

func TestNamesMustAgree(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(tellCredential)
	ask(w.connectTLS("API.test.:443", "api.test"), "Api.Test:443").expect(t, http.StatusOK, "credential=true")
	ask(w.connectTLS("other.test:443", "other.test"), "api.test").expect(t, http.StatusOK, "credential=false")
	ask(w.connectTLS("api.test:443", ""), "api.test").expect(t, http.StatusOK, "credential=false")
	ask(w.connect("api.test:80", ""), "api.test").expect(t, http.StatusOK, "credential=false")
	ask(w.connectTLS("api.test:443", "api.test"), "other.test").expect(t, http.StatusForbidden, "Host header")
	ask(w.connectTLS("api.test:443", "api.test"), "api.test:444").expect(t, http.StatusForbidden, "Host header")
	ask(w.connectTLS("api.test:443", "other.test"), "api.test").expect(t, http.StatusForbidden, "TLS server name")
	ask(w.connectTLS("other.test:443", "api.test"), "api.test").expect(t, http.StatusForbidden, "TLS server name")

	w.addRule(rule(policy.Allow, "192.0.2.1"))
	ask(w.connectTLS("192.0.2.1:443", "api.test"), "api.test").expect(t, http.StatusOK, "credential=false")
	ask(w.connectTLS("192.0.2.1:443", "example.com"), "example.com").expect(t, http.StatusForbidden, "TLS server name")
}

func TestChangesApplyToAnOpenConnection(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		fmt.Fprint(rw, user, " ", password == "rotated", " ", r.Header.Get("Authorization"))
	})
	conn := w.connectTLS("api.test:443", "api.test")
	ask(conn, "api.test").expect(t, http.StatusOK, "false Bearer REDACTED")
	w.change(func(s *state) { s.credentials = []Credential{{Service: "git", Username: "me", Secret: "rotated"}} })
	ask(conn, "api.test").expect(t, http.StatusOK, "me true Basic REDACTED")
	w.addRule(rule(policy.Deny, "192.0.2.0/24"))
	ask(conn, "api.test").expect(t, http.StatusForbidden, "denies 192.0.2.0/24")
}

func TestCredentialPrintsNoSecret(t *testing.T) {
	c := Credential{Service: "api", Secret: secret}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v %q %v", c, &c, c, c, []Credential{c})
	for _, handler := range []slog.Handler{slog.NewTextHandler(&out, nil), slog.NewJSONHandler(&out, nil)} {
		slog.New(handler).Info("", "one", c, "list", []Credential{c})
	}
	if strings.Contains(out.String(), secret) {
		t.Error(out.String())
	}
}
