package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/kit"
)

const whatRecreateLoses = "its installed packages, and its files outside the workspaces and volumes"

type recreateOptions struct {
	changeOptions
	containerOptions
	kits   []string
	noKits bool
}

func newRecreateCommand(a *app) *cobra.Command {
	var o recreateOptions
	cmd := &cobra.Command{
		Use:   "recreate SANDBOX",
		Short: "Give a sandbox a fresh container, with the same kits or others",
		Long: "Give a sandbox a fresh container. It keeps its workspaces, volumes, agent history,\nrules and secrets. It loses " + whatRecreateLoses + `.

With --kit, the mixins are exactly those given, and a sandbox kit among them replaces
the agent. Every kit that stays is read again; one that is gone, or that --offline
cannot load, stays as it is. A failure puts the old container back. Without a
terminal, it needs --yes or --force.

` + referenceHelp,
		Example: "  sbx recreate claude-shop\n  sbx recreate claude-shop --kit ./examples/team-config -m 8g",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.noKits && len(o.kits) > 0 {
				return usageError(cmd, errors.New("--kit and --no-kits exclude each other"))
			}
			if cmd.Flags().Changed("cpus") && o.cpus == 0 {
				return hint.With(errors.New("recreate can change a CPU limit, but not lift it"), "give the number of CPUs that the engine has")
			}
			return runRecreate(cmd.Context(), a, args[0], o)
		},
	}
	flags := cmd.Flags()
	o.changeOptions.bind(flags)
	o.containerOptions.bind(flags)
	flags.StringArrayVar(&o.kits, "kit", nil, "use this `KIT` in place of the sandbox's mixins (repeatable)")
	flags.BoolVar(&o.noKits, "no-kits", false, "drop every mixin")
	return cmd
}

func runRecreate(ctx context.Context, a *app, name string, o recreateOptions) (err error) {
	request := api.ChangeRequest{Template: o.template, CPUs: o.cpus, Pull: o.pull}
	if request.MemoryBytes, err = o.checkLimits(); err != nil {
		return err
	}
	if request.KitArgs, err = o.kitArgs.Collect(); err != nil {
		return err
	}
	box, err := a.daemon().Sandbox(ctx, name)
	if err != nil {
		return err
	}
	if len(box.Kits) == 0 {
		return errNoKits()
	}
	options := kit.LoadOptions{Args: request.KitArgs, Remembered: box.Plan.GivenArgs()}
	if request.Kits, err = a.newKitSet(ctx, box.Kits, o, options); err != nil {
		return err
	}
	file, err := settings.LoadOrg()
	if err != nil {
		return err
	}
	if request.Kits, request.KitArgs, err = o.loader(a).withMandatory(ctx, file, request.Kits, request.KitArgs); err != nil {
		return err
	}
	return a.change(ctx, box, request, o.changeOptions, "Sandbox "+box.Name+" recreated")
}

// newKitSet returns the agent's kit and then the mixins.
func (a *app) newKitSet(ctx context.Context, stored []kit.Source, o recreateOptions, options kit.LoadOptions) ([]kit.Source, error) {
	loader := o.loader(a)
	given, err := loader.loadAll(ctx, o.kits, options)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(given, func(source kit.Source) bool { return headingOf(source).isAgent() }); i >= 0 {
		return slices.Concat(given[i:i+1], given[:i], given[i+1:]), nil
	}
	if o.noKits || len(given) > 0 {
		stored = stored[:1]
	}
	var kept []kit.Source
	for _, old := range stored {
		source, err := loader.load(ctx, old.Reference, options)
		switch {
		case errors.Is(err, kit.ErrNotFound), errors.Is(err, kit.ErrOffline):
			a.note("using the sandbox's own copy of kit %s: %v", headingOf(old).Name, err)
			source, err = old, loader.check(ctx, old)
		case loader.couldNotFetch(ctx, err):
			err = hint.With(err, "%s", strings.TrimSpace(hint.Of(err)+"\nTo keep the sandbox's own copy, add --offline"))
		}
		if err != nil {
			return nil, adviseDropping(err, old)
		}
		kept = append(kept, source)
	}
	return append(kept, given...), nil
}
