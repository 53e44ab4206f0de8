package mcpgateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/version"
)

const (
	connectTimeout = time.Minute
	lookupTimeout  = 2 * time.Second
	// retryPause keeps a sandbox from having a broken server started in a loop.
	retryPause = 2 * time.Second
	maxMessage = 16 << 20
	maxTools   = 1000
)

// Pool holds one sandbox's connections, each made on first use. The zero value is ready.
type Pool struct {
	mu    sync.Mutex
	links map[string]*link
}

// link is a connection to one server. session, err and failedAt are set before ready is closed.
type link struct {
	server api.MCPServer
	mask   *mask
	// life ends the connection, its process and its calls.
	life         context.Context
	end          context.CancelFunc
	ready, ended chan struct{}
	session      *mcp.ClientSession
	err          error
	failedAt     time.Time

	mu    sync.Mutex
	tools []*mcp.Tool
}

func implementation() *mcp.Implementation {
	build, _ := version.Current()
	return &mcp.Implementation{Name: "sbx", Version: build}
}

// get waits for a connection, which goes on being made if ctx ends.
func (p *Pool) get(ctx context.Context, r *Registry, network Network, s api.MCPServer) (*link, error) {
	p.mu.Lock()
	if err := ctx.Err(); err != nil {
		p.mu.Unlock()
		return nil, err
	}
	l := p.links[s.Name]
	if l == nil || !l.server.AddedAt.Equal(s.AddedAt) || l.isSpent() {
		if l != nil {
			l.end()
		} else if p.links == nil {
			p.links = map[string]*link{}
		}
		l = &link{server: s, mask: newMask(s), ready: make(chan struct{}), ended: make(chan struct{})}
		l.life, l.end = context.WithCancel(context.Background())
		p.links[s.Name] = l
		go l.run(r, network)
	}
	p.mu.Unlock()
	select {
	case <-l.ready:
		return l, l.err
	case <-ctx.Done():
		return nil, fmt.Errorf("it is still starting: %w", ctx.Err())
	}
}

func (l *link) isSpent() bool {
	select {
	case <-l.ready:
		return l.life.Err() != nil && time.Since(l.failedAt) > retryPause
	default:
		return false
	}
}

// Close ends the connections to the named servers, or to all, and waits for their processes. The pool stays usable.
func (p *Pool) Close(names ...string) {
	var closing []*link
	p.mu.Lock()
	for name, l := range p.links {
		if len(names) == 0 || slices.Contains(names, name) {
			l.end()
			delete(p.links, name)
			closing = append(closing, l)
		}
	}
	p.mu.Unlock()
	for _, l := range closing {
		<-l.ended
	}
}

func (l *link) run(r *Registry, network Network) {
	defer close(l.ended)
	transport, finish, err := l.transport(r, network)
	if err == nil {
		slow := time.AfterFunc(connectTimeout, l.end)
		// No capability: a server gets to ask the sandbox for nothing.
		l.session, err = mcp.NewClient(implementation(), &mcp.ClientOptions{Capabilities: new(mcp.ClientCapabilities)}).Connect(l.life, transport, nil)
		slow.Stop()
	}
	if err != nil {
		if l.end(); finish != nil {
			if complaints := strings.TrimSpace(l.mask.text(finish())); complaints != "" {
				err = fmt.Errorf("%w; it wrote: %s", err, complaints)
			}
		}
		l.err, l.failedAt = l.mask.error(err), time.Now()
		close(l.ready)
		return
	}
	close(l.ready)
	go func() {
		_ = l.session.Wait()
		l.end()
	}()
	<-l.life.Done()
	go l.session.Close() // an HTTP server may be slow to take its leave
	finish()
}

func (l *link) transport(r *Registry, network Network) (transport mcp.Transport, finish func() string, err error) {
	if l.server.URL == "" {
		c, err := r.credentials(l.server)
		if err != nil {
			return nil, nil, err
		}
		l.mask.learn(c)
		return startProcess(l.life, l.server, c.Env)
	}
	plain, err := newClient(l.server, network)
	if err != nil {
		return nil, nil, err
	}
	signed := &http.Client{Transport: signer{r, l.server, plain, l.mask}, CheckRedirect: stayAtOrigin}
	return &mcp.StreamableClientTransport{Endpoint: l.server.URL, HTTPClient: signed, DisableStandaloneSSE: true}, func() string {
		plain.CloseIdleConnections()
		return ""
	}, nil
}

// list asks for the tools anew. A failure ends the connection, so that the next use makes another.
func (l *link) list(ctx context.Context) (tools []*mcp.Tool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.life, cancel)()
	for tool, err := range l.session.Tools(ctx, nil) {
		masked := new(mcp.Tool)
		if err == nil && len(tools) == maxTools {
			err = fmt.Errorf("it has more than %d tools", maxTools)
		} else if err == nil {
			err = l.mask.copy(masked, tool)
		}
		if err != nil {
			if ctx.Err() == nil {
				l.end()
			}
			return nil, l.mask.error(err)
		}
		tools = append(tools, masked)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tools = tools
	return tools, nil
}

var errNoTool = errors.New("no such tool")

// checkTool keeps a spelling that only a lenient server accepts from slipping past the patterns.
func (l *link) checkTool(ctx context.Context, name string) error {
	isIt := func(tool *mcp.Tool) bool { return tool.Name == name }
	l.mu.Lock()
	known := slices.ContainsFunc(l.tools, isIt)
	l.mu.Unlock()
	if known {
		return nil
	}
	tools, err := l.list(ctx)
	if err == nil && !slices.ContainsFunc(tools, isIt) {
		return errNoTool
	}
	return err
}

// Probe connects to a server once, for its owner, and lists its tools.
func (r *Registry) Probe(ctx context.Context, s api.MCPServer, network Network) ([]api.MCPTool, error) {
	var pool Pool
	defer pool.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*connectTimeout)
	defer cancel()
	var tools []*mcp.Tool
	l, err := pool.get(ctx, r, network, s)
	if err == nil {
		tools, err = l.list(ctx)
	}
	if err != nil && hint.Of(err) == "" {
		err = hint.With(err, "check its URL or command with: sbx mcp inspect %s", s.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("MCP server %s: %w", s.Name, err)
	}
	described := []api.MCPTool{}
	for _, tool := range tools {
		described = append(described, api.MCPTool{Name: tool.Name, Policy: policyOf(s, tool.Name)})
	}
	return described, nil
}
