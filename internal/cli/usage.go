package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
)

const unlimited = -1

// group makes a command that only holds others.
func group(name, summary, example string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use: name, Short: summary, Example: example,
		SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			err := fmt.Errorf("%s has no command %q", cmd.CommandPath(), args[0])
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return hint.With(err, "did you mean `%s %s`?", cmd.CommandPath(), likeliest(args[0], similar))
			}
			return usageError(cmd, err)
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	parent.AddCommand(commands...)
	return parent
}

// likeliest prefers a command that starts with the word, then the one nearest in length,
// then one with the same first letter.
func likeliest(word string, similar []string) string {
	distance := func(name string) int {
		if strings.HasPrefix(name, word) {
			return -1
		}
		gap := 2 * max(len(name)-len(word), len(word)-len(name))
		if !strings.HasPrefix(word, name[:1]) {
			gap++
		}
		return gap
	}
	return slices.MinFunc(similar, func(a, b string) int { return distance(a) - distance(b) })
}

func usageError(cmd *cobra.Command, err error) error {
	return hint.With(err, "see `%s --help`", cmd.CommandPath())
}

// arguments checks the count. It repeats none, since a stray one may be a secret.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		problem := "too few arguments"
		if len(args) >= least {
			if most == unlimited || len(args) <= most {
				return nil
			}
			problem = "too many arguments"
		}
		return usageError(cmd, fmt.Errorf("%s; the form is: %s", problem, cmd.UseLine()))
	}
}

func explainFlagError(cmd *cobra.Command, err error) error {
	var cloud cloudOnlyError
	if errors.As(err, &cloud) {
		return cloud
	}
	if unsupported, ok := errors.AsType[unsupportedError](err); ok {
		return unsupported
	}
	// The rest of a cluster such as -xeKEY=value may be a secret.
	var unknown *pflag.NotExistError
	if errors.As(err, &unknown) && unknown.GetSpecifiedShortnames() != "" {
		err = fmt.Errorf("unknown flag: -%s", unknown.GetSpecifiedName())
	}
	return usageError(cmd, err)
}

// hide keeps old spellings out of the help.
func hide(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Hidden = true
	}
}

// choice is a flag that takes one of a few words.
type choice struct {
	value   *string
	allowed []string
}

func oneOf(value *string, allowed ...string) choice { return choice{value, allowed} }

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c choice) Set(word string) error {
	if !slices.Contains(c.allowed, word) {
		return fmt.Errorf("choose one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = word
	return nil
}

// formatFlags adds --format and --json, which exclude each other and --quiet.
func formatFlags(cmd *cobra.Command, format *output.Format) {
	flags := cmd.Flags()
	flags.Var(format, "format", "print in this `FORMAT`: table, json or yaml")
	asJSON := flags.Bool("json", false, "the same as --format json")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		given := slices.DeleteFunc([]string{"format", "json", "quiet"}, func(name string) bool { return !flags.Changed(name) })
		if len(given) > 1 {
			return usageError(cmd, fmt.Errorf("--%s and --%s exclude each other", given[0], given[1]))
		}
		if *asJSON {
			*format = output.JSON
		}
		return nil
	}
}
