// Package vfs shows an archive or a git commit as a folder, with the rules of
// [os.Root]: no path and no link leads out of it.
package vfs

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	maxLinks     = 8
	maxLinkBytes = 4096
)

var (
	// ErrEscapes is the error for a path that leads out of the folder.
	ErrEscapes = errors.New("path escapes from parent")
	// ErrTooLarge is the error for content past the caller's limit.
	ErrTooLarge = errors.New("too large")
)

// Node is a file, a folder or a symbolic link.
type Node interface {
	Mode() fs.FileMode
	// Children is empty for a file.
	Children() (map[string]Node, error)
	// Content is a file's bytes or a link's target.
	Content() ([]byte, error)
}

// Root is a folder. Names are slash-separated and relative to it.
type Root struct{ Top Node }

// Sub returns the folder at name, and its path with no link in it.
func (r Root) Sub(name string) (sub Root, direct string, err error) {
	found, err := r.find(name, true)
	return Root{found.node}, found.path, err
}

// Stat describes name, following links.
func (r Root) Stat(name string) (fs.FileInfo, error) { return r.find(name, true) }

// Lstat describes name, which may be a link.
func (r Root) Lstat(name string) (fs.FileInfo, error) { return r.find(name, false) }

// Readlink returns the target of a link.
func (r Root) Readlink(name string) (string, error) {
	found, err := r.find(name, false)
	if err != nil {
		return "", err
	}
	if found.Mode()&fs.ModeSymlink == 0 {
		return "", fs.ErrInvalid
	}
	target, err := found.node.Content()
	return string(target[:min(len(target), maxLinkBytes)]), err
}

// List returns at most limit of the names in a folder, sorted.
func (r Root) List(name string, limit int) ([]string, error) {
	found, err := r.find(name, true)
	if err != nil {
		return nil, err
	}
	children, err := found.node.Children()
	return slices.Sorted(maps.Keys(children))[:min(limit, len(children))], err
}

// Read returns a file of at most limit bytes.
func (r Root) Read(name string, limit int64) ([]byte, fs.FileMode, error) {
	found, err := r.find(name, true)
	if err != nil {
		return nil, 0, err
	}
	if found.IsDir() {
		return nil, 0, errors.New("it is a folder")
	}
	content, err := found.node.Content()
	if int64(len(content)) > limit {
		return nil, 0, ErrTooLarge
	}
	return content, found.Mode(), err
}

// Same reports whether a and b, from this Root, describe one file.
func (Root) Same(a, b fs.FileInfo) bool { return a.Sys() == b.Sys() }

func (r Root) find(name string, followLast bool) (info, error) {
	trail, links := []info{{r.Top, "."}}, 0
	for parts := strings.Split(name, "/"); len(parts) > 0; {
		part, here := parts[0], trail[len(trail)-1]
		parts = parts[1:]
		switch {
		case part == "" || part == ".":
			continue
		case part == ".." && len(trail) == 1:
			return info{}, ErrEscapes
		case part == "..":
			trail = trail[:len(trail)-1]
			continue
		}
		children, err := here.node.Children()
		if err != nil {
			return info{}, err
		}
		child, ok := children[part]
		if !ok {
			return info{}, fs.ErrNotExist
		}
		if child.Mode()&fs.ModeSymlink == 0 || (len(parts) == 0 && !followLast) {
			trail = append(trail, info{child, path.Join(here.path, part)})
			continue
		}
		target, err := child.Content()
		switch links++; {
		case err != nil:
			return info{}, err
		case links > maxLinks || len(target) > maxLinkBytes:
			return info{}, errors.New("too many levels of symbolic links")
		case path.IsAbs(string(target)):
			return info{}, ErrEscapes
		}
		parts = append(strings.Split(string(target), "/"), parts...)
	}
	return trail[len(trail)-1], nil
}

// info has no size, which for git would cost as much as the content.
type info struct {
	node Node
	path string
}

func (i info) Name() string       { return path.Base(i.path) }
func (i info) Size() int64        { return 0 }
func (i info) Mode() fs.FileMode  { return i.node.Mode() }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) IsDir() bool        { return i.Mode().IsDir() }
func (i info) Sys() any           { return i.path }
