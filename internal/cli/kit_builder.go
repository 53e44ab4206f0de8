package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/hint"
)

// newKitBuilderCommand answers scripts written for Docker's sbx, which keeps a builder of its own.
func newKitBuilderCommand(a *app) *cobra.Command {
	const none = "sbx keeps no builder: the Docker engine builds kits' images, with no cache"
	answer := func(name, summary, text string) *cobra.Command {
		return &cobra.Command{
			Use: name, Short: summary, Example: "  sbx kit builder " + name, Args: arguments(0, 0),
			RunE: func(*cobra.Command, []string) error { return a.result("%s", text) },
		}
	}
	rm := answer("rm", "Do nothing, since there is no builder to remove", "Nothing to remove; "+none)
	rm.Flags().BoolP("force", "f", false, "has no effect")
	history := &cobra.Command{
		Use: "history", Short: "Say that no history of builds is kept", Example: "  sbx kit builder history ls", DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return hint.With(errors.New("sbx keeps no history of builds"), "to see all of a build's output, add --debug to `sbx create`")
		},
	}
	cmd := group("builder", "Say how kits' images are built", "  sbx kit builder status", answer("status", "Say what builds kits' images", none), rm, history)
	cmd.Hidden = true
	return cmd
}
