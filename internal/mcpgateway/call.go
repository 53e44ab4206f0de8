package mcpgateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	callTimeout = 30 * time.Minute
	// mostShown bounds the arguments in a question.
	mostShown = 4000
)

// The outcomes of a call.
const (
	called = "called"
	failed = "failed"
	denied = "denied"
)

// refusal is a call that was never made.
type refusal string

func (r refusal) Error() string { return string(r) }

func textResult(text string, isError bool) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}, IsError: isError}
}

// call makes and records a call. Every failure is a result, which the model gets to read.
func (g *Gateway) call(ctx context.Context, params *mcp.CallToolParamsRaw) *mcp.CallToolResult {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var arguments map[string]any
	var result *mcp.CallToolResult
	var err error
	server, tool, isServers := strings.Cut(params.Name, separator)
	switch {
	case len(params.Arguments) > 0 && decode(params.Arguments, &arguments) != nil:
		err = refusal("the arguments are not a JSON object")
	case isServers:
		result, err = g.forward(ctx, server, tool, arguments)
	default:
		result, err = g.runBuiltin(ctx, params)
	}
	if err != nil {
		result = textResult("sbx: "+err.Error(), true)
	}
	if !isServers {
		server, tool = "sbx", params.Name
	}
	action, detail := called, fmt.Sprintf("%d bytes of arguments %.200s", len(params.Arguments), fmt.Sprint(slices.Sorted(maps.Keys(arguments))))
	if why, isRefused := errors.AsType[refusal](err); isRefused {
		action, detail = denied, detail+": "+string(why)
	} else if result.IsError {
		action = failed
	}
	g.Record(context.WithoutCancel(ctx), action, fmt.Sprintf("%.64s %.128s", server, tool), detail)
	return result
}

func (g *Gateway) runBuiltin(ctx context.Context, params *mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) {
	at := slices.IndexFunc(g.Builtins, func(own Builtin) bool { return own.Name == params.Name })
	if at < 0 {
		return nil, refusal("there is no such tool")
	}
	var arguments map[string]string
	if json.Unmarshal(params.Arguments, &arguments) != nil {
		return nil, refusal("this tool takes an object of strings")
	}
	text, err := g.Builtins[at].Run(ctx, arguments)
	return textResult(text, false), err
}

func (g *Gateway) connect(ctx context.Context, name, tool string) (*link, error) {
	servers, err := g.Servers()
	if err != nil {
		return nil, g.unreachable(name, err)
	}
	at := indexOf(servers, name)
	if at < 0 {
		return nil, refusal("this sandbox has no such server; the user can give it one with: sbx mcp load")
	} else if policyOf(servers[at], tool) == deny {
		return nil, refusal("the tool is not among those allowed for its server")
	}
	l, err := g.Pool.get(ctx, g.Registry, g.Network, servers[at])
	if err == nil {
		err = l.checkTool(ctx, tool)
	}
	if errors.Is(err, errNoTool) {
		return nil, refusal("the server has no such tool")
	} else if err != nil {
		return nil, g.unreachable(name, err)
	}
	return l, nil
}

// unreachable keeps the cause, which may describe the host, from the sandbox.
func (g *Gateway) unreachable(server string, cause error) error {
	g.Log.Warn("an MCP server failed", "server", fmt.Sprintf("%.64s", server), "error", cause)
	return fmt.Errorf("the server %.64s failed or needs a sign-in; the user finds the cause with: sbx daemon logs", server)
}

func (g *Gateway) forward(ctx context.Context, name, tool string, arguments map[string]any) (*mcp.CallToolResult, error) {
	l, err := g.connect(ctx, name, tool)
	if err != nil {
		return nil, err
	}
	if arguments == nil {
		arguments = map[string]any{}
	}
	if asked := l.server; policyOf(asked, tool) == ask {
		if !g.Ask(ctx, asked, tool, show(arguments)) {
			return nil, refusal("the user did not approve the call")
		}
		// The server may have been taken away during the wait.
		if l, err = g.connect(ctx, name, tool); err != nil {
			return nil, err
		} else if !l.server.AddedAt.Equal(asked.AddedAt) {
			return nil, refusal("the server was replaced while the call waited")
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.life, cancel)()
	answer, err := l.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	// The SDK reports a failure of the transport as such an error too, but wraps it further.
	if theirs, isTheirs := errors.Unwrap(err).(*jsonrpc.Error); isTheirs { //nolint:errorlint // see above
		return textResult(l.mask.text(theirs.Message), true), nil
	}
	result := new(mcp.CallToolResult)
	if err == nil {
		err = l.mask.copy(result, &mcp.CallToolResult{Content: answer.Content, StructuredContent: answer.StructuredContent, IsError: answer.IsError})
	}
	if err != nil {
		return nil, g.unreachable(name, l.mask.error(err))
	}
	return result, nil
}

// show gives the arguments as they will be sent, and not as they came, with repeated keys or odd
// escapes. It shortens long strings first, so that a long body does not hide its recipient.
func show(arguments map[string]any) string {
	const shortest = 100
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	for longest := mostShown; longest >= shortest; longest = longest * 3 / 4 {
		text.Reset()
		_ = encoder.Encode(shorten(arguments, longest)) // they were decoded from JSON
		if text.Len() <= mostShown {
			return strings.TrimSpace(text.String())
		}
	}
	return "only the start of the arguments: " + strings.ToValidUTF8(text.String()[:mostShown], "")
}

func shorten(value any, longest int) any {
	switch value := value.(type) {
	case string:
		if len(value) > longest {
			return fmt.Sprintf("%s [only the start of %d bytes]", strings.ToValidUTF8(value[:longest], ""), len(value))
		}
	case []any:
		short := make([]any, len(value))
		for i, item := range value {
			short[i] = shorten(item, longest)
		}
		return short
	case map[string]any:
		short := make(map[string]any, len(value))
		for key, item := range value {
			short[key] = shorten(item, longest)
		}
		return short
	}
	return value
}
