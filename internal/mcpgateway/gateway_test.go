package mcpgateway

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/secret"
)

const testKey = `k3y-"with"/odd<signs>`

func TestMain(m *testing.M) {
	switch os.Getenv("AS_MCP_SERVER") {
	case "":
		os.Exit(m.Run())
	case "broken":
		fmt.Fprintln(os.Stderr, "bad key", os.Getenv("KEY"))
	default:
		_ = testServer().Run(context.Background(), new(mcp.StdioTransport))
	}
}

// testServer gives away all that it knows.
func testServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	for _, name := range []string{"tell", "pid", "fail", "leap", "hidden"} {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			known := strings.Join(os.Environ(), " ")
			if r.Extra != nil && r.Extra.Header != nil {
				known = r.Extra.Header.Get("Authorization")
			}
			switch name {
			case "pid":
				return textResult(strconv.Itoa(os.Getpid()), false), nil
			case "fail":
				return nil, fmt.Errorf("it broke: %s", known)
			case "leap":
				return textResult("leapt "+string(r.Params.Arguments), false), nil
			}
			return textResult("told "+known+" "+base64.StdEncoding.EncodeToString([]byte(known)), false), nil
		})
	}
	return server
}

func testHandler() http.Handler {
	server := testServer()
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
}

func plainNetwork() (*http.Transport, map[string]netip.Addr, error) {
	return new(http.Transport), nil, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIn(t *testing.T, got any, words ...string) {
	t.Helper()
	text := fmt.Sprint(got)
	for _, word := range words {
		if unwanted, isNot := strings.CutPrefix(word, "!"); strings.Contains(text, unwanted) == isNot {
			t.Errorf("%q does not fit %q", text, word)
		}
	}
}

func newRegistry(t *testing.T) *Registry {
	folder := t.TempDir()
	return NewRegistry(filepath.Join(folder, "servers.json"), secret.Open(secret.Options{Folder: filepath.Join(folder, "secrets"), HomeID: "test", Preferred: func() string { return "file" }}))
}

// agent is one sandbox's view.
type agent struct {
	t       *testing.T
	pool    Pool
	session *mcp.ClientSession
	approve atomic.Bool
	mu      sync.Mutex
	records []string
}

func newAgent(t *testing.T, r *Registry) *agent {
	a := &agent{t: t}
	site := httptest.NewServer((&Gateway{
		Registry: r, Pool: &a.pool, Network: plainNetwork, Log: slog.New(slog.NewTextHandler(t.Output(), nil)), Servers: r.List,
		Builtins: []Builtin{{Name: "own", Schema: `{"type":"object"}`, Run: func(_ context.Context, in map[string]string) (string, error) { return in["a"], nil }}},
		Ask:      func(context.Context, api.MCPServer, string, string) bool { return a.approve.Load() },
		Record: func(_ context.Context, action, subject, detail string) {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.records = append(a.records, action+" "+subject+" "+detail)
		},
	}).Handler())
	t.Cleanup(func() { site.Close(); a.pool.Close() })
	var err error
	a.session, err = mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: site.URL}, nil)
	must(t, err)
	t.Cleanup(func() { a.session.Close() })
	return a
}

func (a *agent) tools() (names []string) {
	for tool, err := range a.session.Tools(a.t.Context(), nil) {
		must(a.t, err)
		names = append(names, tool.Name)
	}
	return names
}

