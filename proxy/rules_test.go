//nolint:bodyclose // the linter cannot follow a response through must and read
package proxy

import (
	"bufio"
	"cmp"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbx/sbx/policy"
)

func httpRule(effect policy.Effect, host, method, path string) policy.Rule {
	r := rule(effect, host)
	r.Methods, r.Path = []string{method}, path
	return r
}

func TestHTTPRulesJudgeEachRequest(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *world, client *http.Client) {
		w.addRule(httpRule(policy.Deny, "git.test", "POST", "/**/git-receive-pack"))
		w.addRule(httpRule(policy.Allow, "example.com", "GET", "/docs/**"))
		w.serveWeb(func(rw http.ResponseWriter, r *http.Request) { fmt.Fprint(rw, "saw ", r.RequestURI) })
		for _, scheme := range []string{"https", "http"} {
			send := func(method, address string, fields ...string) answer {
				return read(must(client.Do(request(method, scheme+"://"+address, nil, fields...))))
			}
			send("POST", "git.test/r/git-upload-pack").expect(t, http.StatusOK)
			send("POST", "git.test/r/x/%2e%2e//git-receive-pack").expect(t, http.StatusForbidden, "Blocked by local rule for git.test:", "--method POST")
			send("GET", "git.test/r/git-receive-pack", "X-HTTP-Method-Override", "POST").expect(t, http.StatusForbidden)
			send("GET", "example.com/docs/a/..//%62").expect(t, http.StatusOK, "saw /docs/a/..//%62")
			send("GET", "example.com/docs/../admin").expect(t, http.StatusForbidden, "Approval required for example.com:")
			send("PUT", "example.com/docs/a").expect(t, http.StatusForbidden, "--method PUT --path /docs/a\n")
		}
		w.awaitRecord(func(r Record) bool {
			return r.Method == "PUT" && r.Path == "/docs/a" && !r.Allowed && r.DenyKind == policy.KindUnmatched && r.Status == http.StatusForbidden
		})
	})
}

func TestOrgDenyIsNamedAsSuch(t *testing.T) {
	w := newWorld(t)
	w.addRule(policy.Rule{Name: "no-paste", Effect: policy.Deny, Resources: []string{"paste.test"}, Source: policy.SourceOrg})
	got := get(w.client(true), "https://paste.test/")
	if got.StatusCode != http.StatusForbidden || !strings.HasPrefix(got.text, "Blocked by org policy") ||
		strings.Contains(got.text, "policy rm") || !strings.HasPrefix(got.Header.Get("Content-Type"), "text/plain") {
		t.Errorf("got %d %q with %v", got.StatusCode, got.text, got.Header)
	}
	w.awaitRecord(func(r Record) bool { return r.Rule == "no-paste" && r.DenyKind == policy.KindRule })
}

func TestUninspectableConnectionIsBlockedUnderAnHTTPRule(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serveTCP(22, greetAndEcho)
	w.addRule(httpRule(policy.Deny, "git.test", "POST", "/**"))
	for _, opening := range []string{"SSH-2.0-client\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "P", ""} {
		if got, _ := io.ReadAll(w.connect("git.test:22", opening)); len(got) > 0 {
			t.Errorf("after %q: %q", opening, got)
		}
	}
	w.awaitRecord(func(r Record) bool { return !r.Allowed && r.DenyKind == "uninspectable" })
	if got := w.contacted(); strings.Contains(got, ":22") {
		t.Errorf("contacted %s", got)
	}
}

// upgrade asks for a protocol over plain HTTP.
func (w *world) upgrade(host, protocol string) (answer, io.Reader) {
	conn := w.dialProxy()
	fmt.Fprintf(conn, "GET http://%s/ HTTP/1.1\r\nHost: %[1]s\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", host, protocol)
	in := bufio.NewReader(conn)
	return read(must(http.ReadResponse(in, nil))), in
}

