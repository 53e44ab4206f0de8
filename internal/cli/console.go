package cli

import (
	"bufio"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/browser"
	"github.com/sbx/sbx/internal/front"
)

func newConsoleCommand(a *app) *cobra.Command {
	var port uint16
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Open the web console, signed in",
		Long: "Open the web console, signed in. It is served on this machine alone, until you press Ctrl-C.\n" +
			"A link signs in once, within five minutes; press Enter for another.",
		Example: "  sbx console\n  sbx console --no-browser --port 3001    # behind ssh -L 3001:localhost:3001",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runConsole(cmd.Context(), a, int(port), !noBrowser)
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "listen on this `PORT`; 0 takes any free one")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the link")
	return cmd
}

func runConsole(ctx context.Context, a *app, port int, open bool) error {
	pass := front.NewPass()
	invite := func(url string) {
		link := pass.Link(url)
		_ = a.result("%s", link) // it serves with nobody reading, too
		if !open {
			return
		}
		if err := browser.Open(link); err != nil {
			a.warn("open the link yourself: %v", err)
		}
	}
	return runServe(ctx, a, front.Config{Host: "127.0.0.1", Port: port, Pass: pass, Ready: func(url string) {
		fmt.Fprintln(a.stderr, "The console runs until Ctrl-C. This link signs in once; Enter gives another.")
		invite(url)
		go func() {
			for lines := bufio.NewScanner(a.stdin); lines.Scan(); {
				invite(url)
			}
		}()
	}})
}
