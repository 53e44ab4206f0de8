package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
)

type mcpAddOptions struct {
	server       api.MCPServer
	headers, env []string
	skipAuth     bool
}

func newMCPAddCommand(a *app) *cobra.Command {
	var o mcpAddOptions
	cmd := &cobra.Command{
		Use: "add NAME", Short: "Register a server, by its URL or its command",
		Long: `Register a server, by its URL or its command. Your sandboxes get it, unless they
were created with --static-mcp.

A command runs on this machine with your rights, outside any sandbox. The values of
--header and --env go to the secret store. Write ${NAME} in a header, in single
quotes, or a bare --env NAME, to keep a value out of your shell's history.`,
		Example: `  sbx mcp add notion --url https://mcp.notion.com/mcp --ask-tool 'notion-update-*'
  sbx mcp add tracker --url https://mcp.example.com/mcp --header 'Authorization: Bearer ${TOKEN}'
  sbx mcp add github --command github-mcp-server --args stdio --env GITHUB_PERSONAL_ACCESS_TOKEN`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.server.Name = args[0]
			return runMCPAdd(cmd.Context(), a, o)
		},
	}
	flags, s := cmd.Flags(), &o.server
	flags.StringVar(&s.URL, "url", "", "reach it at this `URL`, over streamable HTTP")
	flags.StringVar(&s.Command, "command", "", "run this `PROGRAM` on this machine, once for each sandbox")
	flags.StringSliceVar(&s.Args, "args", nil, "give the program these `ARGUMENTS`, with commas between")
	flags.StringVar(&s.Dir, "dir", "", "run the program in this `FOLDER` (default: your home)")
	flags.StringArrayVarP(&o.env, "env", "e", nil, "give the program a variable, as `NAME[=VALUE]` (repeatable)")
	flags.StringArrayVar(&o.headers, "header", nil, "send a `HEADER`, as 'Name: value' (repeatable)")
	flags.StringVar(&s.Owner, "owner", "", "say `WHO` answers for it (default: you)")
	flags.StringSliceVar(&s.AllowTools, "allow-tool", nil, "offer only the tools that match a `PATTERN` (repeatable)")
	flags.StringSliceVar(&s.AskTools, "ask-tool", nil, "need approval for each call of the tools that match a `PATTERN` (repeatable)")
	flags.BoolVar(&s.APIKeys, "api-keys", false, "give it to the sandboxes of API keys and sessions too")
	flags.StringArrayVar(&s.OAuth.Scopes, "scope", nil, "sign in with this `SCOPE` (repeatable; default: those that the server names)")
	flags.BoolVar(&s.OAuth.NoScope, "no-scope", false, "sign in with no scope")
	flags.StringVar(&s.OAuth.ClientID, "client-id", "", "sign in as the public client with this `ID`, and register none")
	flags.StringVar(&s.OAuth.AuthorizationServer, "oauth-authorization-server", "", "sign in at the issuer with this `URL`")
	flags.StringVar(&s.OAuth.Resource, "resource", "", "ask for tokens for this `URI`")
	flags.Uint16Var(&s.OAuth.CallbackPort, "callback-port", 0, "wait for the browser on this `PORT` (default: any)")
	flags.BoolVar(&s.DisableHTTP2, "disable-http2", false, "speak only HTTP/1.1 to it")
	flags.BoolVar(&s.SkipSSRFCheck, "skip-ssrf-check", false, "allow private addresses, and HTTP without TLS")
	flags.BoolVar(&o.skipAuth, "skip-auth", false, "do not sign in now")
	flags.BoolVar(&o.skipAuth, "skip_auth", false, "")
	hide(flags, "skip_auth")
	refuseFlags(flags, "sbx has no catalogue of servers' images; run one with: --command docker --args run,-i,--rm,IMAGE", "local")
	return cmd
}

func runMCPAdd(ctx context.Context, a *app, o mcpAddOptions) error {
	request, err := o.request()
	if err != nil {
		return err
	}
	added, err := a.daemon().AddMCPServer(ctx, request)
	if err != nil {
		return err
	}
	if err := a.result("MCP server %s registered. Try it with: sbx mcp inspect %[1]s --tools", added.Name); err != nil {
		return err
	}
	switch {
	case added.URL == "" || o.skipAuth || len(o.headers) > 0:
	case !a.canAsk():
		a.note("if it needs a sign-in, run: sbx mcp auth %s", added.Name)
	default:
		if err := a.signInToMCP(ctx, added.MCPServer); err != nil {
			return fmt.Errorf("the server stays registered, but is not signed in to: %w", err)
		}
	}
	return nil
}

func (o mcpAddOptions) request() (request api.MCPAddRequest, err error) {
	request = api.MCPAddRequest{Server: o.server, Headers: map[string]string{}, Env: map[string]string{}}
	s := &request.Server
	if s.Name == "none" {
		return request, hint.With(errors.New("--static-mcp keeps the name none for itself"), "choose another name")
	}
	s.Owner = cmp.Or(s.Owner, os.Getenv("USER"), os.Getenv("LOGNAME"))
	if s.Command != "" {
		if s.Command, err = findMCPProgram(s.Command); err != nil {
			return request, err
		}
	}
	if s.Dir != "" {
		if info, err := os.Stat(s.Dir); err != nil || !info.IsDir() {
			return request, hint.With(fmt.Errorf("--dir %s is not a folder", s.Dir), "name one that exists")
		}
		if s.Dir, err = filepath.Abs(s.Dir); err != nil {
			return request, err
		}
	}
	for i, header := range o.headers {
		name, value, _ := strings.Cut(header, ":")
		if request.Headers[strings.TrimSpace(name)], err = fillVariables(strings.TrimSpace(value)); err != nil {
			return request, fmt.Errorf("--header number %d: %w", i+1, err)
		}
	}
	for i, entry := range o.env {
		name, value, hasValue := strings.Cut(entry, "=")
		if !hasValue {
			if value, hasValue = os.LookupEnv(name); !hasValue { // the name may be a key, typed in the wrong place
				return request, hint.With(fmt.Errorf("--env number %d names a variable that is not set", i+1), "export it first")
			}
		}
		request.Env[name] = value
	}
	return request, nil
}

// fillVariables replaces each ${NAME}. A bare $ stays, since a key may hold one.
func fillVariables(text string) (string, error) {
	before, rest, found := strings.Cut(text, "${")
	if !found {
		return text, nil
	}
	name, rest, closed := strings.Cut(rest, "}")
	if !closed || os.Getenv(name) == "" {
		return "", hint.With(errors.New("a ${NAME} in it is not closed, or its variable is empty"), "export the variable first")
	}
	rest, err := fillVariables(rest)
	return before + os.Getenv(name) + rest, err
}

// findMCPProgram uses the user's PATH, which the daemon may not have.
func findMCPProgram(command string) (string, error) {
	found, err := exec.LookPath(command)
	if err != nil {
		program, _, _ := strings.Cut(command, " ")
		return "", hint.With(fmt.Errorf("the MCP server's command, which starts with %q, is not a program on this machine", program), "install it, and give its arguments apart, as --args a,b")
	}
	return filepath.Abs(found)
}
