// Package manual turns the command tree into the command reference. [Read]
// gives the commands apart from any format, and [Markdown] and [Man] lay them
// out. It is for `make` and tests, and no part of the sbx program.
package manual

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Command is what a command's help says.
type Command struct {
	// Path is the command as it is typed, such as "sbx kit add".
	Path                                 string
	Summary, Description, Usage, Example string
	// Group is the heading that its parent's help lists it under, or "".
	Group   string
	Aliases []string
	// Flags has the command's own, and not those that it inherits.
	Flags    []Flag
	Children []Command
}

// Flag is one flag of a [Command].
type Flag struct {
	// Spelling is, for example, "-m, --memory SIZE".
	Spelling, Effect string
}

// Read describes a command and those below it, except what help hides.
func Read(cmd *cobra.Command) Command {
	command := Command{
		Path: cmd.CommandPath(), Summary: cmd.Short, Description: cmp.Or(cmd.Long, cmd.Short+"."),
		Usage: strings.TrimSuffix(cmd.UseLine(), " [flags]"), Example: unindent(cmd.Example), Aliases: cmd.Aliases,
	}
	cmd.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && flag.Name != "help" {
			command.Flags = append(command.Flags, readFlag(flag))
		}
	})
	for _, group := range slices.Concat(cmd.Groups(), []*cobra.Group{{}}) {
		for _, child := range cmd.Commands() {
			if child.IsAvailableCommand() && child.GroupID == group.ID {
				described := Read(child)
				described.Group = strings.TrimSuffix(group.Title, ":")
				command.Children = append(command.Children, described)
			}
		}
	}
	return command
}

func readFlag(flag *pflag.Flag) Flag {
	value, effect := pflag.UnquoteUsage(flag)
	spelling := strings.TrimSpace("--" + flag.Name + " " + value)
	if flag.Shorthand != "" {
		spelling = "-" + flag.Shorthand + ", " + spelling
	}
	if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
		effect += fmt.Sprintf(" (default %s)", flag.DefValue)
	}
	return Flag{spelling, effect}
}

func unindent(text string) string {
	return strings.ReplaceAll(strings.TrimPrefix(text, "  "), "\n  ", "\n")
}
