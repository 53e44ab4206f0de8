package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/browser"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
)

const mcpSignInPatience = 5 * time.Minute

func newMCPAuthCommand(a *app) *cobra.Command {
	cmd := mcpLoginCommand(a, "auth", "Sign in to a server with OAuth", "sbx mcp auth notion", a.signInToMCP)
	cmd.AddCommand(
		mcpLoginCommand(a, "status", "Show whether a server is signed in to", "sbx mcp auth status --all", func(context.Context, api.MCPServer) error { return nil }),
		mcpLoginCommand(a, "rm", "Delete a server's tokens", "sbx mcp auth rm notion", func(ctx context.Context, s api.MCPServer) error {
			return a.daemon().RemoveMCPLogin(ctx, s.Name)
		}))
	return cmd
}

// mcpLoginCommand acts on one server or all HTTP ones, and prints how their logins then stand.
func mcpLoginCommand(a *app, name, short, example string, act func(context.Context, api.MCPServer) error) *cobra.Command {
	var all bool
	var format output.Format
	cmd := &cobra.Command{
		Use: name + " [NAME]", Short: short, Example: "  " + example,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 || all == (len(args) == 1) {
				return usageError(cmd, errors.New("give either a server's name or --all"))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			ctx, servers := cmd.Context(), make([]api.MCPServerDetail, 1)
			if all {
				servers, err = a.daemon().MCPServers(ctx)
			} else {
				servers[0], err = a.daemon().MCPServer(ctx, args[0])
			}
			if err != nil {
				return err
			}
			logins := []api.MCPLogin{}
			for _, s := range servers {
				if all && s.URL == "" {
					continue
				}
				if err := act(ctx, s.MCPServer); err != nil {
					return err
				}
				login, err := a.daemon().MCPLogin(ctx, s.Name)
				if err != nil {
					return err
				}
				logins = append(logins, login)
			}
			if format.Structured() {
				return format.Encode(a.stdout, logins)
			} else if len(logins) == 0 {
				return a.result("No MCP server has a URL.")
			}
			return results(a, logins, describeMCPLogin)
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "take every server that has a URL")
	if name == "rm" {
		acceptForce(cmd)
	}
	formatFlags(cmd, &format)
	return cmd
}

func describeMCPLogin(login api.MCPLogin) string {
	switch {
	case !login.SignedIn:
		return login.Name + ": not signed in"
	case login.Renewable || login.ExpiresAt.IsZero():
		return login.Name + ": signed in"
	}
	return login.Name + ": signed in until " + login.ExpiresAt.Local().Format(time.DateTime)
}

// signInToMCP handles only the code. The daemon keeps the verifier, and gets the tokens.
func (a *app) signInToMCP(ctx context.Context, s api.MCPServer) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", s.OAuth.CallbackPort))
	if err != nil {
		return hint.With(fmt.Errorf("wait for the browser: %w", err), "free the port, or register the server with another --callback-port")
	}
	defer listener.Close()
	begun, err := a.daemon().BeginMCPSignIn(ctx, s.Name, "http://"+listener.Addr().String()+"/callback")
	if err != nil {
		return err
	} else if begun.Page == "" {
		a.note("the MCP server %s asks for no sign-in", s.Name)
		return nil
	}
	answers := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("state") != begun.State {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintln(w, "sbx has the answer. Close this page, and go back to the terminal.")
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	go func() { _ = server.Serve(listener) }() // Close ends it
	defer server.Close()
	a.note("sign in to %s at: %s", s.Name, begun.Page)
	if a.canAsk() {
		_ = browser.Open(begun.Page) // the address is on the screen
	}
	select {
	case answer := <-answers:
		if answer.Get("code") == "" {
			return hint.With(fmt.Errorf("the sign-in was refused: %.100q", answer.Get("error")), "try again with: sbx mcp auth %s", s.Name)
		}
		return a.daemon().FinishMCPSignIn(ctx, s.Name, api.MCPCallback{State: begun.State, Code: answer.Get("code"), Issuer: answer.Get("iss")})
	case <-time.After(mcpSignInPatience):
		return hint.With(errors.New("the browser did not come back in time"), "try again with: sbx mcp auth %s", s.Name)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
