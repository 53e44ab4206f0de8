package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
)

type execOptions struct {
	sandbox string
	env     envOptions
	process api.ProcessRequest
	// privileged and detachKeys, like process.Background, are old flags that scripts still pass.
	privileged bool
	detachKeys string
}

func newExecCommand(a *app) *cobra.Command {
	var o execOptions
	cmd := &cobra.Command{
		Use:   "exec [flags] SANDBOX [--] COMMAND [ARG...]",
		Short: "Run a command in a sandbox",
		Long: `Run a command in a sandbox, which is started if it is stopped.

The command runs as the user agent, in the first workspace, without a shell.
Flags go before SANDBOX. sbx exits with the command's own code, or with 125 if
it could not run the command, 126 if that is not executable and 127 if it was
not found.

Signals are passed on. As with docker exec, the command keeps running if sbx is
killed with SIGKILL; "sbx stop" ends it.`,
		Example: `  sbx exec claude-shop git status
  sbx exec -it claude-shop bash
  sbx exec -i claude-shop sh -c 'cat > notes.txt' < notes.txt`,
		Args: arguments(2, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.sandbox, o.process.Command = args[0], args[1:]
			if args[1] == "--" {
				o.process.Command = args[2:]
			} else if len(args[1]) > 1 && args[1][0] == '-' {
				return usageError(cmd, errors.New("flags go before the sandbox's name, as in: sbx exec -it SANDBOX bash"))
			}
			if len(o.process.Command) == 0 {
				return usageError(cmd, errors.New("no command follows --"))
			}
			return runExec(cmd.Context(), a, o)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.BoolVarP(&o.process.Stdin, "interactive", "i", false, "pass standard input to the command")
	flags.BoolVarP(&o.process.TTY, "tty", "t", false, "give the command a terminal")
	flags.StringVarP(&o.process.User, "user", "u", "", "run as this `USER` instead of agent")
	flags.StringVarP(&o.process.Dir, "workdir", "w", "", "run in this `FOLDER`, absolute or relative to the first workspace")
	o.env.bind(flags)
	flags.BoolVarP(&o.process.Background, "detach", "d", false, "")
	flags.BoolVar(&o.privileged, "privileged", false, "")
	flags.StringVar(&o.detachKeys, "detach-keys", "", "")
	hide(flags, "detach", "privileged", "detach-keys")
	return cmd
}

func runExec(ctx context.Context, a *app, o execOptions) (err error) {
	if o.process.Env, err = o.env.collect(a); err != nil {
		return err
	}
	if o.privileged { // the capabilities would let it undo the network's capture
		a.warn("--privileged has no effect; to run the command as root, use -u root")
	}
	if o.detachKeys != "" {
		a.warn("--detach-keys has no effect on exec; `sbx run` has a key that detaches")
	}
	if !o.process.Background {
		return a.runProcess(ctx, o.sandbox, o.process)
	}
	process, err := a.daemon().StartProcess(ctx, o.sandbox, o.process)
	a.showNotices(process.Notices)
	return err
}
