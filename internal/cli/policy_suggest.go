package cli

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/policy"
)

func newPolicySuggestCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "suggest SANDBOX",
		Short: "Print a mixin kit that allows what a sandbox was refused",
		Long: `Print a mixin kit that allows the hosts that a sandbox was refused and still
would be. Nothing is changed. The sandbox chose these names, so read each one.`,
		Example: "  mkdir hosts && sbx policy suggest claude-shop > hosts/spec.yaml\n  sbx kit add claude-shop ./hosts",
		Args:    arguments(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runPolicySuggest(cmd.Context(), a, args[0]) },
	}
}

func runPolicySuggest(ctx context.Context, a *app, sandbox string) error {
	suggestion, err := a.daemon().Suggest(ctx, sandbox)
	if err != nil {
		return err
	}
	if len(suggestion.Hosts) == 0 {
		a.note("nothing that sandbox %s tried is still blocked, so the kit allows nothing", suggestion.Sandbox)
	}
	_, err = io.WriteString(a.stdout, suggestedKit(suggestion))
	return err
}

// suggestedKit writes a spec.yaml whose entries each name one host and port.
func suggestedKit(suggestion api.Suggestion) string {
	var entries, withheld strings.Builder
	hosts := sha256.New() // names the kit, so that a later one can be added beside it
	for _, host := range suggestion.Hosts {
		target, err := policy.ParseTarget(host.Host, 0)
		switch {
		case err != nil:
			fmt.Fprintf(&withheld, "#   %s: not a host and port\n", commentText(host.Host))
		case host.Withheld != "":
			fmt.Fprintf(&withheld, "#   %s: %s\n", target, commentText(host.Withheld))
		default:
			fmt.Fprintf(&entries, "\n      - %q # blocked: %d", target, host.Count)
			fmt.Fprintln(hosts, target)
		}
	}
	if entries.Len() == 0 {
		entries.WriteString(" []")
	}
	text := fmt.Sprintf(`# Hosts that sandbox %s was refused. It chose the names, and can send data to
# each one that stays here: delete those that you do not know.
schemaVersion: "2"
kind: mixin
name: hosts-%x
permissions:
  network:
    allow:%s
`, commentText(suggestion.Sandbox), hosts.Sum(nil)[:4], &entries)
	if withheld.Len() > 0 {
		text += "# Also blocked, but left out:\n" + withheld.String()
	}
	return text
}

// commentText can neither end a YAML comment nor hold a kit's placeholder.
func commentText(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || r == '$' {
			return '?'
		}
		return r
	}, text)
}
