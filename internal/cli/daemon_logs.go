package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/logfile"
)

func newDaemonLogsCommand(a *app) *cobra.Command {
	var o tailOptions
	cmd := &cobra.Command{
		Use:     "logs",
		Short:   "Print the daemon's log, whether or not it is running",
		Example: "  sbx daemon logs -n 20 --follow",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := locateDaemon()
			if err != nil {
				return err
			}
			reader := logfile.Reader{Path: l.Home.DaemonLog(), Rotated: l.Home.RotatedDaemonLogs(), Tail: int(o.tail), Follow: func() bool { return o.follow }}
			return reader.Lines(cmd.Context(), func(line string) error { return a.result("%s", line) })
		},
	}
	o.bind(cmd.Flags(), 100)
	return cmd
}

func newLogLevelCommand(a *app) *cobra.Command {
	var format output.Format
	change := func(cmd *cobra.Command, wanted api.LogLevels) error {
		levels, err := a.daemon().SetLogLevels(cmd.Context(), wanted)
		switch {
		case err != nil:
			return err
		case format.Structured():
			return format.Encode(a.stdout, levels)
		}
		_, err = fmt.Fprintf(a.stdout, "general: %s\nproxy: %s\n", levels.General, levels.Proxy)
		return err
	}
	set := &cobra.Command{
		Use:     "set proxy|general|all LEVEL",
		Short:   "Log at debug, info, warn or error, until the daemon stops",
		Example: "  sbx daemon log-level set proxy debug",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			level := strings.ToLower(args[1])
			wanted, known := map[string]api.LogLevels{"proxy": {Proxy: level}, "general": {General: level}, "all": {General: level, Proxy: level}}[args[0]]
			if !known || level == "" {
				return usageError(cmd, fmt.Errorf("the form is: %s", cmd.UseLine()))
			}
			return change(cmd, wanted)
		},
	}
	cmd := group("log-level", "Show or change how much the daemon logs", "  sbx daemon log-level\n  sbx daemon log-level set all debug", set)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return change(cmd, api.LogLevels{}) }
	formatFlags(cmd, &format)
	formatFlags(set, &format)
	return cmd
}
