package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/cli/envpins"
	"github.com/sbx/sbx/internal/cli/envplan"
	"github.com/sbx/sbx/internal/cli/kitargs"
	"github.com/sbx/sbx/internal/hint"
)

const envApprovalHelp = `Nothing that the files name runs on this machine, and nothing outside the project
is used, until you approve the plan. Versions come from the lock beside the first
file, which is written once the sandbox exists.`

// envApplyOptions is what plan, create and run have in common.
type envApplyOptions struct {
	envFileOptions
	kitArgs            kitargs.Flags
	lock               envpins.Options
	clone, copy, force bool
	backend            string
}

func (o *envApplyOptions) bindPlan(flags *pflag.FlagSet) {
	o.envFileOptions.bind(flags)
	o.bindSkip(flags)
	o.kitArgs.Bind(flags)
	flags.BoolVar(&o.clone, "clone", false, "work in a private clone of the workspace, whatever the file says")
	flags.BoolVar(&o.lock.Frozen, "frozen", false, "fail if the lock is missing or anything differs from it, and never write it")
}

func (o *envApplyOptions) bind(flags *pflag.FlagSet) {
	o.bindPlan(flags)
	flags.BoolVar(&o.copy, "copy", false, copyUsage)
	backendFlag(flags, &o.backend)
	flags.BoolVar(&o.lock.Update, "update-lock", false, "ignore the lock's pins, and write new ones")
	bindForce(flags, &o.force, "approve the plan this once, and consent to what the kits ask for")
}

func (o envApplyOptions) load(a *app, cmd *cobra.Command, paths []string) (*envCreation, error) {
	e, err := loadEnvironment(cmd, paths, o.envFileOptions)
	if err != nil {
		return nil, err
	}
	if e.Workspace == nil && o.clone {
		return nil, hint.With(errors.New("--clone needs a workspace to clone"), "set workspace in %s", e.ProjectFile)
	} else if e.Workspace != nil && cmd.Flags().Changed("clone") {
		e.Workspace.Clone = o.clone
	}
	pins, err := envpins.Open(e.File, o.lock)
	return &envCreation{environment: e, app: a, options: o, pins: pins}, err
}

func newEnvCreateCommand(a *app) *cobra.Command {
	var o envApplyOptions
	cmd := &cobra.Command{
		Use:     "create [PATH...]",
		Short:   "Create an environment's sandbox, without launching its agent",
		Long:    "Create an environment's sandbox, without launching its agent.\n\n" + envApprovalHelp + "\n\n" + envPathHelp,
		Example: "  sbx env create\n  sbx env create --frozen --force --env-arg branch=main",
		RunE: func(cmd *cobra.Command, paths []string) error {
			c, err := o.load(a, cmd, paths)
			if err != nil {
				return err
			}
			return runEnvCreate(cmd.Context(), a, c)
		},
	}
	o.bind(cmd.Flags())
	return cmd
}

func runEnvCreate(ctx context.Context, a *app, c *envCreation) error {
	box, err := a.findEnvSandbox(ctx, c.environment)
	if err != nil {
		return err
	}
	if box != nil {
		return hint.With(fmt.Errorf("sandbox '%s' already exists", box.Name), "use it with `sbx env run`, remove it with `sbx env rm`, or choose another --name")
	}
	return c.create(ctx, func(options sandboxOptions) error { return runCreate(ctx, a, options) })
}

func newEnvRunCommand(a *app) *cobra.Command {
	var o envApplyOptions
	var run runOptions
	cmd := &cobra.Command{
		Use:   "run [flags] [PATH...] [-- ARG...]",
		Short: "Run an environment's agent, creating its sandbox if need be",
		Long: "Run an environment's agent, creating its sandbox if need be. For one that exists,\nonly initialize and env apply. Arguments after -- go to the agent.\n\n" +
			envApprovalHelp + "\n\n" + envPathHelp,
		Example: "  sbx env run\n  sbx env run base.yaml local.yaml -- -p 'Do what TASK.md says'",
		RunE: func(cmd *cobra.Command, paths []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				paths, run.agentArgs = paths[:dash], paths[dash:]
			}
			c, err := o.load(a, cmd, paths)
			if err != nil {
				return err
			}
			return runEnvRun(cmd.Context(), a, c, run)
		},
	}
	flags := cmd.Flags()
	o.bind(flags)
	flags.BoolVarP(&run.detach, "detach", "d", false, "start the sandbox, print its ID and launch no agent")
	flags.BoolVar(&run.detach, "detached", false, "")
	hide(flags, "detached")
	run.launch.bind(flags)
	return cmd
}

func runEnvRun(ctx context.Context, a *app, c *envCreation, run runOptions) error {
	run.name, run.yes = c.Name, c.options.force
	if err := run.check(); err != nil { // before any host command
		return err
	}
	box, err := a.findEnvSandbox(ctx, c.environment)
	if err != nil {
		return err
	}
	if box == nil {
		return c.create(ctx, func(options sandboxOptions) error {
			run.sandboxOptions = options
			return runRun(ctx, a, run)
		})
	}
	if len(c.Lifecycle.Initialize) > 0 {
		if err := c.approve(ctx, envplan.Return(c.File)); err != nil {
			return err
		}
		if err := a.runLifecycle(ctx, c.environment, envplan.Initialize, c.Lifecycle.Initialize); err != nil {
			return err
		}
	}
	c.noteChanges(ctx, box)
	if !run.detach {
		run.env.entries = c.variables()
	}
	return runRun(ctx, a, run)
}
