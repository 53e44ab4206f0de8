package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/dashboard"
	"github.com/sbx/sbx/internal/hint"
)

func newTuiCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "tui",
		Short: "Watch sandboxes, approvals and traffic; sbx alone does the same",
		Long: `Watch sandboxes, approvals and traffic as they change. sbx alone does the same on a terminal.

  Up, Down, k, j   choose a sandbox or an approval
  Tab              jump between the two lists
  Enter            open the sandbox's agent
  x                open a shell in it
  s                start or stop it
  a, d             allow or dismiss the approval
  q                quit; sandboxes keep running`,
		Example: "  sbx tui",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !a.canShowDashboard() {
				return hint.With(errors.New("the dashboard needs a terminal"), "in a script use `sbx ls`, `sbx policy approval ls` and `sbx policy log`")
			}
			return runDashboard(cmd.Context(), a)
		},
	}
}

func (a *app) canShowDashboard() bool { return a.canAsk() && os.Getenv("TERM") != "dumb" }

// dashboardOrHelp is what sbx does with no command.
func (a *app) dashboardOrHelp(cmd *cobra.Command, _ []string) error {
	if !a.canShowDashboard() {
		return cmd.Help()
	}
	return runDashboard(cmd.Context(), a)
}

func runDashboard(ctx context.Context, a *app) error {
	if _, err := a.daemon().Daemon(ctx); err != nil {
		return err
	}
	a.debug = false // its lines would land in the middle of the screen
	return dashboard.Run(ctx, dashboard.Options{
		In: a.stdin, Out: a.stdout, Colour: os.Getenv("NO_COLOR") == "",
		// Watching must not undo an `sbx daemon stop` in another window.
		Watcher: a.runningDaemon(), Actor: a.daemon(),
		Open: func(arguments ...string) error { return a.visit(ctx, arguments) },
	})
}

// visit gives the terminal to another sbx command, and leaves what that printed
// on the screen until it has been read.
func (a *app) visit(ctx context.Context, arguments []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.CommandContext(ctx, self, arguments...)
	child.Stdin, child.Stdout, child.Stderr = a.stdin, a.stdout, a.stderr
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGHUP) }
	if err := a.runIgnoringCtrlC(child); child.ProcessState == nil {
		return err
	}
	if ctx.Err() != nil {
		return nil
	}
	fmt.Fprintln(a.stderr)
	_, _ = a.prompter().Hidden(ctx, "Press Enter to return to the dashboard.") // so do Ctrl-C and Ctrl-D
	return nil
}

// runIgnoringCtrlC leaves the key to the child, since the terminal signals both.
func (a *app) runIgnoringCtrlC(child *exec.Cmd) error {
	defer a.signals.Ignore(syscall.SIGINT, syscall.SIGQUIT)()
	return child.Run()
}