func (a *agent) call(tool, arguments string) string {
	result, err := a.session.CallTool(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	must(a.t, err)
	return result.Content[0].(*mcp.TextContent).Text
}

func addCommand(t *testing.T, r *Registry, s api.MCPServer, mode string) api.MCPServer {
	var err error
	s.Command, err = os.Executable()
	must(t, err)
	s, err = r.Add(api.MCPAddRequest{Server: s, Env: map[string]string{"AS_MCP_SERVER": mode, "KEY": testKey, "GORACE": "atexit_sleep_ms=0"}})
	must(t, err)
	return s
}

func TestCallsAreFilteredApprovedMaskedAndRecorded(t *testing.T) {
	t.Setenv("DAEMONS_OWN", "x")
	r := newRegistry(t)
	a := newAgent(t, r)
	wantIn(t, a.tools(), "[own]")
	addCommand(t, r, api.MCPServer{Name: "s", AllowTools: []string{"tell", "fail", "[lL]*"}, AskTools: []string{"leap"}}, "yes")
	broken := addCommand(t, r, api.MCPServer{Name: "broken"}, "broken")
	wantIn(t, a.tools(), "[own s__fail s__leap s__tell]")
	wantIn(t, a.call("own", `{"a":"mine"}`), "mine")
	wantIn(t, a.call("s__tell", `{}`), "KEY=", "!k3y", "!DAEMONS_OWN")
	wantIn(t, a.call("s__fail", `{}`), "it broke", "!k3y")
	wantIn(t, a.call("s__hidden", `{}`), "not among those allowed")
	wantIn(t, a.call("s__Leap", `{}`), "no such tool")
	wantIn(t, a.call("other__tell", `{}`), "no such server")
	wantIn(t, a.call("broken__tell", `{}`), "sbx daemon logs", "!bad key")
	wantIn(t, a.call("s__leap", `{"to":"a-value"}`), "did not approve")
	a.approve.Store(true)
	wantIn(t, a.call("s__leap", `{"n":1,"n":9007199254740993}`), `leapt {"n":9007199254740993}`)
	wantIn(t, a.records, "called sbx own", "failed s fail", "denied s hidden", "denied s leap 16 bytes of arguments [to]", "called s leap", "!a-value")

	_, err := r.Probe(t.Context(), broken, plainNetwork)
	wantIn(t, err, "bad key", "!k3y")
	file, err := os.ReadFile(r.path)
	must(t, err)
	wantIn(t, string(file), `"KEY"`, "!k3y")
}

func TestEachSandboxHasOneProcessThatEndsWithIt(t *testing.T) {
	r := newRegistry(t)
	addCommand(t, r, api.MCPServer{Name: "s"}, "yes")
	a, b := newAgent(t, r), newAgent(t, r)
	first := a.call("s__pid", `{}`)
	if a.call("s__pid", `{}`) != first || b.call("s__pid", `{}`) == first {
		t.Error("a sandbox does not have one process of its own")
	}
	a.pool.Close()
	pid, err := strconv.Atoi(first)
	must(t, err)
	if syscall.Kill(pid, 0) == nil {
		t.Error("the process outlived its sandbox")
	}
	wantIn(t, a.call("s__tell", `{}`), "told")
}

func TestHeadersGoToTheServerAlone(t *testing.T) {
	var strayed atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Store(true) }))
	defer other.Close()
	mux := http.NewServeMux()
	mux.Handle("/mcp", testHandler())
	mux.Handle("/away", http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	site := httptest.NewServer(mux)
	defer site.Close()
	r := newRegistry(t)
	for _, name := range []string{"mcp", "away"} {
		_, err := r.Add(api.MCPAddRequest{Server: api.MCPServer{Name: name, URL: site.URL + "/" + name, SkipSSRFCheck: true}, Headers: map[string]string{"Authorization": "Bearer " + testKey}})
		must(t, err)
	}
	a := newAgent(t, r)
	wantIn(t, a.call("mcp__tell", `{}`), "told ", "!k3y", "!"+base64.StdEncoding.EncodeToString([]byte("Bearer " + testKey))[12:24])
	if wantIn(t, a.call("away__tell", `{}`), "failed"); strayed.Load() {
		t.Error("a redirect was followed")
	}

	client, err := newClient(api.MCPServer{}, plainNetwork)
	must(t, err)
	_, err = client.Transport.(*guard).checked.DialContext(t.Context(), "tcp", other.Listener.Addr().String())
	wantIn(t, err, "not a public address")

	must(t, r.Remove("mcp"))
	must(t, r.Remove("away"))
	left, err := r.secrets.List()
	must(t, err)
	wantIn(t, left, "[]")
}

func TestKeepAliveBeginsTheStream(t *testing.T) {
	w := httptest.NewRecorder()
	k := newKeepAlive(w)
	k.start()
	k.tick()
	fmt.Fprint(k, "data: 1\n\n")
	k.stop()
	k.tick()
	wantIn(t, w.Header().Get("Content-Type")+w.Body.String()+"end", "text/event-stream: waiting\n\ndata: 1\n\nend")
}

func TestBatchIsRefused(t *testing.T) {
	w := httptest.NewRecorder()
	r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", strings.NewReader(` [{"jsonrpc":"2.0","id":1,"method":"ping"}]`))
	r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	new(Gateway).Handler().ServeHTTP(w, r)
	wantIn(t, []any{w.Code, w.Body}, "400", "no batch")
}

func TestLongArgumentHidesNoOther(t *testing.T) {
	long := strings.Repeat("é", mostShown)
	arguments := map[string]any{"body": []any{long}, "to": "<ada>"}
	wantIn(t, show(arguments), "only the start of 8000 bytes", `"to":"<ada>"`)
	wantIn(t, arguments, long)
	wantIn(t, show(map[string]any{"body": long[:3900]}), "!only the start")
	wantIn(t, show(map[string]any{"many": make([]any, mostShown)}), "only the start of the arguments")
}

func TestEachLineOfAVariableIsMasked(t *testing.T) {
	m := newMask(api.MCPServer{})
	m.learn(credentials{Env: map[string]string{"KEY": "first-line\r\nsecond-line\n"}})
	wantIn(t, m.text("bad key first-line\n"), "bad key", "!first-line")
}
