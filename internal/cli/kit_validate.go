package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/spec"
)

func newKitValidateCommand(a *app) *cobra.Command {
	var o readOptions
	cmd := &cobra.Command{
		Use:   "validate KIT",
		Short: "Report every problem in a kit",
		Long: `Report every problem in a kit, its parents and its mixins, each as
file:line:column: field: message. A warning starts with "Warning:", and warnings alone
leave the exit code 0.

` + referenceHelp,
		Example: "  sbx kit validate ./examples/team-config\n  sbx kit validate ./team-config.zip --json",
		Args:    arguments(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runKitValidate(cmd.Context(), a, args[0], o) },
	}
	o.bind(cmd)
	return cmd
}

// verdict is the structured result of validating a kit.
type verdict struct {
	Reference string `json:"reference"`
	// Kind is the kind of the reference, and KitKind that of a valid kit.
	Kind     string        `json:"kind"`
	KitKind  string        `json:"kit_kind,omitempty"`
	Valid    bool          `json:"valid"`
	Error    string        `json:"error,omitempty"`
	Warnings []string      `json:"warnings"`
	Problems spec.Problems `json:"problems"`
}

func runKitValidate(ctx context.Context, a *app, reference string, o readOptions) error {
	format := o.format
	opened, _, err := o.open(ctx, a, reference)
	result := verdict{Reference: kit.Redact(reference), Kind: cmp.Or(kit.OriginOf(withoutAlias(reference)).Kind, kit.OriginDirectory), Valid: err == nil, Warnings: []string{}, Problems: spec.Problems{}}
	if err == nil {
		if result.Kind != kit.OriginGit { // which may hold a ZIP
			result.Kind = opened.Source.Origin.Kind
		}
		result.KitKind, result.Problems = opened.Info.Kind, output.List(opened.Warnings)
	} else if result.Error = err.Error(); !errors.As(err, &result.Problems) && !format.Structured() {
		return err
	}
	for _, problem := range result.Problems {
		if problem.Warning {
			result.Warnings = append(result.Warnings, problem.String())
		}
	}
	if format.Structured() {
		if err := format.Encode(a.stdout, result); err != nil || result.Valid {
			return err
		}
		return exitStatus(exitFailure)
	}
	for _, problem := range result.Problems {
		if problem.Warning {
			a.warn("%s", problem)
		} else {
			a.say("%s", problem)
		}
	}
	if !result.Valid {
		a.say("INVALID: %s has %s", result.Reference, count(len(result.Problems)-len(result.Warnings), "error"))
		return exitStatus(exitFailure)
	}
	return a.result("VALID: %s (%s kit %s)", result.Reference, result.KitKind, opened.Info.Name)
}
