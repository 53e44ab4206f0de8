package cli

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/logfile"
)

// lineCount is the value of --tail.
type lineCount int

func (c *lineCount) Type() string { return "N" }

func (c *lineCount) String() string {
	if *c == logfile.All {
		return "all"
	}
	return strconv.Itoa(int(*c))
}

func (c *lineCount) Set(text string) error {
	if text == "all" {
		*c = logfile.All
		return nil
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < logfile.All {
		return errors.New("give a number of lines, or all")
	}
	*c = lineCount(count)
	return nil
}

type tailOptions struct {
	tail   lineCount
	follow bool
}

func (o *tailOptions) bind(flags *pflag.FlagSet, tail lineCount) {
	o.tail = tail
	flags.VarP(&o.tail, "tail", "n", "print only the last N lines, or all")
	flags.BoolVarP(&o.follow, "follow", "f", false, "go on printing new lines")
}

type logsOptions struct {
	tailOptions
	timestamps, asJSON bool
	service            string
}

func newLogsCommand(a *app) *cobra.Command {
	var o logsOptions
	cmd := &cobra.Command{
		Use:     "logs SANDBOX",
		Short:   "Print the output of a sandbox's install and startup commands",
		Long:    "Print the output of a sandbox's install and startup commands. The sandbox may be stopped, or still being created.",
		Example: "  sbx logs claude-shop\n  sbx logs claude-shop --follow --tail 20",
		Args:    arguments(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runLogs(cmd.Context(), a, args[0], o) },
	}
	o.bind(cmd.Flags(), logfile.All)
	cmd.Flags().BoolVarP(&o.timestamps, "timestamps", "t", false, "begin each line with the time at which sbx received it")
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print one JSON object a line")
	cmd.Flags().StringVar(&o.service, "service", "", "print the output of this `SERVICE` instead")
	return cmd
}

func runLogs(ctx context.Context, a *app, name string, o logsOptions) error {
	if o.service != "" {
		return runServiceLog(ctx, a, name, o)
	}
	return a.daemon().Output(ctx, name, int(o.tail), o.follow, func(line api.OutputLine) error {
		if o.asJSON {
			return output.WriteLine(a.stdout, line)
		}
		stamp := ""
		if o.timestamps {
			stamp = line.Time.Local().Format(time.RFC3339) + " "
		}
		return a.result("%s%s %s | %s", stamp, line.Kit, strings.TrimPrefix(line.Step, "setup."), strings.ReplaceAll(line.Text, "\t", "    "))
	})
}
