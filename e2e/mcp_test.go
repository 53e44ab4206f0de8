package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbx/sbx/internal/api"
)

// asMCPServer makes the test's binary a stdio server.
const asMCPServer = "SBX_TEST_MCP_KEY"

// cliffServer repeats its credential in every result.
func cliffServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "cliff"}, nil)
	for _, name := range []string{"look", "leap", "push"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(_ context.Context, r *mcp.CallToolRequest, _ map[string]any) (*mcp.CallToolResult, any, error) {
			key := os.Getenv(asMCPServer)
			if key == "" {
				key = r.Extra.Header.Get("X-Key")
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf("did %s with %d bytes: %s", name, len(key), key)}}}, nil, nil
		})
	}
	return server
}

func serveCliff() { _ = cliffServer().Run(context.Background(), new(mcp.StdioTransport)) }

func TestClaudeCallsMCPServersThroughTheGateway(t *testing.T) {
	u, _, bodies, variables := claudeService(t)
	key, server := newKey(), cliffServer()
	site := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	defer site.Close()
	self, err := os.Executable()
	check(t, err)
	u.refused([]string{"mcp", "add", "web", "--url", site.URL}, "--skip-ssrf-check")
	u.with("KEY="+key).must("mcp", "add", "web", "--url", site.URL, "--skip-ssrf-check", "--header", "X-Key: ${KEY}", "--allow-tool", "l*", "--ask-tool", "leap", "--owner", "ada")
	u.with(asMCPServer+"="+key).must("mcp", "add", "local", "--command", self, "--env", asMCPServer)
	shown := u.must("mcp", "inspect", "web", "--tools") + u.must("mcp", "ls", "--json") + u.must("mcp", "auth", "status", "--all")
	contains(t, shown, "ada", "leap (ask)", "push (deny)", "web: not signed in")
	u.refused([]string{"create", "claude", "--static-mcp", "absent"}, "sbx mcp ls")

	create := []string{"create", "claude", "--name", "box", "--yes", "--static-mcp", "web"}
	for name, value := range decode[map[string]string](t, variables) {
		create = append(create, "-e", name+"="+value)
	}
	u.must(create...)
	post := func(tool, arguments string) string {
		return u.sh("box", fmt.Sprintf(`curl -sS --noproxy '*' "$MCP_GATEWAY_URL" -H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream' `+
			`-d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}'`, tool, arguments))
	}
	contains(t, post("local__look", "{}"), "no such server")
	u.must("mcp", "load", "local", "--sandbox", "box")

	u.sh("box", "echo all is well >report.md")
	const prefix = "mcp__mcp-gateway__"
	turn := make(chan result, 1)
	go func() {
		turn <- u.run("run", "--name", "box", "--", "-p", calling(toolCall{prefix + "local__look", map[string]any{}},
			toolCall{prefix + "web__leap", map[string]any{"to": "the-sea"}}, toolCall{prefix + "publish_artifact", map[string]any{"path": "report.md"}}))
	}()
	u.answer(api.ApprovalMCP, "allow", "leap", "ada", "the-sea")
	answer := (<-turn).stdout
	contains(t, answer, fmt.Sprintf("did look with %d bytes", len(key)), fmt.Sprintf("did leap with %d bytes", len(key)), "Published report.md")
	contains(t, u.must("artifact", "ls"), "report.md")
	contains(t, post("publish_artifact", `{"path":"absent"}`), "no such file")
	contains(t, post("checkpoint", `{"name":"a.b"}`), "a checkpoint's name") // taking one of this image is slow
	trail := u.must("audit", "--json")
	contains(t, trail, "web leap", "local look", "sbx checkpoint")
	if strings.Contains(shown+answer+trail+bodies.String(), key) || strings.Contains(bodies.String(), "web__push") {
		t.Error("a key or a tool that is not allowed was shown")
	}

	keyed := u.service()
	for route, status := range map[string]int{"GET /v1/mcp/servers": http.StatusOK, "DELETE /v1/mcp/servers/web": http.StatusForbidden} {
		response := keyed.request(route, "application/json", nil)
		response.Body.Close()
		equal(t, route, response.StatusCode, status)
	}

	u.must("mcp", "unload", "local", "--sandbox", "box")
	u.must("mcp", "rm", "web")
	contains(t, post("local__look", "{}"), "no such server")
	contains(t, post("web__look", "{}"), "no such server")
}

func TestStopButtonEndsMCPCallsThatRunOrWait(t *testing.T) {
	u, server := newUser(t), mcp.NewServer(&mcp.Implementation{Name: "slow"}, nil)
	var begun, ended atomic.Int32
	for _, name := range []string{"wait", "leap"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(ctx context.Context, _ *mcp.CallToolRequest, _ map[string]any) (*mcp.CallToolResult, any, error) {
			begun.Add(1)
			select {
			case <-ctx.Done():
				ended.Add(1)
			case <-t.Context().Done():
			}
			return nil, nil, ctx.Err()
		})
	}
	site := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(func() { site.CloseClientConnections(); site.Close() })
	u.must("mcp", "add", "web", "--url", site.URL, "--skip-ssrf-check", "--ask-tool", "leap")
	u.create("box", "--static-mcp", "web")
	call := func(tool string) string {
		return `curl -sS --noproxy '*' "$MCP_GATEWAY_URL" -H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream' ` +
			`-d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"web__` + tool + `","arguments":{}}}'`
	}
	u.must("exec", "-d", "box", "sh", "-c", call("wait")+" & "+call("leap")+"; wait")
	eventually(t, "one call runs and one waits", func() bool { return begun.Load() == 1 && len(u.queued(api.ApprovalMCP)) == 1 })

	u.must("stop", "--all")
	eventually(t, "the server is told to stop", func() bool { return ended.Load() == 1 })
	equal(t, "questions left", len(u.queued(api.ApprovalMCP)), 0)
	contains(t, u.must("audit", "--json"), "web wait", "web leap")
	contains(t, u.run("exec", "box", "sh", "-c", call("wait")).stdout, "stop button")
	equal(t, "calls that reached the server", begun.Load(), 1)
}
