package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/launcher"
	"github.com/sbx/sbx/internal/version"
)

func newVersionCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Long:    "Print the version. JSON and YAML also describe the daemon, which this command never starts.",
		Example: "  sbx version\n  sbx version --json",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runVersion(cmd.Context(), a, format) },
	}
	formatFlags(cmd, &format)
	return cmd
}

func versionLine() string {
	number, revision := version.Current()
	return "sbx version: " + number + " " + revision
}

func runVersion(ctx context.Context, a *app, format output.Format) error {
	if !format.Structured() {
		return a.result("%s", versionLine())
	}
	type build struct {
		State      string `json:"state,omitempty"`
		Version    string `json:"version,omitempty"`
		Revision   string `json:"revision,omitempty"`
		APIVersion string `json:"api_version,omitempty"`
	}
	var client build
	client.Version, client.Revision = version.Current()
	state, daemon, _ := a.daemonState(ctx)
	server := build{state, daemon.Version, daemon.Revision, daemon.APIVersion}
	return format.Encode(a.stdout, map[string]build{"client": client, "server": server})
}

// daemonState is running, stopped or, with an error, unknown.
func (a *app) daemonState(ctx context.Context) (string, api.Daemon, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 5*time.Second, errors.New("the daemon did not answer within 5 seconds"))
	defer cancel()
	daemon, err := a.runningDaemon().Daemon(ctx)
	switch {
	case err == nil:
		return "running", daemon, nil
	case errors.Is(err, launcher.ErrNotRunning):
		return "stopped", daemon, nil
	}
	return "unknown", daemon, err
}