func acceptUpgrade(rw http.ResponseWriter, r *http.Request) {
	if protocol := r.Header.Get("Upgrade"); protocol != "" {
		conn, _, _ := http.NewResponseController(rw).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", protocol)
		greetAndEcho(conn)
	}
}

func TestNewHTTPRuleCutsWhatPassesUnread(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(acceptUpgrade)
	w.serveTCP(25, greetAndEcho)
	tunnel := w.connect("a.test:25", "1")
	expectText(t, tunnel, "hello\n1")
	got, upgraded := w.upgrade("a.test", "h2c")
	got.expect(t, http.StatusSwitchingProtocols)
	expectText(t, upgraded, "hello\n")

	w.addRule(httpRule(policy.Deny, "a.test", "POST", "/**"))
	w.gateway.Recheck()
	for _, port := range []uint16{25, 80} {
		w.awaitRecord(func(r Record) bool { return r.Port == port && r.Error == errNowIntercepted.Error() })
	}
	got, _ = w.upgrade("a.test", "h2c")
	got.expect(t, http.StatusOK)
	got, _ = w.upgrade("a.test", "websocket")
	got.expect(t, http.StatusSwitchingProtocols)
}

func TestNewDenyCutsWebSocketsAndTunnelsToTheHostsAddress(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(acceptUpgrade)
	w.addRule(rule(policy.Allow, "192.0.2.1"))
	ask(w.connectTLS("192.0.2.1:443", "a.test"), "a.test").expect(t, http.StatusOK)
	got, _ := w.upgrade("a.test", "websocket")
	got.expect(t, http.StatusSwitchingProtocols)

	w.addRule(rule(policy.Deny, "a.test"))
	w.gateway.Recheck()
	for _, port := range []uint16{443, 80} {
		w.awaitRecord(func(r Record) bool { return r.Port == port && r.Error == errNowDenied.Error() })
	}
}

func TestTunnelWithAnotherServerNameSendsNothing(t *testing.T) {
	w, received := newWorld(t), make(chan int64, 1)
	w.serveTCP(443, func(conn net.Conn) { n, _ := io.Copy(io.Discard, conn); received <- n })
	ask(w.connectTLS("a.test:443", "example.com"), "example.com").expect(t, http.StatusForbidden, `TLS server name "example.com"`)
	if n := <-received; n > 0 {
		t.Errorf("the host got %d bytes", n)
	}
	w.awaitRecord(func(r Record) bool { return !r.Allowed && r.DenyKind == "misdirected" })
}

func TestNamesAreResolvedOnlyWhenConnecting(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(tellCredential)
	w.addRule(rule(policy.Allow, "gone.test"))
	w.change(func(s *state) { s.resolvesTo = nil })
	if w.gateway.Recheck(); w.contacted() != "" {
		t.Errorf("contacted %s", w.contacted())
	}
	if d := w.gateway.Check(t.Context(), policy.Target{Host: "gone.test", Port: 443}, nil); !d.Allowed || !strings.Contains(d.Reason, "cannot be reached") {
		t.Errorf("Check gives %+v", d)
	}
	get(w.client(false), "https://gone.test/").expect(t, http.StatusBadGateway, "no addresses")
	w.change(func(s *state) { s.resolvesTo = []string{"192.0.2.1"} })
	get(w.client(false), "https://gone.test/").expect(t, http.StatusOK)
}

func oneOf(t *rapid.T, label, choices string) string {
	return rapid.SampledFrom(strings.Split(choices, " ")).Draw(t, label)
}

