package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
)

// Shield keeps parts of the workspaces from a sandbox. Its paths are the
// host's, absolute and free of links.
type Shield struct {
	// Hidden files and folders are empty and read-only inside, if they exist.
	Hidden []string `json:"hidden,omitempty"`
	// Private folders are volumes inside. They must exist at every start.
	Private []string `json:"private,omitempty"`
	// ReadOnly files cannot be changed inside, if they exist.
	ReadOnly []string `json:"read_only,omitempty"`
	// Omitted paths were left out of a workspace that was sent. They are only names here.
	Omitted []string `json:"omitted,omitempty"`
}

// The empty things in [Host.MaskFolder].
const (
	emptyFile   = "file"
	emptyFolder = "folder"
)

// Check refuses a shield that cannot be laid over these mounts.
func (s Shield) Check(mounts []Mount) error {
	mounts = SharedMounts(mounts)
	for _, name := range slices.Concat(s.Hidden, s.Private) {
		for _, mount := range mounts {
			covered := slices.ContainsFunc(views(mounts, name), func(v view) bool { return within(v.target, mount.Target) })
			if covered || within(name, mount.Source) {
				return hint.With(fmt.Errorf("%s cannot be kept from the sandbox while %s is a workspace", name, mount.Source),
					"drop that workspace, or take the path out of --hide, --private and .sbxignore")
			}
		}
	}
	for _, name := range s.Private {
		if slices.ContainsFunc(s.Hidden, func(hidden string) bool { return within(hidden, name) }) {
			return hint.With(fmt.Errorf("%s cannot be both hidden and private", name), "--private alone already keeps your files there from the sandbox")
		}
		if info, found := plainPath(name); !found || !info.IsDir() {
			return hint.With(fmt.Errorf("the private folder %s is missing, or is not a real folder", name),
				"sbx adds nothing to your project, so make it first: %s", plaintext.ShellWords("mkdir", "-p", name))
		}
	}
	return nil
}

// plainPath describes a path that exists and has no link in it.
func plainPath(name string) (fs.FileInfo, bool) {
	if resolved, err := filepath.EvalSymlinks(name); err != nil || resolved != name {
		return nil, false
	}
	info, err := os.Lstat(name)
	return info, err == nil
}

// view is one place where the sandbox sees a host path.
type view struct {
	mount  Mount
	target string
}

// views lists where a host path shows, strictly below a mount's own folder.
func views(mounts []Mount, name string) (found []view) {
	for _, mount := range mounts {
		if name == mount.Source || !within(mount.Source, name) {
			continue
		}
		target := path.Join(mount.Target, strings.TrimPrefix(name, mount.Source))
		if mounts[deepestMount(mounts, target)] == mount {
			found = append(found, view{mount, target})
		}
	}
	return found
}

// deepestMount is the index of the mount that a sandbox path lies in, or -1.
func deepestMount(mounts []Mount, inside string) int {
	deepest := -1
	for i, mount := range mounts {
		if within(mount.Target, inside) && (deepest < 0 || len(mount.Target) > len(mounts[deepest].Target)) {
			deepest = i
		}
	}
	return deepest
}

// privateVolumes are the volumes that lie over the private folders.
func (c Config) privateVolumes() (volumes []Volume) {
	for _, name := range c.Shield.Private {
		for _, v := range views(c.Instance.shared(), name) {
			volumes = append(volumes, Volume{Path: v.target})
		}
	}
	return volumes
}

// coverSet holds covers by their targets.
type coverSet map[string]Mount

// add also pins the folders above the target. A mount point cannot be renamed,
// but its parent can, which would leave the path uncovered at the next start.
func (set coverSet) add(v view, source string, readOnly bool) {
	set[v.target] = Mount{Source: source, Target: v.target, ReadOnly: readOnly}
	set.pinParents(v)
}

func (set coverSet) pinParents(v view) {
	for parent := path.Dir(v.target); !v.mount.ReadOnly && parent != v.mount.Target; parent = path.Dir(parent) {
		if _, taken := set[parent]; !taken {
			set[parent] = Mount{Source: filepath.Join(v.mount.Source, strings.TrimPrefix(parent, v.mount.Target)), Target: parent}
		}
	}
}

// planCovers returns the mounts that belong over the workspaces as they are
// now. Each lies on a path that exists, since the engine would make any other.
func (c Config) planCovers(maskFolder string) ([]Mount, error) {
	mounts, set := c.Instance.shared(), coverSet{}
	for i, mount := range mounts {
		for name, readOnly := range gitPaths(mount.Source) {
			for _, v := range views(mounts, name) {
				if !v.mount.ReadOnly {
					set.add(v, name, readOnly)
				}
			}
		}
		others := slices.Delete(slices.Clone(mounts), i, i+1)
		if outer := deepestMount(others, mount.Target); outer >= 0 && mount.ReadOnly {
			set.pinParents(view{others[outer], mount.Target})
		}
	}
	for _, name := range c.Shield.ReadOnly {
		if info, found := plainPath(name); found && info.Mode().IsRegular() {
			for _, v := range views(mounts, name) {
				if !v.mount.ReadOnly {
					set.add(v, name, true)
				}
			}
		}
	}
	var opaque []string // nothing of the host's shows below these targets
	for _, volume := range c.privateVolumes() {
		opaque = append(opaque, volume.Path)
		delete(set, volume.Path)
	}
	for _, name := range c.Shield.Hidden {
		if slices.ContainsFunc(c.Shield.Private, func(private string) bool { return within(private, name) }) {
			continue
		}
		if _, err := os.Lstat(name); errors.Is(err, fs.ErrPermission) {
			return nil, hint.With(fmt.Errorf("cannot hide %s: %w", name, err), "make the folders above it readable to you")
		}
		info, found := plainPath(name)
		if !found {
			continue
		}
		for _, v := range views(mounts, name) {
			if info.IsDir() {
				set.add(v, filepath.Join(maskFolder, emptyFolder), true)
				opaque = append(opaque, v.target)
			} else {
				set.add(v, filepath.Join(maskFolder, emptyFile), true)
			}
		}
	}
	covers := slices.DeleteFunc(slices.Collect(maps.Values(set)), func(cover Mount) bool {
		return slices.ContainsFunc(opaque, func(outer string) bool { return outer != cover.Target && within(outer, cover.Target) })
	})
	slices.SortFunc(covers, func(a, b Mount) int { return cmp.Compare(a.Target, b.Target) })
	return covers, nil
}

// gitPaths returns the parts of a workspace's repository that get a mount of
// their own, and whether that is read-only.
func gitPaths(workspace string) map[string]bool {
	paths, repository := map[string]bool{}, filepath.Join(workspace, ".git")
	if info, found := plainPath(repository); found && (info.IsDir() || info.Mode().IsRegular()) {
		paths[repository] = !info.IsDir() // a file says where the repository is
	} else if _, found := plainPath(filepath.Join(workspace, "HEAD")); found {
		repository = workspace // it is shared for a linked worktree, or is bare
	}
	if info, found := plainPath(filepath.Join(repository, "hooks")); found && info.IsDir() {
		paths[filepath.Join(repository, "hooks")] = true
	}
	return paths
}

// makeMasks makes what is shown in place of hidden files and folders.
func makeMasks(folder string) error {
	if err := os.MkdirAll(filepath.Join(folder, emptyFolder), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(folder, emptyFile), os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return file.Close()
}
