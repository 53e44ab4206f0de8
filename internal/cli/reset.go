package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
)

func newResetCommand(a *app) *cobra.Command {
	var force, preserveSecrets bool
	cmd := &cobra.Command{
		Use:   "reset",
		Short: "Remove every sandbox, saved template, rule and secret, and stop the daemon",
		Long: `Remove every sandbox, saved template, rule and secret, with the logs and caches, and stop
the daemon. The API's agents, sessions, deployments and vaults go too. Workspaces, snapshots,
artifacts, memory stores, settings, backups and the engine's other images are kept.`,
		Example: "  sbx reset\n  sbx reset -f --preserve-secrets",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runReset(cmd.Context(), a, force, preserveSecrets) },
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not ask, even if a clone holds work that you have not fetched")
	cmd.Flags().BoolVar(&preserveSecrets, "preserve-secrets", false, "keep the global secrets and sign-ins, and where they may be sent")
	return cmd
}

func runReset(ctx context.Context, a *app, force, preserveSecrets bool) error {
	caller := describeCaller()
	boxes, err := a.daemon().Sandboxes(ctx)
	if err != nil {
		return err
	}
	var names []string
	what := "every saved template, rule and secret"
	if preserveSecrets {
		what = "every saved template and rule"
	}
	for _, box := range boxes {
		names = append(names, box.Name)
	}
	for _, holder := range a.nameUnfetched(ctx, names, force) {
		names[slices.Index(names, holder)] += " (with its unfetched work)"
	}
	if len(names) > 0 {
		what = "the sandboxes " + strings.Join(names, ", ") + ", and " + what
	}
	if err := a.confirm(ctx, force, "Remove "+what+"?"); err != nil {
		return err
	}
	done, err := a.daemon().Reset(ctx, api.ResetRequest{Caller: caller, PreserveSecrets: preserveSecrets})
	if err != nil {
		return err
	}
	for _, box := range boxes {
		a.dropRemote(ctx, box)
	}
	l, err := locateDaemon()
	if err != nil {
		return err
	}
	if _, err := l.Stop(ctx, a.runningDaemon().Shutdown); err != nil {
		return err
	}
	err = a.result("Removed sandboxes: %d, templates: %d, secrets: %d. The daemon has stopped.", done.Sandboxes, done.Templates, done.Secrets)
	if len(done.Left) > 0 {
		return hint.With(fmt.Errorf("some things are left:\n  %s", strings.Join(done.Left, "\n  ")), "put that right, and run `sbx reset` again")
	}
	return err
}
