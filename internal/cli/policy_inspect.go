package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
)

func newPolicyInspectCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:     "inspect POLICY|RULE",
		Short:   "Show a rule, or all the rules of a policy, in full",
		Example: "  sbx policy inspect balanced-code-hosts\n  sbx policy inspect local-policy --json",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runPolicyInspect(cmd.Context(), a, args[0], format)
		},
	}
	formatFlags(cmd, &format)
	return cmd
}

func runPolicyInspect(ctx context.Context, a *app, name string, format output.Format) error {
	current, err := a.daemon().Policy(ctx, "")
	if err != nil {
		return err
	}
	rules := slices.DeleteFunc(ruleRecords(current), func(r ruleRecord) bool {
		return !slices.Contains([]string{r.ID, r.Name, r.PolicyID, r.policyName}, name)
	})
	switch {
	case len(rules) == 0:
		return hint.With(fmt.Errorf("policy or rule '%s' not found", name), "list them with: sbx policy ls")
	case format.Structured():
		return format.Encode(a.stdout, ruleListing{current.Preset, rules})
	}
	var rows [][]string
	for _, r := range rules {
		columns, cells := wideRuleColumns(), r.wideCells()
		last := len(columns) - 1
		for i := range last {
			rows = append(rows, []string{columns[i], cells[i]})
		}
		rows = append(rows, []string{"EDITABLE", fmt.Sprint(r.Editable)})
		label := columns[last]
		for _, resource := range r.Resources {
			rows, label = append(rows, []string{label, resource}), ""
		}
		rows = append(rows, nil)
	}
	return output.WriteTable(a.stdout, rows[0], rows[1:len(rows)-1])
}
