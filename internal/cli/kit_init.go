package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/newfile"
	"github.com/sbx/sbx/internal/cli/starter"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/spec"
)

func newKitInitCommand(a *app) *cobra.Command {
	var o starter.Kit
	cmd := &cobra.Command{
		Use:     "init [FOLDER]",
		Short:   "Start a new kit",
		Long:    "Write a short spec.yaml that runs as it is, in FOLDER or here. Nothing is overwritten.",
		Example: "  sbx kit init my-kit\n  sbx kit init my-agent --extends claude",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.Extends != "" && o.Kind == spec.KindMixin {
				return usageError(cmd, errors.New("--extends makes a sandbox kit, not a mixin"))
			}
			return runKitInit(cmd.Context(), a, append(args, ".")[0], o)
		},
	}
	flags := cmd.Flags()
	flags.Var(oneOf(&o.Kind, spec.KindMixin, spec.KindSandbox), "kind", "an addition to any agent, or a whole agent (default mixin)")
	flags.StringVar(&o.Name, "name", "", "the kit's `NAME` (default from the folder)")
	flags.StringVar(&o.Extends, "extends", "", "inherit from this `AGENT`: a built-in one, or a sandbox kit's folder")
	return cmd
}

func runKitInit(ctx context.Context, a *app, folder string, o starter.Kit) error {
	absolute, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	for _, name := range []string{"spec.yaml", "spec.yml"} {
		if _, err := os.Lstat(filepath.Join(folder, name)); err == nil {
			return hint.With(fmt.Errorf("%s already exists", filepath.Join(folder, name)), "give a folder that holds no kit yet")
		}
	}
	o.Name = cmp.Or(o.Name, starter.NameFor(filepath.Base(absolute)))
	if o.Extends != "" {
		o.Kind = spec.KindSandbox
		if o.Extends, err = a.parentReference(ctx, o.Extends, absolute); err != nil {
			return err
		}
	}
	o.Kind = cmp.Or(o.Kind, spec.KindMixin)
	text, err := o.Spec()
	if err != nil {
		return err
	}
	_, problems := spec.Parse(text, spec.ParseOptions{})
	if i := slices.IndexFunc(problems, func(p spec.Problem) bool { return !p.Warning }); i >= 0 {
		return hint.With(fmt.Errorf("%s: %s", problems[i].Field, problems[i].Message), "choose another --%s", problems[i].Field)
	}
	path := filepath.Join(folder, "spec.yaml")
	if err := newfile.Write(path, text, 0o644); err != nil {
		return hint.With(err, "give a folder that you may write in")
	}
	reference := filepath.Clean(folder)
	if !filepath.IsAbs(reference) && reference != "." && !strings.HasPrefix(reference+"/", "../") {
		reference = "./" + reference
	}
	try := []string{"sbx", "run", reference}
	if o.Kind == spec.KindMixin {
		try = []string{"sbx", "run", "shell", "--kit", reference}
	}
	err = a.result("Created %s (%s kit %s)", path, o.Kind, o.Name)
	a.say("Try it with: %s", plaintext.ShellWords(try...))
	return err
}

// parentReference names a parent as the spec in folder must: relative to itself.
func (a *app) parentReference(ctx context.Context, reference, folder string) (string, error) {
	parent, err := (&kitLoader{app: a}).load(ctx, reference, kit.LoadOptions{})
	switch {
	case err != nil:
		return "", err
	case !headingOf(parent).isAgent():
		return "", hint.With(fmt.Errorf("%s is not a sandbox kit", kit.Redact(reference)), "--extends takes an agent; list the built-in ones with: sbx kit ls")
	case isBuiltin(parent), kit.IsRemote(parent.Reference):
		return parent.Reference, nil
	}
	relative, err := filepath.Rel(folder, parent.Reference)
	if !strings.HasPrefix(relative+"/", "../") {
		relative = "./" + relative
	}
	return relative, err
}
