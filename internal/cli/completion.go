package cli

import (
	"context"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

func newCompletionCommand(a *app) *cobra.Command {
	var terse bool
	cmd := &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print a shell's completion script",
		Long: `Print a script that completes commands, flags, sandbox names, agents and settings.
Completing starts no daemon and asks no engine. Load it in your shell's start-up file:

  ~/.bashrc                    source <(sbx completion bash)
  ~/.zshrc, after compinit     source <(sbx completion zsh)
  ~/.config/fish/config.fish   sbx completion fish | source
  PowerShell's $PROFILE        sbx completion powershell | Out-String | Invoke-Expression

Bash needs the package bash-completion.`,
		Example: "  sbx completion fish > ~/.config/fish/completions/sbx.fish",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var shell string
			if err := oneOf(&shell, "bash", "zsh", "fish", "powershell").Set(args[0]); err != nil {
				return usageError(cmd, err)
			}
			switch root := cmd.Root(); {
			case shell == "bash":
				return root.GenBashCompletionV2(a.stdout, !terse)
			case shell == "fish":
				return root.GenFishCompletion(a.stdout, !terse)
			case shell == "zsh" && terse:
				return root.GenZshCompletionNoDesc(a.stdout)
			case shell == "zsh":
				return root.GenZshCompletion(a.stdout)
			case terse:
				return root.GenPowerShellCompletion(a.stdout)
			default:
				return root.GenPowerShellCompletionWithDesc(a.stdout)
			}
		},
	}
	cmd.Flags().BoolVar(&terse, "no-descriptions", false, "offer words without saying what they do")
	return cmd
}

// isCompleting reports whether a shell's script is asking what could come next.
func isCompleting(arguments []string) bool {
	return len(arguments) > 0 && (arguments[0] == cobra.ShellCompRequestCmd || arguments[0] == cobra.ShellCompNoDescRequestCmd)
}

// addCompletions works from the names that help gives to arguments and to
// flags' values, so a new command that says SANDBOX needs nothing more.
func addCompletions(cmd *cobra.Command) {
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = completeArgument
	}
	cmd.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
		placeholder, _ := pflag.UnquoteUsage(flag)
		switch value := flag.Value.(type) {
		case choice:
			placeholder = value.Type()
		case *output.Format:
			placeholder = "table|json|yaml"
		}
		if flag.Name == "sandbox" || flag.Name == "name" && cmd.Name() == "run" {
			placeholder = "SANDBOX"
		}
		// It fails only for a flag that has its own completion.
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return complete(cmd.Context(), placeholder, typed, nil)
		})
	})
	for _, child := range cmd.Commands() {
		addCompletions(child)
	}
}

var flagInUsage = regexp.MustCompile(`\[(flags|-[^\]]*)\]| -.*`)

// placeholders returns the arguments of a usage line, such as SANDBOX and PATH...
func placeholders(cmd *cobra.Command) []string {
	return strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(flagInUsage.ReplaceAllString(cmd.Use, "")))[1:]
}

func completeArgument(cmd *cobra.Command, given []string, typed string) ([]string, cobra.ShellCompDirective) {
	expected := placeholders(cmd)
	if len(expected) == 0 || len(given) >= len(expected) && !strings.HasSuffix(expected[len(expected)-1], "...") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	placeholder, repeats := strings.CutSuffix(expected[min(len(given), len(expected)-1)], "...")
	if !repeats {
		given = nil
	}
	return complete(cmd.Context(), placeholder, typed, given)
}

// complete offers what a placeholder could stand for, apart from taken.
func complete(ctx context.Context, placeholder, typed string, taken []string) ([]string, cobra.ShellCompDirective) {
	var words []string
	// Where no word fits, orFiles lets the shell offer files.
	orFiles, directive := false, cobra.ShellCompDirectiveNoFileComp
	switch placeholder {
	case "SANDBOX":
		words = sandboxNames(ctx)
	case "SOURCE", "DESTINATION":
		// An empty word is more likely to become a file.
		if orFiles = !strings.Contains(typed, ":"); typed != "" {
			for _, name := range sandboxNames(ctx) {
				words = append(words, name+":")
			}
		}
		directive |= cobra.ShellCompDirectiveNoSpace
	case "AGENT":
		words, orFiles = kit.Builtins(), true
	case "SERVICE":
		words = knownServices()
	case "KEY":
		words = settings.Keys()
	default:
		if placeholder != strings.ToLower(placeholder) || !strings.Contains(placeholder, "|") {
			return nil, cobra.ShellCompDirectiveDefault
		}
		words = strings.Split(placeholder, "|")
	}
	words = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !strings.HasPrefix(word, typed) || slices.Contains(taken, word) })
	if len(words) == 0 && orFiles {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return words, directive
}

// sandboxNames has nothing to say about a failure, since a shell has nowhere to show it.
func sandboxNames(ctx context.Context) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if isShared() {
		boxes, _ := (&app{stderr: io.Discard}).daemon().Sandboxes(ctx)
		for _, box := range boxes {
			if sandbox.CheckName(box.Name) == nil { // a shell may expand what it is offered
				names = append(names, box.Name)
			}
		}
		return names
	}
	l, err := locateDaemon()
	if err != nil {
		return nil
	}
	names, _ = store.Names(ctx, l.Home.StateDatabase())
	return names
}
