//nolint:bodyclose // the linter cannot follow a response through must and read
package proxy

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
)

const standIn = "sk-proxy-managed"

func basic(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

func (w *world) bind(credentials ...Credential) {
	w.change(func(s *state) { s.credentials = credentials })
}

func bearer() Credential {
	return Credential{Service: "api", Header: "authorization", Format: "Bearer %s", Secret: secret, Placeholder: standIn}
}

// arrival is a request as its host saw it.
type arrival struct {
	*http.Request
	body string
}

// serveWitness answers with the Authorization header and the query, and
// returns a function that sends a request and tells what arrived.
func (w *world) serveWitness() func(*http.Request) (arrival, answer) {
	arrivals, client := make(chan arrival, 1), w.client(true)
	w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
		arrivals <- arrival{r, string(must(io.ReadAll(r.Body)))}
		fmt.Fprint(rw, r.Header.Get("Authorization"), r.URL.RawQuery)
	})
	return func(r *http.Request) (arrival, answer) {
		w.t.Helper()
		got := read(must(client.Do(r)))
		if got.StatusCode != http.StatusOK {
			w.t.Fatalf("got %d %q", got.StatusCode, got.text)
		}
		return <-arrivals, got
	}
}

func TestGitPlaceholderInsideBasicAuthIsSwapped(t *testing.T) {
	w := newWorld(t)
	send := w.serveWitness()
	swap := Credential{Service: "custom", Secret: secret, Placeholder: standIn, Swap: true}
	for _, c := range []Credential{bearer(), swap} {
		w.bind(c)
		for _, pair := range []string{"x-access-token:%s", "%s:", "%s:x-oauth-basic"} {
			arrived, echo := send(request("GET", "https://api.test/", nil, "Authorization", basic(fmt.Sprintf(pair, standIn))))
			if got, want := arrived.Header.Get("Authorization"), basic(fmt.Sprintf(pair, secret)); got != want {
				t.Errorf("%s: the host got %q, want %q", c.Service, got, want)
			}
			if strings.TrimRight(echo.text, "x=") != "Basic REDACTED" {
				t.Errorf("%s: the echo is %q", c.Service, echo.text)
			}
		}
	}
}

func TestForeignTokenIsOverwrittenAndNoted(t *testing.T) {
	for _, c := range []struct {
		keep             bool
		sent, want, note string
	}{
		{false, "Bearer stranger", "Bearer " + secret, "overwrote the client's own token in Authorization"},
		{false, basic("me:stranger"), "Bearer " + secret, "overwrote the client's own token in Authorization"},
		{false, "token " + standIn, "Bearer " + secret, ""},
		{true, "Bearer stranger", "Bearer stranger", "passed on the client's own token in Authorization"},
		{true, "Bearer " + standIn, "Bearer " + secret, ""},
		{true, "Bearer", "Bearer " + secret, ""},
	} {
		w, credential := newWorld(t), bearer()
		credential.KeepForeign = c.keep
		w.bind(credential)
		arrived, _ := w.serveWitness()(request("GET", "https://api.test/", nil, "Authorization", c.sent))
		record := w.awaitRecord(func(r Record) bool { return r.Method != "" })
		if got := arrived.Header.Get("Authorization"); got != c.want || record.Note != c.note || (record.Credential == "") != (got == c.sent) {
			t.Errorf("%+v: the host got %q, and the log %+v", c, got, record)
		}
	}
}

func TestForeignTokenIsRemovedWhereNoCredentialGoes(t *testing.T) {
	w, c := newWorld(t), bearer()
	c.Drop = []string{"x-api-key"}
	w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(rw, "[%s%s]", r.Header.Get("Authorization"), r.Header.Get("X-Api-Key"))
	})
	for keep, want := range map[bool]string{false: "[]", true: "[Bearer strangerother]"} {
		c.KeepForeign = keep
		w.bind(c)
		for line, conn := range map[string]net.Conn{
			"GET /no-sni": w.connectTLS("api.test:443", ""), "TRACE /": w.connectTLS("api.test:443", "api.test"),
			"GET /plain": w.connect("api.test:80", ""), "GET https://api.test/": w.dialProxy(),
		} {
			fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: api.test\r\nAuthorization: Bearer stranger\r\nX-Api-Key: other\r\n\r\n", line)
			read(must(http.ReadResponse(bufio.NewReader(conn), nil))).expect(t, http.StatusOK, want)
		}
	}
	w.awaitRecord(func(r Record) bool {
		return r.Path == "/no-sni" && r.Credential == "" && strings.HasPrefix(r.Note, "removed Authorization")
	})
}

func TestCredentialOnRequestReplacesOnlyItsPlaceholder(t *testing.T) {
	w, c := newWorld(t), bearer()
	c.OnRequest = func(path string) bool { return path == "/token" }
	w.bind(c)
	send := w.serveWitness()
	for _, step := range [][3]string{
		{"/%74oken", basic("client:password"), basic("client:password")}, {"/token", "", ""},
		{"/token", "Bearer " + standIn, "Bearer " + secret}, {"/api", "Bearer stranger", "Bearer " + secret},
	} {
		arrived, _ := send(request("GET", "https://api.test"+step[0]+"?q="+standIn, nil, "Authorization", step[1]))
		if got := arrived.Header.Get("Authorization"); got != step[2] || arrived.URL.RawQuery != "q="+standIn {
			t.Errorf("%q: the host got %q at %s", step, got, arrived.RequestURI)
		}
	}
}

