package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/kit"
)

func newKitPackCommand(a *app) *cobra.Command {
	var file string
	var fetch fetchOptions
	cmd := &cobra.Command{
		Use:   "pack FOLDER",
		Short: "Write a kit as a ZIP",
		Long: `Validate a kit and write it as a ZIP, with its build context and the kits that it
names by relative paths. The same kit gives the same bytes. A ZIP cannot be signed.`,
		Example: "  sbx kit pack ./team-config\n  sbx kit pack ./team-config -o dist/team-config-1.0.zip",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := noEmptyFlag(cmd, "output"); err != nil {
				return err
			}
			return runKitPack(cmd.Context(), a, args[0], file, fetch)
		},
	}
	cmd.Flags().StringVarP(&file, "output", "o", "", "the `FILE` to write (default NAME.zip)")
	fetch.bind(cmd.Flags())
	return cmd
}

func runKitPack(ctx context.Context, a *app, reference, file string, fetch fetchOptions) error {
	source, err := a.loadForPublishing(ctx, reference, fetch)
	if err != nil {
		return err
	}
	file = cmp.Or(file, zipName(source))
	if err := saveZIP(withoutFile(source, file), file); err != nil {
		return err
	}
	if len(source.Signatures) > 0 {
		a.note("the kit's signature is not in the ZIP; git and `sbx kit push --sign` carry one")
	}
	return a.result("Packed %s into %s", kit.Redact(reference), file)
}

// loadForPublishing holds only fetched kits to the trust policy's sources, and
// asks for no signature: nothing runs, and the kit may be about to get one.
func (a *app) loadForPublishing(ctx context.Context, reference string, fetch fetchOptions) (kit.Source, error) {
	policy, err := fetch.loader(a).policy()
	if err != nil {
		return kit.Source{}, err
	}
	remote, err := a.kitRemote(fetch.offline)
	if err != nil {
		return kit.Source{}, err
	}
	source, err := kit.Load(ctx, asPath(reference), kit.LoadOptions{Remote: remote, Admit: func(origin kit.Origin) error {
		if filepath.IsAbs(origin.Location) {
			return nil
		}
		return policy.Admit(origin)
	}})
	if err != nil {
		return kit.Source{}, err
	}
	return source, checkNoSigningKey(source)
}

// asPath lets a folder's bare name stand for it, even if a built-in kit has that
// name. No folder can pose as a kit in a registry.
func asPath(reference string) string {
	_, err := os.Stat(reference)
	mistyped := reference != "" && !strings.ContainsAny(reference, "/:@") && !slices.Contains(kit.Builtins(), reference)
	if filepath.IsAbs(reference) || kit.IsRemote(reference) || err != nil && !mistyped {
		return reference
	}
	return "./" + reference
}

// checkNoSigningKey catches `sbx kit keygen` having been run inside a build context.
func checkNoSigningKey(source kit.Source) error {
	members, err := source.Members()
	for _, member := range members {
		trees := map[string][]kit.File{"": member.Source.Files}
		if build := member.Source.Context; build != nil {
			trees[build.Dir] = build.Files
		}
		for dir, files := range trees {
			for _, file := range files {
				if member.Source.Origin.Kind == kit.OriginDirectory && signature.IsEncryptedKey(file.Content) {
					return hint.With(fmt.Errorf("%s is a private signing key, and would be published with the kit", path.Join(member.Source.Reference, dir, file.Path)),
						"move it out of the kit")
				}
			}
		}
	}
	return err
}

// withoutFile keeps the last run's ZIP out of the next, when it lies inside the kit.
func withoutFile(source kit.Source, file string) kit.Source {
	written, err := os.Stat(file)
	if err != nil || source.Origin.Kind != kit.OriginDirectory {
		return source
	}
	without := func(dir string, files []kit.File) []kit.File {
		return slices.DeleteFunc(slices.Clone(files), func(f kit.File) bool {
			info, err := os.Stat(filepath.Join(source.Origin.Location, dir, f.Path))
			return err == nil && os.SameFile(info, written) && bytes.HasPrefix(f.Content, []byte("PK"))
		})
	}
	source.Files = without("", source.Files)
	if source.Context != nil {
		source.Context = &kit.BuildContext{Dir: source.Context.Dir, Files: without(source.Context.Dir, source.Context.Files)}
	}
	return source
}

func zipName(source kit.Source) string { return cmp.Or(source.Name(), "kit") + ".zip" }

func saveZIP(source kit.Source, file string) error {
	var packed bytes.Buffer
	if err := kit.Pack(source, &packed); err != nil {
		return err
	}
	return replaceFile(file, packed.Bytes())
}

// replaceFile follows no link, which a sandbox may have left in a workspace.
func replaceFile(file string, content []byte) error {
	if info, err := os.Lstat(file); err == nil && !info.Mode().IsRegular() {
		return hint.With(errors.New(file+" exists, and is not a plain file"), "move it away, and try again")
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return atomicfile.Write(file, content, 0o644)
}
