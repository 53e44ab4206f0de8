package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/sbx/sbx/internal/cli/envplan"
	"github.com/sbx/sbx/internal/cli/hostcommand"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/envfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
)

// approve shows a plan, and returns nil only if all of it may be carried out.
func (c *envCreation) approve(ctx context.Context, plan envplan.Plan) error {
	a := c.app
	fmt.Fprint(a.stderr, plan.Text())
	guarded := plan.Needing(envplan.Once, envplan.EachTime)
	if len(guarded) == 0 || c.options.force {
		return nil
	}
	stored, err := loadSettings()
	if err != nil {
		return err
	}
	lasts := len(plan.Needing(envplan.EachTime)) == 0 || stored.Bool(settings.EnvRememberHostCommands)
	if lasts {
		if approved, err := c.state.IsApproved(plan.Project, plan.Digest()); err != nil {
			return err
		} else if approved {
			a.note("you approved this plan before")
			return nil
		}
	}
	if !a.canAsk() {
		return hint.With(fmt.Errorf("the plan needs approval, and there is no terminal to ask in: %s", strings.Join(guarded, ", ")),
			"read the plan, then add --force to approve it this once")
	}
	if err := a.ask(ctx, "Approve this plan?"); err != nil || !lasts {
		return err
	}
	// Whatever a return to the sandbox does was shown too.
	if err := c.state.Approve(plan.Project, plan.Digest(), envplan.Return(c.File).Digest()); err != nil {
		a.warn("could not remember the approval: %v", err)
	}
	return nil
}

// runLifecycle runs approved commands in order, and stops at the first failure.
func (a *app) runLifecycle(ctx context.Context, e *environment, phase string, commands []envfile.Command) error {
	variables := []string{
		"SBX_LIFECYCLE_PHASE=" + phase, "SBX_ENV_FILE=" + e.ProjectFile, "SBX_ENV_FILES=" + strings.Join(e.Files, string(os.PathListSeparator)),
		"SBX_ENV_DIR=" + e.ProjectDir, "SBX_SANDBOX_NAME=" + e.Name, "SBX_AGENT=" + envplan.AgentWord(e.Agent), "SBX_WORKSPACE=" + e.folder(),
	}
	for _, command := range commands {
		label := output.Truncate(cmp.Or(command.Name, strings.TrimSpace(command.Command)), 60)
		a.say("Running %s on this machine: %s", phase, label)
		if err := hostcommand.Run(ctx, command, variables, a.stderr); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return hint.With(fmt.Errorf("the %s command %q failed: %w", phase, label, err), "correct it under lifecycle.%s, or add --skip-host-commands", phase)
		}
	}
	return nil
}
