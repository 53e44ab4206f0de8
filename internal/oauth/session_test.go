package oauth

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/secret"
)

const (
	signInBody  = "client_id=tool&code=good"
	refreshBody = `{"grant_type":"refresh_token","refresh_token":"rt-sentinel"}`
)

func testConfig() *kit.OAuth {
	return &kit.OAuth{
		TokenHost: "login.example.test", TokenPath: "/oauth/token", AccessSentinel: "at-sentinel", RefreshSentinel: "rt-sentinel",
		Fields: kit.TokenFields{AccessToken: "access_token", RefreshToken: "refresh_token", ExpiresIn: "expires_in", Scope: "scope"},
	}
}

// world is a store, a clock, and an issuer whose refresh tokens work once.
type world struct {
	t      *testing.T
	broker Broker

	mu                sync.Mutex
	values            map[secret.Key]string
	full, attended    bool
	now               time.Time
	issued, refreshes int
	// meanwhile runs as the issuer is asked. An error stands for the network's.
	meanwhile func(*http.Request) error
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, values: map[secret.Key]string{}, now: time.Unix(1e9, 0)}
	w.expect("a", signInBody, `"access_token":"at-sentinel"`)
	return w
}

func (w *world) Get(key secret.Key) (string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if value, found := w.values[key]; found {
		return value, nil
	}
	return "", secret.ErrNotFound
}

func (w *world) Set(key secret.Key, value string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.full {
		return errors.New("disk full")
	}
	w.values[key] = value
	return nil
}

