package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
)

func newEnvExecCommand(a *app) *cobra.Command {
	var files envFileOptions
	var env envOptions
	var process api.ProcessRequest
	cmd := &cobra.Command{
		Use:     "exec [flags] [PATH...] -- COMMAND [ARG...]",
		Short:   "Run a command in an environment's sandbox",
		Long:    "Run a command in an environment's sandbox, as \"sbx exec\" does. The file's env\napplies, and no lifecycle command runs.\n\n" + envPathHelp,
		Example: "  sbx env exec -- make test\n  sbx env exec -it ./review -- bash",
		RunE: func(cmd *cobra.Command, args []string) error {
			dash := cmd.ArgsLenAtDash()
			if dash < 0 || dash == len(args) {
				return usageError(cmd, errors.New("the command goes after --, as in: sbx env exec -- make test"))
			}
			e, err := loadEnvironment(cmd, args[:dash], files)
			if err != nil {
				return err
			}
			given, err := env.collect(a)
			if err != nil {
				return err
			}
			for _, entry := range given {
				name, _, _ := strings.Cut(entry, "=")
				delete(e.Env, name)
			}
			box, err := a.findEnvSandbox(cmd.Context(), e)
			if err != nil {
				return err
			} else if box == nil {
				return errNoEnvSandbox(e)
			}
			process.Command, process.Env = args[dash:], append(e.variables(), given...)
			return a.runProcess(cmd.Context(), box.ID, process)
		},
	}
	flags := cmd.Flags()
	files.bind(flags)
	env.bind(flags)
	flags.BoolVarP(&process.Stdin, "interactive", "i", false, "pass standard input to the command")
	flags.BoolVarP(&process.TTY, "tty", "t", false, "give the command a terminal")
	flags.StringVarP(&process.User, "user", "u", "", "run as this `USER` instead of the agent's")
	flags.StringVarP(&process.Dir, "workdir", "w", "", "run in this `FOLDER`, absolute or relative to the workspace")
	return cmd
}
