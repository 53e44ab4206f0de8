package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/kit"
)

func newKitLsCommand(a *app) *cobra.Command {
	var o lsOptions
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"},
		Short:   "List the built-in agents",
		Example: "  sbx kit ls",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runKitLs(cmd.Context(), a, o) },
	}
	cmd.Flags().BoolVarP(&o.quiet, "quiet", "q", false, "print only the names")
	formatFlags(cmd, &o.format)
	return cmd
}

// builtinAgent is one row of `sbx kit ls`.
type builtinAgent struct {
	Name        string   `json:"name"`
	DisplayName string   `json:"display_name"`
	Description string   `json:"description"`
	Image       string   `json:"image"`
	Services    []string `json:"services"`
}

func runKitLs(ctx context.Context, a *app, o lsOptions) error {
	if o.quiet {
		return results(a, kit.Builtins(), func(name string) string { return name })
	}
	sources, err := (&kitLoader{app: a}).loadAll(ctx, kit.Builtins(), kit.LoadOptions{})
	if err != nil {
		return err
	}
	var agents []builtinAgent
	var rows [][]string
	for _, source := range sources {
		resolved, err := kit.Resolve(source, kit.OpenOptions{})
		if err != nil {
			return err
		}
		agent := builtinAgent{resolved.Name, resolved.DisplayName, resolved.Description, resolved.Sandbox.Image, []string{}}
		for _, credential := range resolved.Credentials {
			agent.Services = append(agent.Services, credential.Service)
		}
		agents, rows = append(agents, agent), append(rows, []string{agent.Name, agent.DisplayName, agent.Description})
	}
	if o.format.Structured() {
		return o.format.Encode(a.stdout, agents)
	}
	return output.WriteTable(a.stdout, []string{"AGENT", "NAME", "DESCRIPTION"}, rows)
}
