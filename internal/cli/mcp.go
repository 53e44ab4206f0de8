package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
)

func newMCPCommand(a *app) *cobra.Command {
	return group("mcp", "Give agents the tools of MCP servers, whose credentials stay on this machine",
		"  sbx mcp add notion --url https://mcp.notion.com/mcp\n  sbx mcp ls",
		newMCPAddCommand(a), newMCPLsCommand(a), newMCPInspectCommand(a), newMCPRmCommand(a),
		newMCPLoadCommand(a, "load", "Give a sandbox a server"), newMCPLoadCommand(a, "unload", "Take a server from a sandbox, at once"), newMCPAuthCommand(a))
}

// mcpPlace leaves out a URL's query, where some servers take their key.
func mcpPlace(s api.MCPServer) (transport, place string) {
	if address, _, _ := strings.Cut(s.URL, "?"); address != "" {
		return "http", address
	}
	return "stdio", plaintext.ShellWords(append([]string{s.Command}, s.Args...)...)
}

func listOr(items []string, otherwise string) string {
	return cmp.Or(strings.Join(items, ", "), otherwise)
}

func newMCPLsCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the registered servers", Example: "  sbx mcp ls --json", Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			servers, err := a.daemon().MCPServers(cmd.Context())
			switch {
			case err != nil:
				return err
			case format.Structured():
				return format.Encode(a.stdout, output.List(servers))
			case len(servers) == 0:
				return a.result("No MCP servers found. Register one with `sbx mcp add`.")
			}
			var rows [][]string
			for _, s := range servers {
				transport, place := mcpPlace(s.MCPServer)
				rows = append(rows, []string{s.Name, transport, cmp.Or(s.Owner, "-"), listOr(s.AllowTools, "all"), listOr(s.AskTools, "-"), place})
			}
			return output.WriteTable(a.stdout, []string{"NAME", "TYPE", "OWNER", "TOOLS", "ASKS FOR", "SERVER"}, rows)
		},
	}
	formatFlags(cmd, &format)
	return cmd
}

func newMCPInspectCommand(a *app) *cobra.Command {
	var format output.Format
	var probe bool
	cmd := &cobra.Command{
		Use: "inspect NAME", Short: "Describe a server", Example: "  sbx mcp inspect notion --tools", Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var s struct {
				api.MCPServerDetail
				Tools []api.MCPTool `json:"tools,omitzero"`
			}
			if s.MCPServerDetail, err = a.daemon().MCPServer(cmd.Context(), args[0]); err == nil && probe {
				s.Tools, err = a.daemon().MCPTools(cmd.Context(), args[0])
			}
			if err != nil {
				return err
			} else if format.Structured() {
				return format.Encode(a.stdout, s)
			}
			transport, place := mcpPlace(s.MCPServer)
			lines := [][2]string{
				{"Name", s.Name}, {"Server", place + " (" + transport + ")"}, {"Owner", cmp.Or(s.Owner, "-")},
				{"Allowed", listOr(s.AllowTools, "all tools")}, {"Asks for", listOr(s.AskTools, "none")}, {"Secrets", listOr(slices.Concat(s.Headers, s.Env), "none")},
				{"API keys", map[bool]string{true: "may use it", false: "may not use it"}[s.APIKeys]}, {"Sandboxes", listOr(s.Sandboxes, "none")},
			}
			for _, tool := range s.Tools {
				lines = append(lines, [2]string{"Tool", tool.Name + " (" + tool.Policy + ")"})
			}
			return results(a, lines, func(line [2]string) string { return fmt.Sprintf("%-11s%s", line[0]+":", line[1]) })
		},
	}
	cmd.Flags().BoolVar(&probe, "tools", false, "connect to the server, and list its tools")
	formatFlags(cmd, &format)
	return cmd
}

func newMCPRmCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use: "rm NAME...", Aliases: []string{"remove"}, Short: "Remove servers, with their credentials", Example: "  sbx mcp rm notion", Args: arguments(1, unlimited),
		RunE: func(cmd *cobra.Command, names []string) error {
			return a.removeEach(cmd.Context(), "MCP server", names, format, func(ctx context.Context, name string) (string, error) {
				return name, a.daemon().RemoveMCPServer(ctx, name)
			})
		},
	}
	acceptForce(cmd)
	formatFlags(cmd, &format)
	return cmd
}

func newMCPLoadCommand(a *app, verb, short string) *cobra.Command {
	request := api.MCPLoadRequest{Unload: verb == "unload"}
	cmd := &cobra.Command{
		Use: verb + " NAME", Short: short, Example: "  sbx mcp " + verb + " notion --sandbox claude-shop", Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if request.Sandbox == "" {
				return usageError(cmd, errors.New("name the sandbox with --sandbox"))
			}
			if err := a.daemon().LoadMCPServer(cmd.Context(), args[0], request); err != nil {
				return err
			}
			return a.result("MCP server %s %sed for sandbox %s. A running agent updates its list of tools when it reconnects.", args[0], verb, request.Sandbox)
		},
	}
	cmd.Flags().StringVar(&request.Sandbox, "sandbox", "", "the `SANDBOX` to change (required)")
	return cmd
}

func staticMCP(names []string) (api.MCPChoice, error) {
	if slices.Equal(names, []string{"none"}) {
		return api.MCPChoice{Static: true}, nil
	} else if slices.Contains(names, "none") {
		return api.MCPChoice{}, hint.With(errors.New("--static-mcp none goes with no server's name"), "give either none or the names")
	}
	return api.MCPChoice{Static: true, Loaded: slices.Compact(slices.Sorted(slices.Values(names)))}, nil
}
