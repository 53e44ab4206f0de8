//nolint:bodyclose // the linter cannot follow a response through must and read
package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/policy"
)

func greetAndEcho(conn net.Conn) {
	fmt.Fprint(conn, "hello\n")
	_, _ = io.Copy(conn, conn)
	fmt.Fprint(conn, "bye\n")
}

func TestCapturedClientWorksWhoeverSpeaksFirst(t *testing.T) {
	for _, host := range []string{"db.test", "api.test"} {
		w := newWorld(t)
		w.serveTCP(25, greetAndEcho)
		conn := w.connect(host+":25", "")
		expectText(t, conn, "hello\n")
		open := w.awaitRecord(func(r Record) bool { return r.Open })
		fmt.Fprint(conn, "ping\n")
		_ = conn.CloseWrite()
		if got := string(must(io.ReadAll(conn))); got != "ping\nbye\n" {
			t.Errorf("after half-closing: %q", got)
		}
		if r := w.awaitRecord(func(r Record) bool { return !r.Open }); r.ID != open.ID || r.Via != "transparent" || r.BytesSent != 5 || r.BytesReceived != 15 || r.Error != "" {
			t.Errorf("recorded %+v after %+v", r, open)
		}
		expectText(t, w.connect(host+":25", "early\n"), "hello\nearly\n")
	}
}

func TestHostWithoutCredentialIsNotIntercepted(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(tellCredential)
	if err := get(w.client(true), "https://a.test/").TLS.PeerCertificates[0].CheckSignatureFrom(w.internet.certificate); err != nil {
		t.Error(err)
	}
	w.awaitRecord(func(r Record) bool { return r.Via == "forward-bypass" })
}

func TestRecheckCutsOnlyWhatIsNowDenied(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(25, greetAndEcho)
	w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
		rw.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	kept, cut := w.connect("a.test:25", "1"), w.connect("b.test:25", "1")
	expectText(t, kept, "hello\n1")
	expectText(t, cut, "hello\n1")
	streams := []*http.Response{must(w.client(true).Get("https://api.test/")), must(w.client(false).Get("http://b.test/"))}

	w.addRule(rule(policy.Deny, "b.test", "api.test"))
	w.gateway.Recheck()
	for _, r := range []io.Reader{cut, streams[0].Body, streams[1].Body} {
		if _, err := r.Read(make([]byte, 1)); err == nil {
			t.Error("still open")
		}
	}
	for _, port := range []uint16{25, 80, 443} {
		w.awaitRecord(func(r Record) bool { return r.Port == port && r.Error == errNowDenied.Error() })
	}
	fmt.Fprint(kept, "2")
	expectText(t, kept, "2")

	_ = w.gateway.Close()
	closed := func(r Record) bool { return r.Host == "a.test" && r.Error == errGatewayClosed.Error() }
	if records := w.log(); !slices.ContainsFunc(records, closed) || len(w.gateway.flows) > 0 {
		t.Errorf("Close left %d flows and the log %+v", len(w.gateway.flows), records)
	}
}

func TestVanishedPeerIsReapedByInactivityNotDuration(t *testing.T) {
	w := newWorld(t, func(g *Gateway) { g.idleTimeout = time.Second })
	w.serveTCP(25, greetAndEcho)
	conn := w.connect("a.test:25", "")
	expectText(t, conn, "hello\n")
	for start := time.Now(); time.Since(start) < 1200*time.Millisecond; {
		fmt.Fprint(conn, ".")
		expectText(t, conn, ".")
	}
	w.awaitRecord(func(r Record) bool { return r.Error == errIdle.Error() })
}

func TestDeniedOrDownWebSocketGetsAnHTTPError(t *testing.T) {
	w := newWorld(t)
	for host, status := range map[string]int{"example.com": http.StatusForbidden, "a.test": http.StatusBadGateway, "api.test": http.StatusBadGateway} {
		for _, scheme := range []string{"http://", "https://"} {
			get(w.client(false), scheme+host, "Connection", "Upgrade", "Upgrade", "websocket").expect(t, status, host)
		}
	}
}

func TestLimitOfRequestsUnderWayIsAnsweredAndLogged(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(tellCredential)
	routes := make([]route, maxFlows)
	for i := range routes {
		w.gateway.track(&routes[i], nil)
	}
	get(w.client(true), "https://a.test/").expect(t, http.StatusServiceUnavailable, "limit of 4096")
	w.awaitRecord(func(r Record) bool { return r.DenyKind == "limit" })
	w.gateway.untrack(&routes[0])
	get(w.client(true), "https://a.test/").expect(t, http.StatusOK)
}

func TestConnectionLimitIsPerSandbox(t *testing.T) {
	w := newWorld(t)
	answerOf := func(g *Gateway) answer {
		ours, theirs := net.Pipe()
		defer ours.Close()
		g.ServeConn(theirs)
		go fmt.Fprint(ours, "GET http://example.com/ HTTP/1.1\r\nHost: example.com\r\n\r\n")
		return read(must(http.ReadResponse(bufio.NewReader(ours), nil)))
	}
	for range maxConnections {
		_, theirs := net.Pipe()
		w.gateway.ServeConn(theirs)
	}
	answerOf(w.gateway).expect(t, http.StatusServiceUnavailable, "limit of 1024")
	other := w.gateway.proxy.Open(Sandbox{Name: "other"})
	defer other.Close()
	answerOf(other).expect(t, http.StatusForbidden)
}

func TestWebSocketUpgradeCopiesBufferedBytesBothWays(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
		conn, buffered, _ := http.NewResponseController(rw).Hijack()
		defer conn.Close()
		message := r.Header.Get("Authorization") + r.Header.Get("Sec-Websocket-Extensions") + " sk"
		fmt.Fprintf(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81%c%s", len(message), message)
		_, _ = io.Copy(conn, buffered)
	})
	conn := w.connectTLS("api.test:443", "api.test")
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: api.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n\x81\x05early")
	in := bufio.NewReader(conn)
	read(must(http.ReadResponse(in, nil))).expect(t, http.StatusSwitchingProtocols)
	expectText(t, in, "\x81\x2aBearer REDACTED"+strings.Repeat("x", len(secret)-8)+" sk\x81\x05early")
	fmt.Fprint(conn, "\x81\x04late")
	expectText(t, in, "\x81\x04late")
}

func TestOtherProtocolInsideInterceptedTLSIsExplainedInTheLog(t *testing.T) {
	w := newWorld(t)
	conn := w.connectTLS("api.test:6380", "api.test")
	fmt.Fprint(conn, "*1\r\n$4\r\nPING\r\n")
	expectText(t, conn, "HTTP/1.1 400")
	w.awaitRecord(func(r Record) bool { return !r.Allowed && r.Port == 6380 && strings.Contains(r.Reason, "to port 443") })
}
