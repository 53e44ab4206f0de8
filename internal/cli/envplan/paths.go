package envplan

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/cli/workspace"
	"github.com/sbx/sbx/internal/envfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// RealPath resolves the links in as much of an absolute path as exists.
func RealPath(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	} else if name = filepath.Clean(name); name == filepath.Dir(name) {
		return name
	}
	return filepath.Join(RealPath(filepath.Dir(name)), filepath.Base(name))
}

func within(folder, name string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(folder, "/")+"/")
}

// Resolve puts real paths in a file, and its buckets in their one spelling,
// so that what is shown is what is used.
func Resolve(f *envfile.File) error {
	if f.Workspace != nil {
		f.Workspace.Path = RealPath(f.Workspace.Path)
	}
	for i, w := range f.AdditionalWorkspaces {
		f.AdditionalWorkspaces[i].Path = RealPath(w.Path)
	}
	for i, entry := range f.Manifest.Entries {
		if entry.Kind == envfile.KindLocal {
			f.Manifest.Entries[i].Local = RealPath(entry.Local)
		}
	}
	for i, mount := range f.Manifest.Mounts {
		location, err := bucket.Parse(mount.Source)
		if err == nil && location.Folder() != "" {
			location, err = bucket.Parse((&url.URL{Scheme: "file", Path: RealPath(location.Folder())}).String())
		}
		if err != nil {
			return fmt.Errorf("the mount at %s: %w", mount.Path, err)
		}
		f.Manifest.Mounts[i].Source = location.String()
	}
	return nil
}

// KitPath is the real path of a kit on this machine, and "" for any other.
func KitPath(reference string) string {
	if filepath.IsAbs(reference) {
		return RealPath(reference)
	}
	if location := kit.OriginOf(reference).Location; filepath.IsAbs(location) {
		return RealPath(location)
	}
	return ""
}

// copied lists the host paths whose content sbx itself brings into the sandbox.
func copied(f *envfile.File) (paths []string) {
	for _, entry := range f.Manifest.Entries {
		if entry.Kind == envfile.KindLocal {
			paths = append(paths, entry.Local)
		}
	}
	for _, mount := range f.Manifest.Mounts {
		if location, err := bucket.Parse(mount.Source); err == nil && location.Folder() != "" {
			paths = append(paths, location.Folder())
		}
	}
	return paths
}

// CheckPaths refuses a resolved file whose paths have come to lead elsewhere,
// or whose copies would expose the user's home or sbx's state.
func CheckPaths(f *envfile.File, h home.Home) error {
	copies := copied(f)
	all := slices.Clone(copies)
	for _, w := range Workspaces(f) {
		all = append(all, w.Source)
	}
	for _, name := range all {
		if now := RealPath(name); now != name {
			return hint.With(fmt.Errorf("%s now leads to %s, which the plan did not show", name, now), "run the command again, and read the new plan")
		}
	}
	protected := []sandbox.Protected{
		{Path: os.Getenv("HOME"), What: "your home directory"},
		{Path: h.Folder, What: "sbx's state", Contents: true},
		{Path: h.BindingsFile, What: "sbx's credential bindings"},
	}
	if account, err := user.Current(); err == nil {
		protected = append(protected, sandbox.Protected{Path: account.HomeDir, What: "your home directory"})
	}
	for _, name := range copies {
		if isMissing(name) { // a host command may yet make it
			continue
		}
		if _, err := sandbox.ResolveMounts([]sandbox.Mount{{Source: name, Target: "/mnt/copy", Extra: true}}, protected); err != nil {
			return hint.With(fmt.Errorf("the manifest: %w", err), "name only the folder that the agent needs")
		}
	}
	return nil
}

func isMissing(name string) bool {
	_, err := os.Lstat(name)
	return errors.Is(err, fs.ErrNotExist)
}

// Workspaces returns a resolved file's mounts. Its paths are not arguments: a colon means nothing.
func Workspaces(f *envfile.File) (all []workspace.Workspace) {
	if f.Workspace == nil {
		return nil
	}
	for _, declared := range slices.Concat([]envfile.AdditionalWorkspace{{Path: f.Workspace.Path}}, f.AdditionalWorkspaces) {
		w := workspace.Workspace{Mount: sandbox.Mount{Source: declared.Path, Target: declared.Target, ReadOnly: declared.ReadOnly}}
		for name := w.Source; isMissing(name); name = filepath.Dir(name) {
			w.Missing = slices.Insert(w.Missing, 0, name)
		}
		all = append(all, w)
	}
	return all
}

// Writable returns the real paths of those files that a sandbox with these mounts could change.
func Writable(files []string, mounts []sandbox.Mount) (paths []string) {
	for _, name := range files {
		name = RealPath(name)
		if slices.ContainsFunc(mounts, func(m sandbox.Mount) bool { return !m.ReadOnly && m.Source != name && within(m.Source, name) }) {
			paths = append(paths, name)
		}
	}
	return paths
}