func (w *world) Delete(key secret.Key) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.values, key)
	return nil
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	if w.meanwhile != nil {
		if err := errors.Join(w.meanwhile(r), r.Context().Err()); err != nil {
			return nil, err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	m, _ := parseMessage(body)
	switch {
	case m.text("code") == "good":
	case m.text("refresh_token") == fmt.Sprint("REAL-refresh-", w.issued) && m.text("client_id") == "tool":
		w.refreshes++
	default:
		return respond(400, `{"error":"invalid_grant","error_description":"`+m.text("refresh_token")+`"}`), nil
	}
	w.issued++
	return respond(200, fmt.Sprintf(`{"access_token":"REAL-access-%d","refresh_token":"REAL-refresh-%[1]d","expires_in":3600}`, w.issued)), nil
}

func respond(status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
}

func (w *world) session(sandbox string) *Session {
	return &Session{
		Broker: &w.broker, Store: w, SandboxID: sandbox, Service: "acme", Config: testConfig(), Transport: w,
		Attended: func() bool { return w.attended }, Log: slog.New(slog.DiscardHandler), clock: func() time.Time { return w.now },
	}
}

// expect sends a body to the token endpoint, and reads the answer or the error.
func (w *world) expect(sandbox, body, want string) {
	w.t.Helper()
	request := httptest.NewRequestWithContext(w.t.Context(), http.MethodPost, "https://login.example.test:443/oauth/token", strings.NewReader(body))
	response, err := w.session(sandbox).Exchange(request, w)
	got := fmt.Sprint(err)
	if err == nil {
		defer response.Body.Close()
		data, _ := io.ReadAll(response.Body)
		got = string(data)
	}
	if !strings.Contains(got, want) || strings.Contains(got, "REAL") {
		w.t.Errorf("got %s, want %s and no token", got, want)
	}
}

func (w *world) uses(sandbox, want string) {
	w.t.Helper()
	got := ""
	login, err := w.session(sandbox).Current(w.t.Context())
	if login != nil {
		got = login.Access
	}
	if err != nil || got != want {
		w.t.Errorf("sandbox %s uses %q (%v), want %q", sandbox, got, err, want)
	}
}

func TestOneRefreshServesAllWaiters(t *testing.T) {
	w := newWorld(t)
	w.now = w.now.Add(time.Hour)
	var all sync.WaitGroup
	for i := range 20 {
		all.Go(func() { w.expect(fmt.Sprint(i%3), refreshBody, "at-sentinel") })
		all.Go(func() { w.uses(fmt.Sprint(i%3), "REAL-access-2") })
	}
	all.Wait()
	w.now = w.now.Add(10 * time.Minute)
	w.expect("late", refreshBody, `"expires_in":3000`)
	if w.refreshes != 1 {
		t.Errorf("%d refreshes", w.refreshes)
	}
	// One that knows of the refresh and asks again has found the token revoked.
	w.expect("late", refreshBody, "at-sentinel")
	w.uses("a", "REAL-access-3")
}

func TestFailedRefreshKeepsTheLogin(t *testing.T) {
	w := newWorld(t)
	w.now = w.now.Add(time.Hour)
	w.meanwhile = func(*http.Request) error { return errors.New("malformed response REAL-refresh-1") }
	w.expect("a", refreshBody, "cannot refresh")
	w.uses("a", "REAL-access-1")

	w.meanwhile, w.issued = nil, 7
	w.expect("b", refreshBody, "invalid_grant")
	w.issued = 1
	w.uses("c", "REAL-access-1")
	w.now = w.now.Add(retryAfter)
	w.uses("c", "REAL-access-2")
}

func TestRefreshIsStoredBeforeUse(t *testing.T) {
	w := newWorld(t)
	w.now, w.full = w.now.Add(time.Hour), true
	w.expect("a", refreshBody, "cannot store")
	if login, err := w.session("b").Current(t.Context()); login != nil || err == nil {
		t.Errorf("got %v, %v", login, err)
	}
	w.full = false
	w.uses("b", "REAL-access-2")
}

func TestRefreshOutlastsItsCallerButNotASignOut(t *testing.T) {
	w := newWorld(t)
	w.now = w.now.Add(time.Hour)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w.meanwhile = func(r *http.Request) error {
		cancel()
		_, err := w.session("a").Current(r.Context()) // as the proxy does
		return err
	}
	if login, err := w.session("a").Current(ctx); err != nil || login.Access != "REAL-access-2" {
		t.Errorf("got %v, %v", login, err)
	}
	w.now = w.now.Add(time.Hour)
	w.meanwhile = func(*http.Request) error { return w.Delete(w.session("a").key("")) }
	w.uses("a", "")
	w.expect("a", refreshBody, "nobody is signed in")
}

func TestOnlyAnAttendedLoginReplacesTheSharedOne(t *testing.T) {
	w := newWorld(t)
	w.expect("b", "code=good&refresh_token=rt-sentinel&client_id=stranger", "at-sentinel")
	if w.refreshes != 1 {
		t.Error("a second grant passed for a refresh")
	}
	w.expect("b", signInBody, "at-sentinel")
	w.uses("a", "REAL-access-2")
	w.uses("b", "REAL-access-3")
	w.attended = true
	w.expect("b", signInBody, "at-sentinel")
	w.uses("a", "REAL-access-4")
	w.uses("b", "REAL-access-4")

	namesake := w.session("c")
	namesake.Config.TokenHost = "other.example.test"
	if login, err := namesake.Stored(); login != nil || err != nil {
		t.Errorf("another endpoint's kit got %v, %v", login, err)
	}
}

func TestTokenPathSpellings(t *testing.T) {
	s := &Session{Config: testConfig()}
	for path, want := range map[string]bool{
		"/oauth/token": true, "//OAuth/./token/": true, "/x/../oauth/%74oken;a": true, "/oauth/token.json": true,
		"/oauth/token/revoke": false, "/oauth": false,
	} {
		if s.IsTokenPath(path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}

func TestAnswersHoldNoToken(t *testing.T) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, `{"access_token":"REAL-a"}`)
	_ = zipper.Close()
	for _, c := range []struct {
		status             int
		coding, body, want string
	}{
		{200, "gzip", zipped.String(), `{"access_token":"at-sentinel"}`},
		{200, "", "access_token=REAL%2Fa&scope=x", "access_token=at-sentinel&scope=x"},
		{200, "", "\ufeff" + `{"access_token":"\u0052EAL-a","more":{"copy":["REAL-a"],"apiKey":"REAL-b"}}`, `"copy":["at-sentinel"]`},
		{200, "", `{"access_token":"REAL-a","id_token":"e30.e30.REAL"}`, `"id_token":"e30.e30.`},
		{200, "", `{"error":"authorization_pending"}`, "authorization_pending"},
		{200, "", `{"accessToken":"REAL-a"}`, "responseFields"},
		{200, "", `{"access_token":"REAL-a"`, "withheld"},
		{200, "compress", "REAL-a", "compressed"},
		{200, "", strings.Repeat("REAL", maxMessage), "larger than"},
		{307, "", "", "redirects"},
	} {
		response := respond(c.status, c.body)
		response.Header = http.Header{"Content-Encoding": {c.coding}, "Set-Cookie": {"REAL-cookie"}}
		reply, _, err := readAnswer(testConfig(), response, Login{}, time.Now())
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(reply.header, string(reply.body))
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, "REAL") {
			t.Errorf("%.60q: got %.200s, want %s", c.body, got, c.want)
		}
	}
}

func FuzzTokenMessage(f *testing.F) {
	for _, seed := range []string{`{"access_token":"TOKEN","x":["TOKEN"],"expires_in":1e400}`, "access_token=TOKEN&y=TOKEN", `{"a":{"access_token":"TOKEN"}}`, "{"} {
		f.Add(seed)
	}
	const token = "Zq7/Kx9+Wm3-Vb5_Jh1Ty8Rd"
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ReplaceAll(text, "TOKEN", token)
		if m, ok := parseMessage([]byte(text)); ok && len(m.fields) > 0 {
			encoded, _ := m.encode()
			if again, ok := parseMessage(encoded); !ok || len(again.fields) != len(m.fields) {
				t.Fatalf("%q became %q", text, encoded)
			}
		}
		reply, login, err := readAnswer(testConfig(), respond(200, text), Login{}, time.Now()) //nolint:bodyclose // readAnswer does
		if login == nil || login.Access != token && login.Refresh != token {
			return
		}
		if err != nil || bytes.Contains(reply.body, []byte(token)) {
			t.Fatalf("%q: the token is in the answer, or %v", text, err)
		}
	})
}
