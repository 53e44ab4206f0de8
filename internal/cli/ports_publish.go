package cli

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/portspec"
)

const portSpecHelp = "SPEC is " + portspec.Syntax + "."

type portChanges struct {
	publish, unpublish []string
	format             output.Format
}

// portChange is one row of the JSON for a change.
type portChange struct {
	api.Port
	Action string `json:"action"`
}

func newPortPublishCommand(a *app) *cobra.Command {
	var o portChanges
	return portChangeCommand(a, &o, &o.publish, &cobra.Command{
		Use:   "publish SANDBOX SPEC...",
		Short: "Lead a port of this machine to a port in a sandbox",
		Long: "Lead a port of this machine to a port in a sandbox, which is started if it is stopped.\n\n" + portSpecHelp + `
The defaults are 127.0.0.1, a free host port and TCP. The service may listen on the
sandbox's loopback only. The port is published again at every start.`,
		Example: "  sbx port publish claude-shop 8080:3000\n  sbx port publish claude-shop 5173 5353:53/udp",
	})
}

func newPortUnpublishCommand(a *app) *cobra.Command {
	var o portChanges
	return portChangeCommand(a, &o, &o.unpublish, &cobra.Command{
		Use:     "unpublish SANDBOX SPEC...",
		Short:   "Close a published port for good",
		Long:    "Close a published port for good.\n\n" + portSpecHelp + "\nWithout a host port, it means every mapping of the sandbox's port.",
		Example: "  sbx port unpublish claude-shop 8080:3000\n  sbx port unpublish claude-shop 3000",
	})
}

func portChangeCommand(a *app, o *portChanges, specs *[]string, cmd *cobra.Command) *cobra.Command {
	cmd.Args = arguments(2, unlimited)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		*specs = args[1:]
		return changePorts(cmd.Context(), a, args[0], *o)
	}
	formatFlags(cmd, &o.format)
	return cmd
}

func newPortsCommand(a *app) *cobra.Command {
	var o portChanges
	cmd := &cobra.Command{
		Use:     "ports SANDBOX",
		Short:   "List, publish or unpublish a sandbox's ports",
		Long:    "List, publish or unpublish a sandbox's ports, as \"sbx port\" does.\n\n" + portSpecHelp,
		Example: "  sbx ports claude-shop --json\n  sbx ports claude-shop --publish 8080:3000",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(o.publish)+len(o.unpublish) == 0 {
				return runPorts(cmd.Context(), a, args[0], o.format)
			}
			return changePorts(cmd.Context(), a, args[0], o)
		},
	}
	cmd.Flags().StringSliceVarP(&o.publish, "publish", "p", nil, "publish the port in `SPEC` (repeatable)")
	cmd.Flags().StringSliceVar(&o.unpublish, "unpublish", nil, "unpublish the port in `SPEC` (repeatable)")
	formatFlags(cmd, &o.format)
	return cmd
}

// changePorts unpublishes first, so that one command can lead a host port elsewhere.
func changePorts(ctx context.Context, a *app, name string, o portChanges) error {
	if _, err := portspec.ParseAll(slices.Concat(o.unpublish, o.publish)); err != nil {
		return err
	}
	var changes []portChange
	var failure error
	if len(o.unpublish) > 0 {
		closed, err := a.daemon().UnpublishPorts(ctx, name, o.unpublish)
		if err != nil {
			return err
		}
		for _, port := range closed {
			changes = append(changes, portChange{port, "unpublished"})
		}
	}
	if len(o.publish) > 0 {
		var opened []api.Port
		if opened, failure = a.daemon().PublishPorts(ctx, name, o.publish); failure != nil && len(changes) == 0 {
			return failure
		}
		for _, port := range opened {
			changes = append(changes, portChange{port, "published"})
			a.warnIfExposed(port)
		}
		a.noteWhosePorts(opened)
		a.showStartupFailures(ctx, name, 0)
	}
	if err := a.printPortChanges(changes, o.format); err != nil {
		return err
	}
	return failure
}

func (a *app) printPortChanges(changes []portChange, format output.Format) error {
	if format.Structured() {
		return format.Encode(a.stdout, output.List(changes))
	}
	return results(a, changes, func(change portChange) string {
		return strings.ToUpper(change.Action[:1]) + change.Action[1:] + " " + portMapping(change.Port)
	})
}

func (a *app) warnIfExposed(port api.Port) {
	if address, err := netip.ParseAddr(port.HostIP); err == nil && !address.IsLoopback() {
		a.warn("other machines can reach %s, which the service takes for a local client", portMapping(port))
	}
}

// notePortsIgnored names each -p that an existing sandbox lacks.
func (a *app) notePortsIgnored(specs []string, box *api.SandboxDetail) {
	missing := slices.DeleteFunc(slices.Clone(specs), func(spec string) bool { return slices.Contains(box.Published, spec) })
	if len(missing) > 0 {
		a.warn("sandbox %s exists, so -p is ignored; to publish the port, run: %s", box.Name,
			plaintext.ShellWords(append([]string{"sbx", "port", "publish", box.Name}, missing...)...))
	}
}

// readPorts checks -p, and spells each port as the daemon does.
func readPorts(specs []string) ([]string, error) {
	mappings, err := portspec.ParseAll(specs)
	return portspec.FormatAll(mappings), err
}
