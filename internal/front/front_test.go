//nolint:bodyclose // expect closes each
package front

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/apikey"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/managed"
)

// rig is a front before a stand-in for the daemon, which echoes headers and holds streams open.
type rig struct {
	*testing.T
	url, key string
	keys     *apikey.Store
	client   *http.Client
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func standIn(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != api.KeyedPrefix+"/old" {
		w.Header().Set(api.KeyHeader, "known")
	}
	_, _ = io.Copy(io.Discard, r.Body)
	_ = json.NewEncoder(w).Encode(r.Header)
	if r.URL.Path == api.KeyedPrefix+"/stream" {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

func start(t *testing.T, settings string, config Config) rig {
	t.Parallel()
	daemon := httptest.NewServer(http.HandlerFunc(standIn))
	t.Cleanup(daemon.Close)
	config.Home, config.Host, config.Warn, config.Caller.UserHome = home.Home{Folder: t.TempDir()}, "127.0.0.1", t.Logf, "/home/owner"
	if err := os.WriteFile(config.Home.SettingsFile(), []byte(`{"version": 1, "settings": {`+settings+`}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	r := rig{T: t, keys: apikey.NewStore(config.Home.APIKeysFile()), client: &http.Client{Transport: &http.Transport{}}}
	r.key = must(r.keys.Create("ci"))
	ready, ended := make(chan string), make(chan error, 1)
	config.Ready = func(url string) { ready <- url }
	config.Connect = func(context.Context) (net.Conn, error) { return net.Dial("tcp", daemon.Listener.Addr().String()) }
	go func() { ended <- Run(t.Context(), config) }()
	select {
	case r.url = <-ready:
		t.Cleanup(func() { <-ended })
	case err := <-ended:
		t.Fatal(err)
	}
	return r
}

// send has the key, unless fields replace it.
func (r rig) send(method, path string, body io.Reader, fields ...string) *http.Response {
	request := must(http.NewRequest(method, r.url+path, body))
	request.Header.Set("X-Api-Key", r.key)
	for i := 0; i < len(fields); i += 2 {
		request.Header.Set(fields[i], fields[i+1])
	}
	request.Host = request.Header.Get("Host")
	return must(r.client.Do(request))
}

func (r rig) get(fields ...string) *http.Response { return r.send("GET", "/v1/x", nil, fields...) }

// expect also checks that both kinds of client can read a refusal.
func (r rig) expect(response *http.Response, status int, words string) string {
	r.Helper()
	defer response.Body.Close()
	body := must(io.ReadAll(response.Body))
	if response.StatusCode != status || !strings.Contains(string(body), words) {
		r.Errorf("got %s %.400s, want %d with %q", response.Status, body, status, words)
	}
	if status >= http.StatusBadRequest {
		var own api.Error
		var got, want managed.ErrorBody
		theirs := httptest.NewRecorder()
		managed.WriteError(theirs, &managed.Error{Status: status})
		_, _, _ = json.Unmarshal(body, &own), json.Unmarshal(body, &got), json.Unmarshal(theirs.Body.Bytes(), &want)
		if own.Code == "" || own.Message == "" || got.Type != want.Type || got.Error.Type != want.Error.Type || got.Error.Message == "" {
			r.Errorf("some client cannot read %s", body)
		}
	}
	if status == http.StatusTooManyRequests && response.Header.Get("Retry-After") == "" {
		r.Error("no Retry-After")
	}
	return string(body)
}

func TestServerNeedsAKeyThatCannotBeGuessed(t *testing.T) {
	for extra, want := range map[string]string{"": "sbx api-key create", "short": "16 characters"} {
		err := Run(t.Context(), Config{Home: home.Home{Folder: t.TempDir()}, ExtraKey: extra})
		if !strings.Contains(fmt.Sprint(err, hint.Of(err)), want) {
			t.Errorf("with %q: %v", extra, err)
		}
	}
}

func TestOnlyAKeyGetsInAndTheDaemonHearsOnlyTheFront(t *testing.T) {
	const extra = "a-key-from-the-environment"
	r := start(t, `"api.failedLoginsPerMinute": 2`, Config{ExtraKey: extra})
	r.expect(r.get("X-Api-Key", ""), 401, "no API key")
	r.expect(r.get("X-Api-Key", r.key+"x"), 401, "wrong")
	r.expect(r.get("X-Api-Key", "guess"), 429, "api.failedLoginsPerMinute")
	r.expect(r.get("X-Api-Key", "", "Authorization", "bearer "+extra), 200, `"Sbx-Key":["SBX_API_KEY"]`)
	r.expect(r.get("X-Api-Key", must(r.keys.Create("new"))), 200, `"Sbx-Key":["new"]`)
	heard := r.expect(r.get("Authorization", "Bearer "+r.key, "Connection", "Sbx-Key",
		api.KeyHeader, "forged", api.CallerHeader, "forged", api.SSHAgentHeader, "forged", api.ProxyHeader, "forged"), 200, `"Sbx-Key":["ci"]`)
	if strings.Contains(heard, r.key) || strings.Contains(heard, "forged") || !strings.Contains(heard, "owner") {
		t.Errorf("the daemon heard %s", heard)
	}
	r.expect(r.get(api.VersionHeader, "0"), 409, "version")
	r.expect(r.send("GET", "/old", nil), 503, "sbx daemon restart")
}

func TestOtherSitesAreKeptOut(t *testing.T) {
	r := start(t, "", Config{AllowHosts: []string{"sbx.test"}, AllowOrigins: []string{"https://app.test"}})
	for _, host := range []string{"localhost:1", "SBX.test.", "[::1]:3000"} {
		r.expect(r.get("Host", host), 200, "")
	}
	r.expect(r.get("Host", "localhost.rebound.test"), 403, "--allow-host")
	r.expect(r.get("Origin", r.url), 200, "")
	for _, origin := range []string{"null", "http://app.test", "http://127.0.0.1:1"} {
		r.expect(r.get("Origin", origin), 403, "--allow-origin")
	}
	preflight := r.send("OPTIONS", "/v1/x", nil, "X-Api-Key", "", "Origin", "https://app.test")
	if r.expect(preflight, 204, ""); preflight.Header.Get("Access-Control-Allow-Origin") != "https://app.test" {
		t.Errorf("the preflight has %v", preflight.Header)
	}
}

func TestEachLimitIsNamed(t *testing.T) {
	r := start(t, `"api.maxRequestMB": 1, "api.maxUploadMB": 2, "api.requestsPerSecond": 1, "api.requestBurst": 12, "api.maxOpenRequests": 3`, Config{patience: 500 * time.Millisecond})
	raw := func(text string) *http.Response {
		conn := must(net.Dial("tcp", strings.TrimPrefix(r.url, "http://")))
		t.Cleanup(func() { _ = conn.Close() })
		go func() { _, _ = io.WriteString(conn, text) }()
		return must(http.ReadResponse(bufio.NewReader(conn), nil))
	}
	head := " HTTP/1.1\r\nHost: localhost\r\nX-Api-Key: " + r.key + "\r\n"
	chunked := func(size int) string {
		return fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", size, make([]byte, size))
	}
	r.expect(raw("GET /v1/x"+head), 408, "header took longer")
	r.expect(raw("POST /v1/x"+head+"Content-Length: 9\r\n\r\n{"), 408, "stalled")
	r.expect(raw("POST /v1/x"+head+"Content-Length: 2000000\r\n\r\n"), 413, "api.maxRequestMB")
	r.expect(raw("POST /v1/x"+head+chunked(1<<20+1)), 413, "api.maxRequestMB")
	r.expect(raw("PUT /v1/uploads"+head+chunked(1<<20+1)), 200, "")
	r.expect(raw("PUT /v1/uploads"+head+chunked(2<<20+1)), 413, "api.maxUploadMB")
	r.expect(r.get("Large", strings.Repeat("a", maxHeaderBytes)), 431, "64 KiB")

	answer := r.get()
	for ; answer.StatusCode == http.StatusOK; answer = r.get() {
		r.expect(answer, 200, "")
	}
	r.expect(answer, 429, "api.requestsPerSecond")
	r.key = must(r.keys.Create("other"))
	for range 3 {
		defer r.send("GET", "/stream", nil).Body.Close()
	}
	r.expect(r.get(), 429, "api.maxOpenRequests")
}

func TestRealUsePassesAndRemovingAKeyEndsItsStreams(t *testing.T) {
	r := start(t, "", Config{})
	var readers, burst sync.WaitGroup
	for range 200 {
		stream := r.send("GET", "/stream", nil)
		must(bufio.NewReader(stream.Body).ReadString('\n')) // it is not held back
		readers.Go(func() {
			defer stream.Body.Close()
			if _, err := io.ReadAll(stream.Body); err == nil {
				t.Error("a stream that was cut passes for a whole one")
			}
		})
	}
	for range 2 {
		burst.Go(func() {
			for range 1500 {
				r.expect(r.get(), 200, "")
			}
		})
	}
	burst.Wait()
	if err := r.keys.Remove("ci"); err != nil {
		t.Fatal(err)
	}
	must(r.keys.Create("ci"))
	r.expect(r.get(), 401, "removed")
	readers.Wait()
}

func TestTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	pair, file := donor.TLS.Certificates[0], filepath.Join(t.TempDir(), "both.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))})...)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	r := start(t, "", Config{CertFile: file, KeyFile: file})
	r.client = donor.Client()
	r.expect(r.get("Host", donor.Certificate().DNSNames[0]), 200, "")
}

func TestOpenAddressWithoutTLSIsWarnedOf(t *testing.T) {
	var warnings int
	s := &server{Config: Config{Warn: func(string, ...any) { warnings++ }, Ready: func(string) {}}}
	s.announce(&net.TCPAddr{IP: net.IPv6loopback})
	if s.announce(&net.TCPAddr{IP: net.IPv4zero}); warnings != 1 {
		t.Errorf("%d warnings", warnings)
	}
}
