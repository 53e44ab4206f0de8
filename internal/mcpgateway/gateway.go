package mcpgateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbx/sbx/internal/api"
)

const (
	// listPatience is shorter than agents wait, so that one slow server does not cost them the others.
	listPatience = 8 * time.Second
	maxRequest   = 4 << 20
	maxRequests  = 16
)

// Builtin is a tool of the gateway's own. The sandbox is told its error.
type Builtin struct {
	Name, Description string
	// Schema is the JSON Schema of its arguments, which are all strings.
	Schema string
	Run    func(ctx context.Context, arguments map[string]string) (string, error)
}

// Gateway answers one sandbox. It keeps no MCP session, so agents outlive a restart of the daemon.
type Gateway struct {
	Registry *Registry
	Pool     *Pool
	Network  Network
	Log      *slog.Logger
	Builtins []Builtin
	// Servers returns those that the sandbox has now.
	Servers func() ([]api.MCPServer, error)
	// Ask waits for the user's leave.
	Ask func(ctx context.Context, server api.MCPServer, tool, arguments string) bool
	// Record gets each call's outcome, and no argument's value.
	Record func(ctx context.Context, action, subject, detail string)
}

// Handler serves MCP's streamable HTTP.
func (g *Gateway) Handler() http.Handler {
	slots := make(chan struct{}, maxRequests)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-r.Context().Done():
			return
		}
		if err := readMessage(w, r); err != nil {
			http.Error(w, "sbx: "+err.Error(), http.StatusBadRequest)
			return
		}
		alive := newKeepAlive(w)
		defer alive.stop()
		server := mcp.NewServer(implementation(), &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: new(mcp.ToolCapabilities)}})
		server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			// The request's context ends when the agent leaves, and the SDK's does not.
			return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
				switch request := request.(type) {
				case *mcp.ListToolsRequest:
					return &mcp.ListToolsResult{Tools: g.list(r.Context()), Cacheable: mcp.Cacheable{CacheScope: "private"}}, nil
				case *mcp.CallToolRequest:
					alive.start()
					// The SDK finishes the result for the client's version of the protocol.
					server.AddTool(&mcp.Tool{Name: request.Params.Name, InputSchema: json.RawMessage(`{"type":"object"}`)},
						func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
							return g.call(r.Context(), request.Params), nil
						})
				}
				return next(ctx, method, request)
			}
		})
		mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
			Stateless: true, MaxRequestBodyBytes: maxRequest, DisableLocalhostProtection: true, // identity is the channel
		}).ServeHTTP(alive, r)
	})
}

// readMessage refuses a batch, whose calls the SDK would all run at once, in one slot.
func readMessage(w http.ResponseWriter, r *http.Request) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	if err == nil && bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		return errors.New("send one message in each request, and no batch")
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return err
}

// list leaves out a server that fails.
func (g *Gateway) list(ctx context.Context) (tools []*mcp.Tool) {
	for _, own := range g.Builtins {
		tools = append(tools, &mcp.Tool{Name: own.Name, Description: own.Description, InputSchema: json.RawMessage(own.Schema)})
	}
	servers, err := g.Servers()
	if err != nil {
		g.Log.Warn("cannot list the MCP servers", "error", err)
	}
	ctx, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	found := make([][]*mcp.Tool, len(servers))
	var asking sync.WaitGroup
	for i, s := range servers {
		asking.Go(func() {
			var offered []*mcp.Tool
			l, err := g.Pool.get(ctx, g.Registry, g.Network, s)
			if err == nil {
				if offered, err = l.list(ctx); err != nil { // the server may have restarted since
					if l, err = g.Pool.get(ctx, g.Registry, g.Network, s); err == nil {
						offered, err = l.list(ctx)
					}
				}
			}
			if err != nil {
				g.Log.Warn("an MCP server is left out", "server", s.Name, "error", err)
			}
			for _, tool := range offered {
				// One malformed schema would make an agent reject the whole list.
				if schema, _ := tool.InputSchema.(map[string]any); schema["type"] == "object" && policyOf(s, tool.Name) != deny {
					renamed := *tool
					renamed.Name = s.Name + separator + tool.Name
					found[i] = append(found[i], &renamed)
				}
			}
		})
	}
	asking.Wait()
	return append(tools, slices.Concat(found...)...)
}
