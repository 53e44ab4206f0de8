package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/diagnose"
	"github.com/sbx/sbx/internal/launcher"
)

const issueFormat = "github-issue"

func newDiagnoseCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:   "diagnose",
		Short: "Check this installation, and name the fix for each fault",
		Long: `Check the engine, daemon, guest, capture, secrets, disk, state and settings, and name
the fix for each fault. It starts the daemon if it can, repairs nothing, prints no
secret and sends nothing anywhere. The exit code is 1 if a check fails.`,
		Example: "  sbx diagnose\n  sbx diagnose --json\n  sbx diagnose --format github-issue > report.md",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("output") && (cmd.Flags().Changed("json") || cmd.Flags().Changed("format")) {
				return usageError(cmd, errors.New("--output is the old name of --format; give the format once"))
			}
			return runDiagnose(cmd.Context(), a, format)
		},
	}
	formatFlags(cmd, &format)
	flags := cmd.Flags()
	formats := oneOf((*string)(&format), string(output.Table), string(output.JSON), string(output.YAML), issueFormat)
	flags.Lookup("format").Value, flags.Lookup("format").Usage = formats, "how to print; github-issue is Markdown for a bug report"
	flags.VarP(formats, "output", "o", "")
	hide(flags, "output")
	cloudFlags(flags, "upload")
	return cmd
}

func runDiagnose(ctx context.Context, a *app, format output.Format) (err error) {
	report := diagnose.Run(ctx, os.Getenv, a.client(launcher.Launcher.Connect))
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case format == issueFormat:
		err = report.WriteIssue(a.stdout, os.Getenv("HOME"))
	case format.Structured():
		err = format.Encode(a.stdout, report)
	default:
		err = report.WriteText(a.stdout)
	}
	if err == nil && report.Summary[diagnose.Fail] > 0 {
		return exitStatus(exitFailure)
	}
	return err
}