func drawRules(t *rapid.T) (rules []policy.Rule) {
	for i := range rapid.IntRange(1, 6).Draw(t, "rules") {
		r := rule(policy.Effect(oneOf(t, "effect", "allow allow allow deny")),
			oneOf(t, "pattern", "** *.test **.test a.test api.test b.a.test localhost 10.0.0.0/8 192.0.2.1 127.0.0.0/8")+oneOf(t, "ports", "  :80 :443"))
		r.ID, r.Source = strconv.Itoa(i), policy.Source(oneOf(t, "source", "local kit org"))
		narrowed := r
		narrowed.Methods, narrowed.Path = []string{oneOf(t, "rule method", "GET POST ANY")}, oneOf(t, "glob", "/** /a/** /b")
		if rapid.Bool().Draw(t, "http") && narrowed.Check() == nil {
			r = narrowed
		}
		rules = append(rules, r)
	}
	return rules
}

func TestCheckAndTheProxyAlwaysAgree(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("4")
	}
	w, kinds := newWorld(t), map[string]int{}
	var reached atomic.Int64
	w.serveWeb(func(http.ResponseWriter, *http.Request) { reached.Add(1) })
	client := w.client(false)
	transport := client.Transport.(*http.Transport)
	transport.DisableKeepAlives, transport.TLSClientConfig.InsecureSkipVerify = true, true // odd spellings match no certificate

	rapid.Check(t, func(rt *rapid.T) {
		rules, addrs := drawRules(rt), oneOf(rt, "addresses", "192.0.2.1 192.0.2.1 10.0.0.5 127.0.0.1 10.0.0.5,192.0.2.1")
		w.change(func(s *state) { s.rules, s.resolvesTo = rules, strings.Split(addrs, ",") })
		for range 3 {
			origin := oneOf(rt, "scheme", "http:// https://") + oneOf(rt, "host", "a.test A.Test. api.test b.a.test example.com localhost host.docker.internal 192.0.2.1")
			sent := policy.Request{Method: oneOf(rt, "method", "GET POST"), Path: oneOf(rt, "path", "/ /a/x /b /a/../b //a/x /A/%78")}
			want := w.gateway.Check(rt.Context(), must(policy.ParseTarget(origin, 0)), &sent)
			kinds[want.Kind]++

			before, logged := reached.Load(), len(w.log())
			got := read(must(client.Do(request(sent.Method, origin+sent.Path, nil))))
			if passed := reached.Load() > before; passed != want.Allowed || (got.StatusCode == http.StatusForbidden) == want.Allowed {
				rt.Fatalf("Check gives %+v, and the proxy %d %q", want, got.StatusCode, got.text)
			}
			ruleID := cmp.Or(want.Rule, &policy.Rule{}).ID
			if records := w.log()[logged:]; !want.Allowed && !slices.ContainsFunc(records, func(r Record) bool {
				return !r.Allowed && r.DenyKind == want.Kind && r.Rule == ruleID
			}) {
				rt.Fatalf("Check gives %+v, and the log %+v", want, records)
			}
		}
	})
	for _, kind := range []string{"", policy.KindRule, policy.KindUnmatched, policy.KindGuarded} {
		if kinds[kind] == 0 {
			t.Errorf("no case had the outcome %q: %v", kind, kinds)
		}
	}
}

func TestEveryConnectionAndRequestHasOneFinalRecord(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(tellCredential)
	client := w.client(true)
	for _, address := range []string{
		"https://api.test/1?q=private", "https://api.test/2", "https://a.test/3", "https://a.test/4", "http://a.test/5", "https://example.com/6", "http://example.com/7",
	} {
		get(client, address)
	}
	_ = w.gateway.Close()
	var got []string
	open := map[string]bool{}
	for _, r := range w.log() {
		if open[r.ID] = r.Open; !r.Open {
			got = append(got, fmt.Sprintf("%s%s %v", r.Host, r.Path, r.Allowed))
		}
	}
	slices.Sort(got)
	want := []string{"a.test true", "a.test/5 true", "api.test true", "api.test/1 true", "api.test/2 true", "example.com false", "example.com/7 false"}
	if !slices.Equal(got, want) || len(open) != len(want) {
		t.Errorf("got %q for %d IDs, want %q", got, len(open), want)
	}
}
