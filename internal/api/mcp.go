package api

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// MCPServer is a server that the gateway reaches from the host. It has a URL or a Command, and no secret.
type MCPServer struct {
	Name    string   `json:"name"`
	URL     string   `json:"url,omitempty"`
	Command string   `json:"command,omitempty"`
	Args    []string `json:"args,omitempty"`
	Dir     string   `json:"dir,omitempty"`
	// Owner says who answers for it. It grants nothing.
	Owner string `json:"owner,omitempty"`
	// AllowTools and AskTools are patterns. With no AllowTools, all are allowed.
	AllowTools []string `json:"allow_tools,omitempty"`
	AskTools   []string `json:"ask_tools,omitempty"`
	// APIKeys opens it to the sandboxes of API keys and sessions.
	APIKeys       bool     `json:"api_keys,omitempty"`
	DisableHTTP2  bool     `json:"disable_http2,omitempty"`
	SkipSSRFCheck bool     `json:"skip_ssrf_check,omitempty"`
	OAuth         MCPOAuth `json:"oauth,omitzero"`
	// Headers and Env name the values that the secret store has for it.
	Headers []string  `json:"headers,omitempty"`
	Env     []string  `json:"env,omitempty"`
	AddedAt time.Time `json:"added_at,omitzero"`
}

// MCPOAuth overrides what a sign-in would discover.
type MCPOAuth struct {
	Scopes              []string `json:"scopes,omitempty"`
	NoScope             bool     `json:"no_scope,omitempty"`
	ClientID            string   `json:"client_id,omitempty"`
	AuthorizationServer string   `json:"authorization_server,omitempty"`
	Resource            string   `json:"resource,omitempty"`
	CallbackPort        uint16   `json:"callback_port,omitempty"`
}

// MCPServerDetail is a registered server, with the names of the sandboxes that have it.
type MCPServerDetail struct {
	MCPServer
	Sandboxes []string `json:"sandboxes"`
}

// MCPAddRequest registers a server.
type MCPAddRequest struct {
	Server  MCPServer         `json:"server"`
	Headers map[string]string `json:"headers,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

// MCPChoice says which servers a sandbox has. The zero value is all that are registered.
type MCPChoice struct {
	// Static limits the registered ones to Loaded.
	Static   bool     `json:"static,omitempty"`
	Loaded   []string `json:"loaded,omitempty"`
	Unloaded []string `json:"unloaded,omitempty"`
	// Own are this sandbox's alone. An API key cannot give any.
	Own []MCPServer `json:"own,omitempty"`
}

// MCPLoadRequest gives a sandbox a server, or takes it away.
type MCPLoadRequest struct {
	Sandbox string `json:"sandbox"`
	Unload  bool   `json:"unload,omitempty"`
}

// MCPTool is one of a server's tools. Policy is allow, ask or deny.
type MCPTool struct {
	Name   string `json:"name"`
	Policy string `json:"policy"`
}

// MCPLogin describes a server's OAuth tokens.
type MCPLogin struct {
	Name      string    `json:"name"`
	SignedIn  bool      `json:"signed_in"`
	Renewable bool      `json:"renewable"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// MCPSignInRequest begins a sign-in, whose browser comes back to Redirect.
type MCPSignInRequest struct {
	Redirect string `json:"redirect"`
}

// MCPSignIn is the page to open. It is empty if the server asks for no sign-in.
type MCPSignIn struct {
	Page  string `json:"page"`
	State string `json:"state"`
}

// MCPCallback is what the browser brought back.
type MCPCallback struct {
	State  string `json:"state"`
	Code   string `json:"code"`
	Issuer string `json:"issuer"`
}

const mcpServersPath = "/v1/mcp/servers"

func mcpPath(server, rest string) string { return mcpServersPath + "/" + url.PathEscape(server) + rest }

// MCPServers lists the registered servers by name.
func (c *Client) MCPServers(ctx context.Context) ([]MCPServerDetail, error) {
	return call[[]MCPServerDetail](ctx, c, http.MethodGet, mcpServersPath, nil)
}

// MCPServer describes one.
func (c *Client) MCPServer(ctx context.Context, server string) (MCPServerDetail, error) {
	return call[MCPServerDetail](ctx, c, http.MethodGet, mcpPath(server, ""), nil)
}

// AddMCPServer registers one, and neither starts nor contacts it.
func (c *Client) AddMCPServer(ctx context.Context, request MCPAddRequest) (MCPServerDetail, error) {
	return call[MCPServerDetail](ctx, c, http.MethodPost, mcpServersPath, request)
}

// RemoveMCPServer deletes one with its secrets.
func (c *Client) RemoveMCPServer(ctx context.Context, server string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, mcpPath(server, ""), nil)
	return err
}

// LoadMCPServer changes what a sandbox has.
func (c *Client) LoadMCPServer(ctx context.Context, server string, request MCPLoadRequest) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, mcpPath(server, "/load"), request)
	return err
}

// MCPTools asks a server for its tools.
func (c *Client) MCPTools(ctx context.Context, server string) ([]MCPTool, error) {
	return call[[]MCPTool](ctx, c, http.MethodGet, mcpPath(server, "/tools"), nil)
}

// MCPLogin describes a server's sign-in.
func (c *Client) MCPLogin(ctx context.Context, server string) (MCPLogin, error) {
	return call[MCPLogin](ctx, c, http.MethodGet, mcpPath(server, "/login"), nil)
}

// BeginMCPSignIn replaces any sign-in to the server that is under way.
func (c *Client) BeginMCPSignIn(ctx context.Context, server, redirect string) (MCPSignIn, error) {
	return call[MCPSignIn](ctx, c, http.MethodPost, mcpPath(server, "/login"), MCPSignInRequest{redirect})
}

// FinishMCPSignIn has the daemon fetch and store the tokens.
func (c *Client) FinishMCPSignIn(ctx context.Context, server string, callback MCPCallback) error {
	_, err := call[struct{}](ctx, c, http.MethodPut, mcpPath(server, "/login"), callback)
	return err
}

// RemoveMCPLogin deletes a server's tokens, if it has any.
func (c *Client) RemoveMCPLogin(ctx context.Context, server string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, mcpPath(server, "/login"), nil)
	return err
}
