package cli

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/sbx/sbx/internal/cli/planview"
	"github.com/sbx/sbx/internal/cli/workspace"
)

// dryRun prints what an order would create. It asks nothing of the daemon.
func (a *app) dryRun(ctx context.Context, o *order, agentArgs []string) error {
	if o.plan == nil {
		return cmp.Or(o.notNew, noAgentError())
	}
	flags := planview.Flags{
		Template: o.template, Runtime: o.runtime, CPUs: o.cpus, MemoryBytes: o.request.MemoryBytes, GPU: o.gpu,
		DenyNetwork: o.request.DenyNetwork, AgentArgs: agentArgs, Publish: o.request.Publish,
	}
	flags.Companions = o.companions(o.plan)
	for _, mount := range o.request.Workspaces {
		flags.Workspaces = append(flags.Workspaces, workspace.Format(mount))
	}
	hidden, private, shieldErr := o.plannedShield()
	if shieldErr != nil {
		return shieldErr
	}
	flags.Hidden, flags.Private = hidden, private
	for _, entry := range o.request.Env {
		name, _, _ := strings.Cut(entry, "=")
		flags.EnvNames = append(flags.EnvNames, name)
	}
	for _, warning := range o.plan.Warnings {
		a.warn("%s", warning)
	}
	signed := o.loader.signers(ctx, o.request.Kits...)
	if o.format.Structured() {
		return o.format.Encode(a.stdout, planview.Structured(o.plan, flags, signed))
	}
	_, err := io.WriteString(a.stdout, planview.Text(o.plan, flags, signed))
	return err
}
