package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// cloudOnlyError names a command or flag that only Docker's hosted service has.
type cloudOnlyError string

func (e cloudOnlyError) Error() string {
	return string(e) + " needs Docker's hosted service, which this sbx does not use"
}

func cloudCommands(names ...string) []*cobra.Command {
	commands := make([]*cobra.Command, len(names))
	for i, name := range names {
		commands[i] = &cobra.Command{
			Use: name, Hidden: true, DisableFlagParsing: true,
			RunE: func(cmd *cobra.Command, _ []string) error { return cloudOnlyError(cmd.CommandPath()) },
		}
	}
	return commands
}

func cloudFlags(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		cloudFlag(flags, name, "")
	}
}

func cloudFlag(flags *pflag.FlagSet, name, shorthand string) {
	flags.BoolFuncP(name, shorthand, "", func(string) error { return cloudOnlyError("--" + name) })
	hide(flags, name)
}
