package daemon

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/mcpgateway"
	"github.com/sbx/sbx/internal/timeline"
	"github.com/sbx/sbx/internal/upstream"
)

// mcpGateway answers one sandbox.
func (d *daemon) mcpGateway(e *entry) http.Handler {
	gateway := mcpgateway.Gateway{
		Registry: d.mcp, Pool: &e.mcp, Log: d.log.With("sandbox", e.name), Builtins: d.mcpBuiltins(e),
		Network: d.mcpNetwork(func() upstream.Variables { return d.shells.of(e.id) }),
		Servers: func() ([]api.MCPServer, error) { return d.mcpServersOf(e) },
		Ask: func(ctx context.Context, server api.MCPServer, tool, arguments string) bool {
			title := fmt.Sprintf("Call %.128s of the MCP server %s", tool, server.Name)
			if server.Owner != "" {
				title += " (owner: " + server.Owner + ")"
			}
			return d.ask(asActor(ctx, "sandbox"), e, api.Approval{Kind: api.ApprovalMCP, Subject: fmt.Sprintf("%s %.128s", server.Name, tool), Title: title, Detail: arguments})
		},
		Record: func(ctx context.Context, action, subject, detail string) {
			d.audited(ctx, e, timeline.Record{Actor: "sandbox", Kind: timeline.MCP, Action: action, Subject: subject, Detail: detail})
		},
	}
	handler := gateway.Handler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// No network rule covers the gateway, so the stop button cuts it here.
		ctx, release := d.halts.watch(r.Context())
		defer release()
		if d.halts.check(e) != nil {
			http.Error(w, errHalted.Error(), http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r.WithContext(ctx))
	})
}

func (d *daemon) mcpNetwork(variables func() upstream.Variables) mcpgateway.Network {
	return func() (*http.Transport, map[string]netip.Addr, error) {
		current, err := d.settings.Current()
		if err != nil {
			return nil, nil, err
		}
		transport, err := upstream.NewTransport(current, variables(), d.secrets.Get)
		return transport, current.Hosts(), err
	}
}

// mcpServersOf gives none to a template's build, or to a kit's install commands.
func (d *daemon) mcpServersOf(e *entry) ([]api.MCPServer, error) {
	if !e.isReady() {
		return nil, nil
	}
	return d.mcpServersWhenReady(e)
}

func (d *daemon) mcpServersWhenReady(e *entry) ([]api.MCPServer, error) {
	registered, err := d.mcp.List()
	if err != nil || e.hidden {
		return nil, err
	}
	record := e.snapshot()
	return mcpgateway.Chosen(registered, record.MCP, record.Key != ""), nil
}

func (d *daemon) mcpNames(e *entry) (names []string) {
	servers, _ := d.mcpServersOf(e) // it then has none
	for _, s := range servers {
		names = append(names, s.Name)
	}
	return names
}

// limitMCP keeps a key out of a sandbox from which it could call the owner's servers.
func (d *daemon) limitMCP(e *entry) error {
	servers, err := d.mcpServersWhenReady(e)
	if at := slices.IndexFunc(servers, func(s api.MCPServer) bool { return !s.APIKeys }); at >= 0 {
		return errClosedToKeys(servers[at].Name)
	}
	return err
}

func errClosedToKeys(server string) error {
	return refuse(api.CodeForbidden, "the owner can register it with `sbx mcp add --api-keys`, or take it from a sandbox with `sbx mcp unload`",
		"an API key or a session cannot have the MCP server %s", server)
}

// checkMCP vets the servers that a new sandbox asks for.
func (d *daemon) checkMCP(c checkedRequest) error {
	if c.Fork != "" { // they are the source's, and may have been removed since
		return nil
	}
	if len(c.MCP.Own) > 0 && c.key != "" {
		return ownersAlone("register an MCP server")
	}
	if max(len(c.MCP.Own), len(c.MCP.Loaded), len(c.MCP.Unloaded)) > mcpgateway.MaxServers {
		return refuse(api.CodeInvalid, "use fewer", "a sandbox may name %d MCP servers", mcpgateway.MaxServers)
	}
	for _, own := range c.MCP.Own {
		if !own.AddedAt.IsZero() {
			return refuse(api.CodeInvalid, "leave out added_at", "a sandbox's own MCP server is not a registered one")
		}
		if registered, err := d.mcp.Find(own.Name); err == nil && own.URL != "" && registered.URL == own.URL {
			continue
		}
		if err := mcpgateway.Check(own); err != nil {
			return invalid(err)
		}
	}
	for _, name := range c.MCP.Loaded {
		if server, err := d.mcp.Find(name); err != nil {
			return err
		} else if c.key != "" && !server.APIKeys {
			return errClosedToKeys(name)
		}
	}
	return nil
}

func (d *daemon) mcpBuiltins(e *entry) []mcpgateway.Builtin {
	keep := func(ctx context.Context, how resultKeeper, name string, body io.Reader, size int64) (string, error) {
		r := &http.Request{URL: &url.URL{RawQuery: "name=" + url.QueryEscape(name)}, Body: io.NopCloser(body), ContentLength: size}
		return d.keepResult(r.WithContext(ctx), e, how)
	}
	return []mcpgateway.Builtin{{
		Name: "publish_artifact", Description: "Hand a file to the user. It outlives the sandbox, and replaces an earlier one of its name.",
		Schema: `{"type":"object","required":["path"],"properties":{"path":{"type":"string","description":"A plain file, absolute or relative to the workspace"},` +
			`"name":{"type":"string","description":"By default, the file's base name"}}}`,
		Run: func(ctx context.Context, arguments map[string]string) (string, error) {
			return d.withFile(ctx, e, arguments["path"], func(file io.Reader, size int64) (string, error) {
				return keep(ctx, d.publish, cmp.Or(arguments["name"], path.Base(arguments["path"])), file, size)
			})
		},
	}, {
		Name: "checkpoint", Description: "Save this sandbox's files as a snapshot that the user can restore. It replaces an earlier one of its name.",
		Schema: `{"type":"object","required":["name"],"properties":{"name":{"type":"string","description":"Letters, digits, hyphens and underscores"}}}`,
		Run: func(ctx context.Context, arguments map[string]string) (string, error) {
			return keep(ctx, d.checkpoint, arguments["name"], http.NoBody, 0)
		},
	}}
}

// withFile reads a file of the sandbox's through its guest. Its errors are fit for the sandbox.
func (d *daemon) withFile(ctx context.Context, e *entry, name string, use func(io.Reader, int64) (string, error)) (done string, err error) {
	if name == "" || !e.isReady() {
		return "", errors.New("give the path of a file, once the sandbox is set up")
	}
	if !path.IsAbs(name) {
		name = path.Join(e.snapshot().Config.Workspace(), name)
	}
	reached := false
	unread := e.box.CopyOut(ctx, name, true, func(archive io.Reader) error {
		files := tar.NewReader(archive)
		header, unread := files.Next()
		if unread != nil {
			return unread
		}
		if reached = true; header.Typeflag != tar.TypeReg {
			err = errors.New("that is not a plain file; pack a folder first")
		} else if done, err = use(files, header.Size); err == nil {
			_, _ = files.Next() // to the end, so that the guest finishes
		}
		return err
	})
	switch {
	case reached:
		return done, err
	case errors.Is(unread, fs.ErrNotExist):
		return "", errors.New("there is no such file")
	}
	d.log.Warn("cannot read a file to publish", "sandbox", e.name, "error", unread)
	return "", errors.New("the file cannot be read; try sbx-publish FILE")
}
