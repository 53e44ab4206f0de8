package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/kit"
)

type runOptions struct {
	sandboxOptions
	agentArgs             []string
	workdir, conversation string
	detach, remove        bool
	launch                launchOptions
}

func newRunCommand(a *app) *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run [flags] [AGENT] [PATH...] [-- ARG...]",
		Short: "Run an agent in a sandbox, creating the sandbox if need be",
		Long: "Run an agent in a sandbox. The same agent and folder, or --name, find the same\nsandbox again. With no PATH, the current directory is shared.\n\n" +
			workspaceHelp + "\nArguments after -- go to the agent, whose exit code becomes sbx's.\n\n" +
			"In a terminal, the agent outlives the window; Ctrl-] then d detaches, and the same\ncommand returns to it. Without a terminal, the agent ends when sbx does.",
		Example: `  sbx run claude
  sbx run claude --kit ./examples/team-config
  sbx run claude ./app ./docs:ro -- -p 'Fix the failing test'
  sbx run ./examples/forked-agent --kit-arg model=opus --dry-run
  sbx run claude --rm --timeout 30m -- -p 'Fix the failing test' > answer.txt
  sbx run --name claude-app`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args, o.agentArgs = args[:dash], args[dash:]
			}
			if err := o.takeArguments(cmd, args); err != nil {
				return err
			}
			return runRun(cmd.Context(), a, o)
		},
	}
	o.bind(cmd)
	flags := cmd.Flags()
	flags.BoolVarP(&o.detach, "detach", "d", false, "start the sandbox, print its ID and launch no agent")
	flags.BoolVar(&o.detach, "detached", false, "")
	hide(flags, "detached")
	flags.BoolVar(&o.remove, "rm", false, "remove the sandbox when the agent ends, if this command created it")
	o.launch.bind(flags)
	flags.StringVarP(&o.workdir, "workdir", "w", "", "launch the agent in this `FOLDER`, absolute or relative to the first workspace")
	flags.StringVar(&o.conversation, "conversation", "", "group the agent's notes with those of earlier runs of this `ID`")
	return cmd
}

func (o runOptions) check() error {
	switch {
	case o.agent == "" && o.name == "" && o.from == "":
		return noAgentError()
	case o.detach && o.remove:
		return hint.With(errors.New("--rm and --detach exclude each other"), "drop one; `sbx rm` removes a detached sandbox")
	case o.detach && (len(o.agentArgs) > 0 || o.workdir != ""):
		return hint.With(errors.New("--detach launches no agent, so it takes neither -w nor arguments after --"), "drop --detach to launch the agent")
	case o.detach && o.conversation != "":
		return hint.With(errors.New("--detach launches no agent, so it takes no --conversation"), "give it to the run that launches the agent")
	}
	if err := memory.CheckLabel(o.conversation); err != nil {
		return fmt.Errorf("--conversation: %w", err)
	}
	return nil
}

func noAgentError() error {
	return hint.With(errors.New("no agent is given"), "name one of %s, as in: sbx run claude", strings.Join(kit.Builtins(), ", "))
}

func runRun(ctx context.Context, a *app, options runOptions) (err error) {
	if err := options.check(); err != nil {
		return err
	}
	keys, err := a.checkLaunch(options)
	if err != nil {
		return err
	}
	o, err := a.readOrder(ctx, options.sandboxOptions, ".")
	if err != nil {
		return err
	}
	if o.dryRun {
		if err := o.addMandatory(ctx); err != nil {
			return err
		}
		return a.dryRun(ctx, o, options.agentArgs)
	}
	o.request.Detached, o.request.Ephemeral = options.detach, options.remove
	existing, err := a.find(ctx, o)
	if err != nil {
		return err
	}
	stores := o.request.Memory
	if existing != nil && len(o.stores) == 0 {
		stores = existing.Memory
	}
	if err := options.checkNoteFlags(stores); err != nil {
		return err
	}
	launch := api.ProcessRequest{
		Agent: true, Command: options.agentArgs, Dir: options.workdir, Strict: options.strict,
		Stdin: true, TTY: terminal.Is(a.stdin) && terminal.Is(a.stdout),
		Timeout: options.launch.timeout, TakeOver: options.launch.takeOver, Conversation: options.conversation,
	}
	var box api.Sandbox
	if existing == nil {
		if box, err = a.create(ctx, o); err != nil {
			return err
		}
		if options.remove {
			defer a.hold(ctx, box)()
			defer func() { err = a.removeAfterRun(ctx, box, err) }()
		}
	} else {
		defer a.hold(ctx, existing.Sandbox)()
		if err := a.reuse(ctx, o, existing); err != nil {
			return err
		}
		a.warnOfUnhidden(existing)
		box, launch.Env = existing.Sandbox, o.request.Env
		if o.pull == "always" {
			a.note("sandbox %[1]s exists, so nothing is pulled; for a new image, run: sbx recreate %[1]s --pull always", box.Name)
		}
		if options.remove && !box.Ephemeral {
			a.note("sandbox %s existed before this command, so --rm leaves it", box.Name)
		}
		if options.detach && len(launch.Env) > 0 {
			a.warn("sandbox %s exists and no agent is launched, so of the variables given only the kits' credentials take effect", box.Name)
		}
	}
	if options.detach {
		a.showStartupFailures(ctx, box.ID, startupWait)
		return a.result("%s", box.ID)
	}
	defer a.nameHostRunChanges(ctx, box.ID)
	defer a.showStartupFailures(ctx, box.ID, 0)
	outcome := a.launchAgent(ctx, box, launch, keys, o.quiet)
	expired := a.nameEndedLifetime(ctx, box)
	a.finishRun(ctx, box, launch, !expired && (o.remember || box.Remember), outcome)
	return outcome
}

// removeAfterRun keeps the outcome of the run, unless only the removal failed.
func (a *app) removeAfterRun(ctx context.Context, box api.Sandbox, outcome error) error {
	if isLeftRunning(outcome) { // the daemon removes it when the agent ends
		return outcome
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupPatience)
	defer cancel()
	if a.keepsWork(ctx, box) {
		_ = a.daemon().Keep(ctx, box.ID) // the daemon would come to the same decision
		return outcome
	}
	_, err := a.removeSandbox(ctx, box.ID, "", true, false)
	if err == nil || api.HasCode(err, api.CodeNotFound) {
		return outcome
	}
	err = hint.With(fmt.Errorf("remove sandbox %s: %w", box.Name, err), "try again with: sbx rm -f %s", box.Name)
	if outcome == nil {
		return err
	}
	a.printError(err)
	return outcome
}
