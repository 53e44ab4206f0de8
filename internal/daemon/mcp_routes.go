package daemon

import (
	"net/http"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/mcpgateway"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/internal/timeline"
	"github.com/sbx/sbx/internal/upstream"
)

func (d *daemon) mcpRoutes() routeTable {
	const one = " /v1/mcp/servers/{server}"
	return routeTable{
		"GET /v1/mcp/servers":     answer(d.listMCPServers),
		"POST /v1/mcp/servers":    answerBody(d.addMCPServer),
		"DELETE" + one:            answer(d.removeMCPServer),
		"POST" + one + "/load":    answerBody(d.loadMCPServer),
		"POST" + one + "/login":   answerBody(d.beginMCPSignIn),
		"PUT" + one + "/login":    answerBody(d.finishMCPSignIn),
		"DELETE" + one + "/login": answer(withMCPServer(d, d.removeMCPLogin)),
		"GET" + one: answer(withMCPServer(d, func(r *http.Request, s api.MCPServer) (api.MCPServerDetail, error) {
			return d.describeMCPServer(r, s), nil
		})),
		"GET" + one + "/login": answer(withMCPServer(d, func(_ *http.Request, s api.MCPServer) (api.MCPLogin, error) { return d.mcp.Login(s) })),
		"GET" + one + "/tools": answer(withMCPServer(d, func(r *http.Request, s api.MCPServer) ([]api.MCPTool, error) {
			return d.mcp.Probe(r.Context(), s, d.callersNetwork(r))
		})),
	}
}

func withMCPServer[Out any](d *daemon, handle func(*http.Request, api.MCPServer) (Out, error)) func(*http.Request) (Out, error) {
	return func(r *http.Request) (none Out, err error) {
		s, err := d.mcp.Find(r.PathValue("server"))
		if err != nil {
			return none, err
		}
		return handle(r, s)
	}
}

func (d *daemon) callersNetwork(r *http.Request) mcpgateway.Network {
	return d.mcpNetwork(func() upstream.Variables { return callerVariables(r) })
}

func (d *daemon) listMCPServers(r *http.Request) ([]api.MCPServerDetail, error) {
	servers, err := d.mcp.List()
	described := []api.MCPServerDetail{}
	for _, s := range servers {
		described = append(described, d.describeMCPServer(r, s))
	}
	return described, err
}

func (d *daemon) describeMCPServer(r *http.Request, s api.MCPServer) api.MCPServerDetail {
	detail := api.MCPServerDetail{MCPServer: s, Sandboxes: []string{}}
	for _, e := range d.sandboxes.listed() {
		has, _ := d.mcpServersOf(e) // the caller has just read the same file
		if slices.ContainsFunc(has, func(other api.MCPServer) bool { return other.Name == s.Name && other.AddedAt.Equal(s.AddedAt) }) {
			detail.Sandboxes = append(detail.Sandboxes, e.name)
		}
	}
	slices.Sort(detail.Sandboxes)
	if keyOf(r.Context()) != "" {
		detail.URL, detail.Command = whereIs(s)
		detail.Args, detail.Dir, detail.OAuth = nil, "", api.MCPOAuth{}
	}
	return detail
}

// whereIs leaves out paths and queries, in which some servers take their key.
func whereIs(s api.MCPServer) (origin, program string) {
	if address, err := url.Parse(s.URL); err == nil && s.URL != "" {
		return address.Scheme + "://" + address.Host, ""
	}
	return "", filepath.Base(s.Command)
}

func (d *daemon) auditMCP(r *http.Request, e *entry, action, detail string) {
	d.audited(r.Context(), e, timeline.Record{Kind: timeline.MCP, Action: action, Subject: r.PathValue("server"), Detail: detail})
}

func (d *daemon) addMCPServer(r *http.Request, request api.MCPAddRequest) (api.MCPServerDetail, error) {
	s, err := d.mcp.Add(request)
	if err != nil {
		return api.MCPServerDetail{}, err
	}
	origin, program := whereIs(s)
	r.SetPathValue("server", s.Name)
	d.auditMCP(r, nil, "registered", origin+program)
	return d.describeMCPServer(r, s), nil
}

// disconnectMCP ends every sandbox's use of a server whose registration or login has changed.
func (d *daemon) disconnectMCP(name string) {
	for _, e := range d.sandboxes.all() {
		e.mcp.Close(name)
	}
}

func (d *daemon) removeMCPServer(r *http.Request) (struct{}, error) {
	defer d.disconnectMCP(r.PathValue("server"))
	err := d.mcp.Remove(r.PathValue("server"))
	if err == nil {
		d.auditMCP(r, nil, "removed", "")
	}
	return struct{}{}, err
}

func (d *daemon) loadMCPServer(r *http.Request, request api.MCPLoadRequest) (struct{}, error) {
	e, err := d.sandboxes.ready(r.Context(), request.Sandbox)
	if err != nil {
		return struct{}{}, err
	}
	name, record := r.PathValue("server"), e.snapshot()
	if !slices.ContainsFunc(record.MCP.Own, func(s api.MCPServer) bool { return s.Name == name }) {
		if s, err := d.mcp.Find(name); err != nil {
			return struct{}{}, err
		} else if record.Key != "" && !s.APIKeys && !request.Unload {
			return struct{}{}, errClosedToKeys(name)
		}
	}
	without := func(names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
	}
	action := "loaded"
	err = d.update(r.Context(), e, nil, func(record *store.Sandbox) {
		choice := &record.MCP
		if choice.Loaded, choice.Unloaded = without(choice.Loaded), without(choice.Unloaded); request.Unload {
			choice.Unloaded, action = append(choice.Unloaded, name), "unloaded"
		} else {
			choice.Loaded = append(choice.Loaded, name)
		}
	})
	if err != nil {
		return struct{}{}, err
	}
	if request.Unload {
		e.mcp.Close(name)
	}
	d.auditMCP(r, e, action, "")
	return struct{}{}, nil
}

func (d *daemon) beginMCPSignIn(r *http.Request, request api.MCPSignInRequest) (api.MCPSignIn, error) {
	s, err := d.mcp.Find(r.PathValue("server"))
	if err != nil {
		return api.MCPSignIn{}, err
	}
	return d.mcp.BeginSignIn(r.Context(), s, d.callersNetwork(r), request.Redirect)
}

func (d *daemon) finishMCPSignIn(r *http.Request, callback api.MCPCallback) (struct{}, error) {
	s, err := d.mcp.Find(r.PathValue("server"))
	if err == nil {
		err = d.mcp.FinishSignIn(r.Context(), s, d.callersNetwork(r), callback)
	}
	if err == nil {
		d.disconnectMCP(s.Name)
		d.auditMCP(r, nil, "signed-in", "")
	}
	return struct{}{}, err
}

func (d *daemon) removeMCPLogin(r *http.Request, s api.MCPServer) (struct{}, error) {
	err := d.mcp.SignOut(s)
	if err == nil && s.URL != "" {
		d.disconnectMCP(s.Name)
		d.auditMCP(r, nil, "signed-out", "")
	}
	return struct{}{}, err
}
