// Package cli is the sbx command line: it parses arguments, calls the daemon
// and prints. Results go to stdout, and everything else to stderr.
package cli

import (
	"context"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/interrupt"
	"github.com/sbx/sbx/internal/home"
)

// Daemon is what `sbx daemon start` runs.
type Daemon struct {
	// Run serves a home until ctx ends or a client asks it to stop.
	Run func(ctx context.Context, h home.Home) error
	// ErrAlreadyRunning is what Run wraps if the home has a daemon.
	ErrAlreadyRunning error
}

// Main runs the command in the process's arguments and returns its exit code.
func Main(daemon Daemon) int {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, signals: new(interrupt.Router), server: daemon}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	received := 0
	a.signals.Handle(func(signal syscall.Signal) {
		cause := interrupt.Error{Signal: signal}
		if received++; received >= interrupt.Insistent {
			os.Exit(cause.ExitCode())
		}
		cancel(cause)
	})
	defer a.signals.Listen()()
	return a.execute(ctx, os.Args[1:])
}

func (a *app) execute(ctx context.Context, arguments []string) int {
	root := newRootCommand(a)
	if isCompleting(arguments) {
		addCompletions(root)
	}
	root.SetArgs(arguments)
	command, err := root.ExecuteContextC(ctx)
	if err != nil && command.Name() == "exec" {
		return a.report(err, exitCannotRun)
	}
	return a.report(err, exitFailure)
}

func newRootCommand(a *app) *cobra.Command {
	root := group("sbx", "Run coding agents in sandboxes that reach only the hosts you allow",
		`  sbx run claude
  sbx run claude --kit ./examples/team-config
  sbx policy log`,
		newRunCommand(a), newCreateCommand(a), newExecCommand(a), newLsCommand(a),
		newStartCommand(a), newStopCommand(a), newRmCommand(a), newRecreateCommand(a),
		newDiffCommand(a), newUploadPackCommand(a),
		newInspectCommand(a), newCpCommand(a), newPortCommand(a), newPortsCommand(a), newMountCommand(a), newUmountCommand(a),
		newLogsCommand(a), newEventsCommand(a), newAuditCommand(a), newDfCommand(a), newPruneCommand(a), newResetCommand(a), newTemplateCommand(a), newSaveCommand(a),
		newPolicyCommand(a), newSecretCommand(a), newKitCommand(a), newLoginCommand(a), newLogoutCommand(a),
		newSetupCommand(a), newSSHCommand(a), newSkillsCommand(a), newMCPCommand(a),
		newEnvCommand(a), newSyncCommand(a), newSnapshotCommand(a), newForkCommand(a), newTTLCommand(a), newArtifactCommand(a), newMemoryCommand(a),
		newInitCommand(a), newApplyCommand(a), newChatCommand(a), newSessionCommand(a), newDeploymentCommand(a),
		newUsageCommand(a), newBudgetCommand(a),
		newDiagnoseCommand(a), newTuiCommand(a), newCompletionCommand(a),
		newServeCommand(a), newConsoleCommand(a), newAPIKeyCommand(a),
		newSettingsCommand(a), newOrgCommand(a), newDaemonCommand(a), newVersionCommand(a),
	)
	root.AddCommand(cloudCommands("attach", "move", "schedule", "volume")...)
	groupCommands(root)
	root.Long, root.RunE = rootHelp, a.dashboardOrHelp
	root.PersistentPreRunE = a.checkReach
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(explainFlagError)
	root.Version = versionLine()
	root.SetVersionTemplate("{{.Version}}\n")
	root.Flags().Bool("version", false, "print the version")

	global := root.PersistentFlags()
	global.BoolVarP(&a.debug, "debug", "D", false, "show connections to the daemon and all output of set-up commands")
	global.BoolVar(&a.noInput, "no-input", false, "never ask a question, as if there were no terminal")
	appNameFlag(global)
	cloudFlags(global, "cloud")
	return root
}
