package cli

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/sandbox"
)

func newPortCommand(a *app) *cobra.Command {
	return group("port", "Manage the ports that lead into a sandbox", "  sbx port publish claude-shop 8080:3000\n  sbx port ls claude-shop",
		newPortLsCommand(a), newPortPublishCommand(a), newPortUnpublishCommand(a))
}

func newPortLsCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use: "ls SANDBOX", Aliases: []string{"list"},
		Short:   "List a sandbox's published ports",
		Example: "  sbx port ls claude-shop",
		Args:    arguments(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runPorts(cmd.Context(), a, args[0], format) },
	}
	formatFlags(cmd, &format)
	return cmd
}

func runPorts(ctx context.Context, a *app, name string, format output.Format) error {
	box, err := a.daemon().Sandbox(ctx, name)
	if box.Problem != "" {
		a.warn("%s", box.Problem)
	}
	switch {
	case err != nil:
		return err
	case format.Structured():
		return format.Encode(a.stdout, output.List(box.Ports))
	case len(box.Ports) == 0 && box.Status != string(sandbox.StateRunning):
		return a.result("No published ports: sandbox %s is %s", box.Name, box.Status)
	case len(box.Ports) == 0:
		return a.result("No published ports")
	}
	a.noteWhosePorts(box.Ports)
	var rows [][]string
	for _, port := range box.Ports {
		rows = append(rows, []string{port.HostIP, strconv.Itoa(port.HostPort), strconv.Itoa(port.SandboxPort), port.Protocol})
	}
	return output.WriteTable(a.stdout, []string{"HOST IP", "HOST PORT", "SANDBOX PORT", "PROTOCOL"}, rows)
}

func (a *app) showPorts(box api.Sandbox) {
	for _, port := range box.Ports {
		if port.Name == "" {
			a.say("Published %s", portMapping(port))
		} else {
			a.say("Published %s (%s)", portMapping(port), port.Name)
		}
		a.warnIfExposed(port)
	}
	a.noteWhosePorts(box.Ports)
}

func (a *app) noteWhosePorts(ports []api.Port) {
	if isShared() && len(ports) > 0 {
		a.note("these are ports of the shared daemon's machine, not of this one; to lead one here, run `sbx setup ssh`, then: ssh -N -L PORT:localhost:PORT SANDBOX.sbx")
	}
}

func portList(ports []api.Port) string {
	mappings := make([]string, len(ports))
	for i, port := range ports {
		mappings[i] = portMapping(port)
	}
	return strings.Join(mappings, ", ")
}

func portMapping(port api.Port) string {
	return fmt.Sprintf("%s->%d/%s", net.JoinHostPort(port.HostIP, strconv.Itoa(port.HostPort)), port.SandboxPort, port.Protocol)
}
