// Package shield turns --hide, --private and .sbxignore into the host paths
// that a sandbox is kept from.
package shield

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/sbxignore"
	"github.com/sbx/sbx/sandbox"
)

// maxPaths bounds the mounts, each of which slows a start.
const maxPaths = 500

// Locate returns the real paths for the values of one flag, each absolute or
// relative to the first workspace. They need not exist.
func Locate(flag string, names []string, mounts []sandbox.Mount) (paths []string, err error) {
	for _, name := range names {
		if len(mounts) == 0 {
			return nil, hint.With(fmt.Errorf("%s %s: the sandbox has no workspace", flag, name), "name a folder to share, as in: sbx create claude . %s %s", flag, name)
		}
		full := name
		if !filepath.IsAbs(name) {
			full = filepath.Join(mounts[0].Source, name)
		}
		full = realPath(filepath.Clean(full))
		if !shared(mounts, full) {
			return nil, hint.With(fmt.Errorf("%s %q: %s is not inside a workspace", flag, name, full), "give a path below %s, absolute or relative to it", mounts[0].Source)
		}
		if _, err := os.Lstat(full); err != nil && strings.ContainsAny(name, "*?[") {
			return nil, hint.With(fmt.Errorf("%s %s: it takes a path, not a pattern", flag, name), "repeat the flag for each path; patterns to hide go in %s", sbxignore.Name)
		}
		if err := checkName(full); err != nil {
			return nil, err
		}
		paths = append(paths, full)
	}
	return paths, nil
}

// checkName refuses what JSON would turn into the name of another file.
func checkName(name string) error {
	if !utf8.ValidString(name) {
		return hint.With(fmt.Errorf("%q cannot be kept from the sandbox: its name is not UTF-8", name), "rename it, or hide the folder that holds it")
	}
	return nil
}

// realPath resolves the links in as much of name as exists.
func realPath(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil || name == filepath.Dir(name) {
		return filepath.Clean(resolved)
	}
	return filepath.Join(realPath(filepath.Dir(name)), filepath.Base(name))
}

func shared(mounts []sandbox.Mount, name string) bool {
	return slices.ContainsFunc(mounts, func(m sandbox.Mount) bool { return strings.HasPrefix(name, m.Source+"/") })
}

// Resolve returns what was asked for, with all that each workspace's .sbxignore
// now matches.
func Resolve(asked sandbox.Shield, mounts []sandbox.Mount) (s sandbox.Shield, err error) {
	if len(asked.Hidden)+len(asked.Private)+len(asked.ReadOnly) > maxPaths {
		return s, errTooMany()
	}
	if s.Hidden, err = Locate("--hide", asked.Hidden, mounts); err != nil {
		return s, err
	}
	if s.Private, err = Locate("--private", asked.Private, mounts); err != nil {
		return s, err
	}
	if s.ReadOnly, err = Locate("a read-only file", asked.ReadOnly, mounts); err != nil {
		return s, err
	}
	for _, mount := range mounts {
		matches, err := sbxignore.Find(mount.Source, s.Private, maxPaths)
		if err != nil {
			return s, err
		}
		if len(matches) > maxPaths {
			return s, errTooMany()
		}
		for _, match := range matches {
			// A link cannot be covered, so its target is, if the sandbox can see that.
			if match = realPath(match); !shared(mounts, match) {
				continue
			}
			if err := checkName(match); err != nil {
				return s, err
			}
			s.Hidden = append(s.Hidden, match)
		}
	}
	slices.Sort(s.Hidden)
	slices.Sort(s.Private)
	if s.Hidden, s.Private = slices.Compact(s.Hidden), slices.Compact(s.Private); len(s.Hidden)+len(s.Private) > maxPaths {
		return s, errTooMany()
	}
	return s, nil
}

func errTooMany() error {
	return hint.With(fmt.Errorf("more than %d paths would be hidden or private", maxPaths),
		"hide whole folders, and start a pattern of %s with / to keep it out of folders such as node_modules", sbxignore.Name)
}

// Missing returns those of the paths that do not exist.
func Missing(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(name string) bool {
		_, err := os.Lstat(name)
		return !errors.Is(err, fs.ErrNotExist)
	})
}
