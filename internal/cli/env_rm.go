package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/envplan"
	"github.com/sbx/sbx/internal/hint"
)

type envRmOptions struct {
	envFileOptions
	force, prune bool
}

func newEnvRmCommand(a *app) *cobra.Command {
	var o envRmOptions
	cmd := &cobra.Command{
		Use: "rm [PATH...]", Aliases: []string{"remove"},
		Short:   "Remove an environment's sandbox",
		Long:    "Remove an environment's sandbox, after its preRemove commands. It loses\n" + whatRmLoses + ".\n\n" + envPathHelp,
		Example: "  sbx env rm\n  sbx env rm --force --prune-bindings",
		RunE: func(cmd *cobra.Command, paths []string) error {
			e, err := loadEnvironment(cmd, paths, o.envFileOptions)
			if err != nil {
				return err
			}
			return runEnvRm(cmd.Context(), a, e, o)
		},
	}
	flags := cmd.Flags()
	o.bind(flags)
	o.bindSkip(flags)
	bindForce(flags, &o.force, "approve the plan, and remove the sandbox even if it is in use or holds unfetched work")
	flags.BoolVar(&o.prune, "prune-bindings", false, "also remove all bindings of the services under bindings, which other sandboxes may use")
	return cmd
}

func runEnvRm(ctx context.Context, a *app, e *environment, o envRmOptions) error {
	box, err := a.findEnvSandbox(ctx, e)
	if err != nil {
		return err
	}
	prune := o.prune && len(e.Bindings) > 0
	if prune && isShared() {
		return hint.With(errors.New("the bindings of a shared daemon cannot be removed from here"), "leave them, or else "+onTheServer)
	}
	var question string
	var holdsWork bool
	switch {
	case box != nil:
		question = fmt.Sprintf("Remove %s? It loses %s.", box.Name, whatRmLoses)
		holdsWork = len(a.nameUnfetched(ctx, []string{box.Name}, o.force)) > 0
	case prune: // a creation that failed may have left them
		question, e.Lifecycle.PreRemove = fmt.Sprintf("There is no sandbox %s. Remove the bindings?", e.Name), nil
	default:
		return errNoEnvSandbox(e)
	}
	if plan := envplan.Removal(e.File, prune); len(plan.Items) > 0 {
		fmt.Fprint(a.stderr, plan.Text())
	}
	if err := a.confirm(ctx, o.force, question); err != nil {
		return err
	}
	if box != nil {
		if err := a.removeEnvSandbox(ctx, e, box, o.force, holdsWork); err != nil {
			return err
		}
	}
	if !prune {
		return nil
	}
	if err := e.removeBindings(); err != nil {
		return err
	}
	return a.result("Bindings of %s removed", strings.Join(slices.Sorted(maps.Keys(e.Bindings)), ", "))
}

// removeEnvSandbox takes holdsWork to mean that the user has seen what is lost.
func (a *app) removeEnvSandbox(ctx context.Context, e *environment, box *api.SandboxDetail, force, holdsWork bool) error {
	if err := a.runLifecycle(ctx, e, envplan.PreRemove, e.Lifecycle.PreRemove); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		a.warn("%v", err)
	}
	a.nameHostRunChanges(ctx, box.ID)
	if _, err := a.removeSandbox(ctx, box.ID, a.fetchedProof(box.Name), force, holdsWork); err != nil {
		return err
	}
	e.state.DropOrigin(box.Name)
	_ = a.result("Sandbox %s removed", box.Name) // a closed stdout is no reason to skip the rest
	return nil
}
