//go:build linux

package setup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// system is the file system being set up. Its methods take paths as the sandbox
// names them, unless they say "resolved".
type system struct {
	root     string
	uid, gid int
	// These are resolved.
	workspace       string
	mounts, volumes []string
}

// resolve returns where path really is, so that no link hides a host mount.
func (s *system) resolve(path string) string { return resolveLinks(filepath.Join(s.root, path)) }

// resolveParent is like resolve, but does not follow path itself if it is a link.
func (s *system) resolveParent(path string) string {
	return filepath.Join(s.resolve(filepath.Dir(path)), filepath.Base(path))
}

// resolveLinks resolves the links in as much of path as exists.
func resolveLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolveLinks(parent), filepath.Base(path))
	}
	return path
}

func within(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/")
}

// isHosts reports whether a resolved path is the host's. A volume that lies
// over part of a host mount is not.
func (s *system) isHosts(resolved string) bool {
	return slices.ContainsFunc(s.mounts, func(mount string) bool {
		return within(resolved, mount) && !slices.ContainsFunc(s.volumes, func(volume string) bool {
			return volume != mount && within(volume, mount) && within(resolved, volume)
		})
	})
}

func (s *system) exists(path string) bool {
	_, err := os.Stat(s.resolve(path))
	return err == nil
}

func programFolders() []string { return []string{"/bin/", "/usr/bin/", "/usr/local/bin/"} }

// findProgram returns the path of a program in the usual folders, or "".
func (s *system) findProgram(name string) string {
	for _, folder := range programFolders() {
		if s.exists(folder + name) {
			return folder + name
		}
	}
	return ""
}

// read returns a file's content. A missing file is empty.
func (s *system) read(path string) (string, error) {
	content, err := os.ReadFile(s.resolve(path))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return string(content), err
}

// write replaces a file's content in one step, if it differs. An existing file
// keeps its owner and mode.
func (s *system) write(path, content string, mode fs.FileMode) error {
	path = s.resolve(path)
	if current, err := os.ReadFile(path); s.isHosts(path) || (err == nil && string(current) == content) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	uid, gid := -1, -1
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
		uid, gid = owner(info)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".sbx-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(content)
	if err = errors.Join(err, draft.Chown(uid, gid), draft.Chmod(mode), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

// appendUnless adds a line to a file that does not mention marker.
func (s *system) appendUnless(path, marker, line string, mode fs.FileMode) error {
	content, err := s.read(path)
	if err != nil || strings.Contains(content, marker) {
		return err
	}
	return s.write(path, endLine(content)+line+"\n", mode)
}

// remove deletes a file or a link, if it is there.
func (s *system) remove(path string) error {
	path = s.resolveParent(path)
	if s.isHosts(path) {
		return nil
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// give makes agent the owner of a resolved path, without following a link.
func (s *system) give(resolved string) error {
	if s.isHosts(resolved) {
		return nil
	}
	info, err := os.Lstat(resolved)
	if err != nil {
		return err
	}
	if uid, gid := owner(info); uid == s.uid && gid == s.gid {
		return nil
	}
	return os.Lchown(resolved, s.uid, s.gid)
}

func owner(info fs.FileInfo) (uid, gid int) {
	status := info.Sys().(*syscall.Stat_t)
	return int(status.Uid), int(status.Gid)
}

func endLine(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}
