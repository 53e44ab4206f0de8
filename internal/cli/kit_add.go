package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
)

func newKitAddCommand(a *app) *cobra.Command {
	var o changeOptions
	cmd := &cobra.Command{
		Use:   "add SANDBOX KIT",
		Short: "Add a mixin to a sandbox, keeping all that it holds",
		Long: `Add a mixin to a sandbox. Its processes end; its files, packages, volumes and agent
history stay. A failure puts the old container back.

The mixin may set variables, allow hosts, run install commands and add instructions.
For any other kit, use sbx recreate.

` + referenceHelp,
		Example: "  sbx kit add claude-shop ./my-tools --kit-arg release=2",
		Args:    arguments(2, 2),
		RunE:    func(cmd *cobra.Command, args []string) error { return runKitAdd(cmd.Context(), a, args[0], args[1], o) },
	}
	o.bind(cmd.Flags())
	return cmd
}

func runKitAdd(ctx context.Context, a *app, name, reference string, o changeOptions) error {
	args, err := o.kitArgs.Collect()
	if err != nil {
		return err
	}
	mixin, err := o.loader(a).load(ctx, reference, kit.LoadOptions{Args: args})
	if err != nil {
		return err
	}
	box, err := a.daemon().Sandbox(ctx, name)
	if err != nil {
		return err
	}
	if _, err := kit.Add(box.Kits, box.Plan, mixin, args); err != nil {
		return adviseRecreating(err, box, mixin, args, o)
	}
	done := fmt.Sprintf("Kit %s added to sandbox %s", headingOf(mixin).Name, box.Name)
	return a.change(ctx, box, api.ChangeRequest{Add: &mixin, KitArgs: args}, o, done)
}

// adviseRecreating gives a refusal the exact command that applies the mixin, if there is one.
func adviseRecreating(refusal error, box api.SandboxDetail, mixin kit.Source, args map[string]string, o changeOptions) error {
	kits, name := slices.Clone(box.Kits), headingOf(mixin).Name
	if i := slices.IndexFunc(kits, func(old kit.Source) bool { return headingOf(old).Name == name }); i > 0 {
		kits[i] = mixin
	} else {
		kits = append(kits, mixin)
	}
	if _, err := kit.Compose(kits, kit.ComposeOptions{Args: args, Remembered: box.Plan.GivenArgs()}); err != nil {
		return refusal
	}
	command := []string{"sbx", "recreate", box.Name}
	for _, source := range kits[1:] {
		command = append(command, "--kit", source.Reference)
	}
	return hint.With(refusal, "a fresh container can take it; the sandbox loses %s:\n  %s",
		whatRecreateLoses, plaintext.ShellWords(append(command, o.kitArgs.Words()...)...))
}
