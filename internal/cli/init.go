package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/apply"
	"github.com/sbx/sbx/internal/cli/newfile"
	"github.com/sbx/sbx/internal/cli/starter"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
)

func newInitCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "init [FOLDER]",
		Short:   "Write an agent, an environment and a deployment to start from",
		Long:    "Write three files for `sbx apply`, in FOLDER or here, named after the folder. The\ndeployment is paused. Nothing is overwritten.",
		Example: "  sbx init helper && sbx apply helper && sbx chat helper",
		Args:    arguments(0, 1),
		RunE:    func(_ *cobra.Command, args []string) error { return runInit(a, cmp.Or(append(args, ".")...)) },
	}
}

func runInit(a *app, folder string) error {
	absolute, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	name := starter.NameFor(filepath.Base(absolute))
	if slices.Contains(kit.Builtins(), name) { // which `sbx chat` would no longer reach
		name = "my-" + name
	}
	files := apply.Starter(folder, name)
	for _, file := range files {
		if _, err := os.Lstat(file.Path); err == nil {
			return hint.With(fmt.Errorf("%s already exists", file.Path), "give another folder; nothing was written")
		}
	}
	for i, file := range files {
		if err := newfile.Write(file.Path, file.Content, 0o644); err != nil {
			for _, written := range files[:i] {
				_ = os.Remove(written.Path) // the first error says more
			}
			return hint.With(err, "give a folder that you may write in")
		}
	}
	err = results(a, files, func(file apply.StarterFile) string { return "Created " + file.Path })
	a.say("Try it with: %s && %s", plaintext.ShellWords("sbx", "apply", folder), plaintext.ShellWords("sbx", "chat", name))
	return err
}
