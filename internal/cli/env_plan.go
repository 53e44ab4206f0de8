package cli

import (
	"context"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/envplan"
	"github.com/sbx/sbx/internal/cli/output"
)

func newEnvPlanCommand(a *app) *cobra.Command {
	var o envApplyOptions
	var format output.Format
	cmd := &cobra.Command{
		Use:     "plan [PATH...]",
		Short:   "Show what an environment would do on this machine",
		Long:    "Show what creating an environment would do on this machine. Nothing is run or approved.\n\n" + envPathHelp,
		Example: "  sbx env plan\n  sbx env plan base.yaml local.yaml --frozen --json",
		RunE: func(cmd *cobra.Command, paths []string) error {
			c, err := o.load(a, cmd, paths)
			if err != nil {
				return err
			}
			plan, err := c.plan()
			if err == nil && o.lock.Frozen {
				err = c.checkFrozen(cmd.Context(), plan)
			}
			if err != nil {
				return err
			}
			if format.Structured() {
				return format.Encode(a.stdout, plan)
			}
			_, err = io.WriteString(a.stdout, plan.Text())
			return err
		},
	}
	o.bindPlan(cmd.Flags())
	formatFlags(cmd, &format)
	return cmd
}

// plan checks what can be checked before anything is approved.
func (c *envCreation) plan() (envplan.Plan, error) {
	for _, warning := range c.Warnings {
		c.app.warn("%s", warning)
	}
	return envplan.Creation(c.File), envplan.CheckPaths(c.File, c.state.Home)
}

// checkFrozen loads only kits that creating would load without approval.
func (c *envCreation) checkFrozen(ctx context.Context, plan envplan.Plan) error {
	guarded := plan.Needing(envplan.Once)
	if len(c.Registries) > 0 || slices.Contains(guarded, envplan.KindAgent) || slices.Contains(guarded, envplan.KindKit) {
		c.app.note("loading the kits needs approval, so they and the image are compared with the lock only at creation")
		c.pins.AssumeKits()
		return c.pins.Check()
	}
	options := c.sandboxOptions()
	options.quiet, options.hooks = true, orderHooks{read: c.loadKits}
	_, err := c.app.readOrder(ctx, options)
	return err
}
