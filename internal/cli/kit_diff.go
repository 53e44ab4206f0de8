package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/planview"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
)

// exitCannotCompare tells a failure from a difference under --exit-code.
const exitCannotCompare = 2

func newKitDiffCommand(a *app) *cobra.Command {
	var o readOptions
	var exitCode bool
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show what a kit's new version would newly reach, read or run",
		Long: `Show what NEW would reach, read or run that OLD does not, and then the other
changes. Parents and mixins count. An argument goes to whichever kit declares it.

` + referenceHelp,
		Example: "  sbx kit diff ./team-1.0 ./team-1.1\n  sbx kit diff claude ./examples/forked-agent",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			differ, err := runKitDiff(cmd.Context(), a, args, o)
			switch {
			case exitCode && err != nil:
				return exitStatus(a.report(err, exitCannotCompare))
			case exitCode && differ:
				return exitStatus(exitFailure)
			}
			return err
		},
	}
	o.bind(cmd)
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if the kits differ, and 2 if they cannot be compared")
	return cmd
}

func runKitDiff(ctx context.Context, a *app, references []string, o readOptions) (differ bool, err error) {
	args, err := o.args.Collect()
	if err != nil {
		return false, err
	}
	var plans [2]*kit.Plan
	for i, reference := range references {
		source, err := o.loader(a).loadForReading(ctx, reference, args)
		if err != nil {
			return false, err
		}
		// A remembered value may be one that this kit does not declare.
		if plans[i], err = kit.Preview(source, kit.ComposeOptions{Remembered: args}); err != nil {
			return false, err
		}
	}
	if err := checkDeclared(args, slices.Concat(plans[0].Kits, plans[1].Kits)); err != nil {
		return false, err
	}
	changes := kit.Diff(plans[0], plans[1])
	if o.format.Structured() {
		return len(changes) > 0, o.format.Encode(a.stdout, planview.RisksFirst(changes))
	}
	_, err = io.WriteString(a.stdout, cmp.Or(planview.Changes(changes), "No differences\n"))
	return len(changes) > 0, err
}

func checkDeclared(args map[string]string, kits []kit.Info) error {
	unknown := maps.Clone(args)
	for _, info := range kits {
		kitName, _, _ := strings.Cut(info.Name, " ") // a parent's name may carry a mark
		for name := range info.Args {
			delete(unknown, name)
			delete(unknown, kitName+"."+name)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	return hint.With(fmt.Errorf("neither kit declares the argument %s", strings.Join(slices.Sorted(maps.Keys(unknown)), ", ")),
		"check the name against the args block of the specs")
}