func TestPlaceholderInABodyIsForwardedAsText(t *testing.T) {
	w := newWorld(t)
	w.bind(bearer(), Credential{Service: "custom", Secret: secret, Placeholder: standIn, Swap: true})
	const body = `{"content":"API_KEY=` + standIn + `"}`
	if arrived, _ := w.serveWitness()(request("POST", "https://api.test/", strings.NewReader(body))); arrived.body != body {
		t.Errorf("the host got %q", arrived.body)
	}
}

func TestCustomPlaceholderIsSwappedInHeadersAndQueryOnly(t *testing.T) {
	w := newWorld(t)
	w.bind(Credential{Service: "short", Secret: secret, Placeholder: "cs-1", Swap: true},
		Credential{Service: "long", Secret: "other cs-1 value", Placeholder: "cs-12", Swap: true})
	send := w.serveWitness()
	arrived, echo := send(request("GET", "https://api.test/cs-1?key=cs-1", nil, "X-Key", "a cs-12 b cs-1"))
	if arrived.RequestURI != "/cs-1?key="+url.QueryEscape(secret) || arrived.Header.Get("X-Key") != "a other cs-1 value b "+secret {
		t.Errorf("the host got %s with %v", arrived.RequestURI, arrived.Header)
	}
	if strings.TrimRight(echo.text, "x") != "key=REDACTED" {
		t.Errorf("the echo is %q", echo.text)
	}
	for _, origin := range []string{"http://api.test", "https://other.test"} {
		if arrived, _ := send(request("GET", origin+"/?key=cs-1", nil, "X-Key", "cs-1")); arrived.URL.RawQuery != "key=cs-1" || arrived.Header.Get("X-Key") != "cs-1" {
			t.Errorf("%s got %s with %v", origin, arrived.RequestURI, arrived.Header)
		}
	}
}

func TestHeaderGoesToTheServiceWhosePlaceholderItHolds(t *testing.T) {
	w := newWorld(t)
	w.bind(bearer(), Credential{Service: "second", Header: "Authorization", Secret: "second-secret", Placeholder: "second-stand-in", Drop: []string{"x-api-key"}})
	send := w.serveWitness()
	for sent, want := range map[string]string{"": "Bearer " + secret + " mine", "second-stand-in": "second-secret "} {
		arrived, _ := send(request("GET", "https://api.test/", nil, "Authorization", sent, "X-Api-Key", "mine"))
		if got := arrived.Header.Get("Authorization") + " " + arrived.Header.Get("X-Api-Key"); got != want {
			t.Errorf("for %q the host got %q, want %q", sent, got, want)
		}
	}
}

func TestCredentialWithAPathGoesToThatPathOnly(t *testing.T) {
	w, c := newWorld(t), bearer()
	c.Path = "/token"
	w.bind(c)
	w.serveWeb(tellCredential)
	client := w.client(true)
	for path, want := range map[string]bool{"/token?scope=a": true, "/": false, "/token/x": false, "/token/../x": false, "//token": false} {
		get(client, "https://api.test"+path).expect(t, http.StatusOK, fmt.Sprint("credential=", want))
	}
}

func TestSecretAddedLaterIsInjectedAtOnce(t *testing.T) {
	w := newWorld(t)
	w.bind()
	w.serveWeb(tellCredential)
	tunnel := w.connectTLS("api.test:443", "api.test")
	ask(tunnel, "api.test").expect(t, http.StatusOK, "credential=false")
	w.bind(bearer())
	w.gateway.Recheck()
	w.awaitRecord(func(r Record) bool { return r.Error == errNowIntercepted.Error() })
	ask(w.connectTLS("api.test:443", "api.test"), "api.test").expect(t, http.StatusOK, "credential=true")
}

func TestRotatedSecretIsStillScrubbed(t *testing.T) {
	w := newWorld(t)
	w.addRule(httpRule(policy.Deny, "read.test", "POST", "/**"))
	w.serveWeb(func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, secret) })
	client := w.client(true)
	get(client, "https://api.test/").expect(t, http.StatusOK, hidden)
	rotate := func(service string, times int) {
		for i := range times {
			w.bind(Credential{Service: service, Header: "Authorization", Secret: fmt.Sprintf("%s-rotation-%d", service, i)})
			get(client, "https://api.test/").expect(t, http.StatusOK, hidden)
		}
	}
	rotate("api", maxSecretsPerService-1)
	rotate("busy", 2*maxSecretsPerService)
	get(client, "https://read.test/").expect(t, http.StatusOK, hidden)
	if n := len(w.gateway.ledger.entries); n != 2*maxSecretsPerService {
		t.Errorf("%d secrets are remembered", n)
	}
}

func TestSecretUnfitForAHeaderIsNotSentOrShown(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *world, client *http.Client) {
		w.serveWeb(func(http.ResponseWriter, *http.Request) { t.Error("the request was sent") })
		w.bind(Credential{Service: "api", Header: "Authorization", Secret: secret + "\r\nX-Extra: 1"})
		got := get(client, "https://api.test/")
		if got.expect(t, http.StatusBadGateway, "Authorization"); strings.Contains(got.text, secret) {
			t.Error(got.text)
		}
	})
}
