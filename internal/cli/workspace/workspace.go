// Package workspace turns PATH[:TARGET][:ro] arguments into mounts.
package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

const syntax = "write a workspace as PATH[:TARGET][:ro], where TARGET is an absolute path in the sandbox"

// Workspace is one argument, resolved.
type Workspace struct {
	// Mount has an absolute source with no symbolic link in it.
	sandbox.Mount
	// Missing lists the folders that must be made, outermost first, for the
	// source to exist.
	Missing []string
}

// Parse resolves the arguments, of which the first is the working directory.
func Parse(arguments []string) ([]Workspace, error) {
	var workspaces []Workspace
	for i, argument := range arguments {
		mount, err := split(argument)
		if err != nil {
			return nil, err
		}
		w, err := resolve(mount, i == 0)
		if err != nil {
			return nil, err
		}
		earlier := slices.IndexFunc(workspaces, func(other Workspace) bool { return Target(other.Mount) == Target(w.Mount) })
		if earlier < 0 {
			workspaces = append(workspaces, w)
		} else if !Same(workspaces[earlier].Mount, w.Mount) {
			return nil, hint.With(fmt.Errorf("two workspaces would appear at %s", Target(w.Mount)), "drop one, or give it a place of its own with PATH:TARGET")
		}
	}
	return workspaces, nil
}

// split takes the longest reading that exists, so that a name may hold a colon.
func split(argument string) (sandbox.Mount, error) {
	mount := sandbox.Mount{Source: argument}
	exists := func() bool {
		_, err := os.Lstat(mount.Source)
		return err == nil
	}
	if exists() {
		return mount, nil
	}
	if mount.Source, mount.ReadOnly = strings.CutSuffix(argument, ":ro"); !mount.ReadOnly {
		mount.Source = strings.TrimSuffix(argument, ":rw")
	}
	if colon := strings.LastIndexByte(mount.Source, ':'); colon >= 0 && !exists() {
		target := mount.Source[colon+1:]
		if !path.IsAbs(target) {
			return mount, hint.With(fmt.Errorf("workspace %s: %q is neither an absolute path nor ro", argument, target), syntax)
		}
		mount.Source, mount.Target = mount.Source[:colon], path.Clean(target)
	}
	if mount.Source == "" {
		return mount, hint.With(errors.New("a workspace's path is empty"), syntax)
	}
	return mount, nil
}

func resolve(mount sandbox.Mount, first bool) (Workspace, error) {
	source, missing, err := realPath(mount.Source)
	if err != nil {
		return Workspace{}, hint.With(fmt.Errorf("workspace %s: %w", mount.Source, err), "name a folder that you can open")
	}
	if !utf8.ValidString(source + mount.Target) {
		return Workspace{}, hint.With(fmt.Errorf("the path of workspace %q is not UTF-8", source), "rename the folder")
	}
	if info, err := os.Stat(source); err == nil && !info.IsDir() && (first || !mount.ReadOnly || !info.Mode().IsRegular()) {
		return Workspace{}, hint.With(fmt.Errorf("workspace %s is not a folder", source),
			"name a folder; a regular file can be shared after the first workspace, as FILE:ro")
	}
	mount.Source = source
	return Workspace{mount, missing}, nil
}

// realPath resolves the links in as much of name as exists.
func realPath(name string) (resolved string, missing []string, err error) {
	if !filepath.IsAbs(name) {
		current, err := os.Getwd()
		if err != nil {
			return "", nil, fmt.Errorf("find the current directory: %w", err)
		}
		name = current + "/" + name // Join would apply ".." before the links are resolved
	}
	if resolved, err = filepath.EvalSymlinks(name); !errors.Is(err, fs.ErrNotExist) {
		return resolved, nil, err
	}
	name = strings.TrimRight(name, "/")
	if _, err := os.Lstat(name); err == nil {
		return "", nil, errors.New("it is behind a symbolic link that leads nowhere")
	}
	parent, base := filepath.Split(name)
	if base == ".." {
		return "", nil, err
	}
	if resolved, missing, err = realPath(parent); err != nil || base == "." {
		return resolved, missing, err
	}
	resolved = filepath.Join(resolved, base)
	return resolved, append(missing, resolved), nil
}

// Create makes the missing folders. Even after an error, undo removes those
// that it made, if they are still empty.
func (w Workspace) Create() (undo func(), err error) {
	var made []string
	undo = func() {
		for _, folder := range slices.Backward(made) {
			_ = os.Remove(folder)
		}
	}
	for _, folder := range w.Missing {
		if err := os.Mkdir(folder, 0o777); err == nil {
			made = append(made, folder)
		} else if !errors.Is(err, fs.ErrExist) {
			return undo, hint.With(fmt.Errorf("create the workspace: %w", err), "choose a place where you can write")
		}
	}
	return undo, nil
}

// Target is where a mount appears in the sandbox.
func Target(mount sandbox.Mount) string {
	if mount.Target == "" {
		return mount.Source
	}
	return mount.Target
}

// Same reports whether two mounts share the same thing in the same way.
func Same(a, b sandbox.Mount) bool {
	return a.Source == b.Source && Target(a) == Target(b) && a.ReadOnly == b.ReadOnly && a.CloneAt == b.CloneAt
}

// Format writes a mount as an argument.
func Format(mount sandbox.Mount) string {
	if mount.CloneAt != "" {
		return Format(sandbox.Mount{Source: mount.Source, Target: mount.CloneAt}) + " --clone"
	}
	text := mount.Source
	if Target(mount) != mount.Source {
		text += ":" + mount.Target
	}
	if mount.ReadOnly {
		text += ":ro"
	}
	if mount.Sent {
		text += " --copy"
	}
	return text
}
