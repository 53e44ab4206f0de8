// Package sending packs the workspaces that a sandbox gets as copies, where it
// cannot mount the user's folders. Start with [Prepare].
package sending

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/checkout"
	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/safegit"
	"github.com/sbx/sbx/internal/shield"
	"github.com/sbx/sbx/sandbox"
)

// Prepare makes the checks that the daemon makes of a folder that it mounts, and
// returns the paths to leave out: the shield's, and those of each .sbxignore.
func Prepare(mounts []sandbox.Mount, asked sandbox.Shield, protected []sandbox.Protected) (omitted []string, err error) {
	for _, mount := range mounts {
		if info, err := os.Stat(mount.Source); err == nil && !info.IsDir() {
			return nil, hint.With(fmt.Errorf("%s cannot be sent: it is not a folder", mount.Source), "name the folder that holds it, or bring it in afterwards with `sbx cp`")
		}
		if err := sandbox.CheckSendable(mount.Source, protected); err != nil {
			return nil, err
		}
	}
	resolved, err := shield.Resolve(sandbox.Shield{Hidden: asked.Hidden, Private: asked.Private}, mounts)
	if err != nil {
		return nil, err
	}
	omitted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(resolved.Hidden, resolved.Private))))
	for _, mount := range mounts {
		for _, name := range omitted {
			if strings.HasPrefix(mount.Source+"/", name+"/") {
				return nil, hint.With(fmt.Errorf("%s cannot be kept from the sandbox while %s is a workspace", name, mount.Source),
					"drop that workspace, or take the path out of --hide, --private and .sbxignore")
			}
		}
	}
	return omitted, nil
}

// Pack writes what a mount's volume starts with: the folder without the omitted
// paths, or for a clone the repository's objects and refs, drafted below temp.
func Pack(ctx context.Context, w io.Writer, mount sandbox.Mount, omitted []string, temp string) error {
	if mount.CloneAt == "" {
		return packFolder(w, mount.Source, omitted)
	}
	if err := os.MkdirAll(temp, 0o700); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(temp, "sent-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := safegit.Repository(mount.Source).Export(ctx, draft, checkout.NetworkAddress); err != nil {
		return hint.With(fmt.Errorf("cannot send the repository: %w", err), "check it with `git fsck`")
	}
	return packFolder(w, draft, nil)
}

func packFolder(w io.Writer, folder string, omitted []string) error {
	source, err := filecopy.Open(os.OpenRoot, folder+"/", false)
	if err != nil {
		return err
	}
	defer source.Close()
	// On a file system that ignores case, a path may be written otherwise than it is listed.
	source.Omit = func(name string) bool {
		return slices.ContainsFunc(omitted, func(other string) bool {
			return name == other || strings.EqualFold(name, other) && sameFile(name, other)
		})
	}
	return filecopy.Pack(w, source)
}

func sameFile(a, b string) bool {
	first, err := os.Lstat(a)
	if err != nil {
		return false
	}
	second, err := os.Lstat(b)
	return err == nil && os.SameFile(first, second)
}

// Warnings says what the user may not expect of a workspace that is sent.
func Warnings(ctx context.Context, mount sandbox.Mount, omitted []string) (warnings []string) {
	repository, own := safegit.Repository(mount.Source), filepath.Join(mount.Source, ".git")
	if mount.CloneAt == "" && slices.Contains(omitted, own) {
		return nil
	}
	if committed := repository.Committed(ctx, omitted); len(committed) > 0 {
		warnings = append(warnings, shield.CommittedWarning(committed))
	}
	if mount.CloneAt != "" {
		return warnings
	}
	if info, err := os.Lstat(own); err == nil && !info.IsDir() {
		return []string{"git will not work in the copy of " + mount.Source + ", whose repository lies elsewhere; send the main checkout instead"}
	}
	if settings := repository.Logins(ctx); len(settings) > 0 && !slices.Contains(omitted, filepath.Join(own, "config")) {
		warnings = append(warnings, shield.LoginsWarning(mount.Source, settings))
	}
	return warnings
}
