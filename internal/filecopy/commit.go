package filecopy

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/hint"
)

// commit moves a whole draft to base. It finds every conflict before it changes
// anything, and replaces each file in one step.
func (u *unpacker) commit(root *os.Root, draft, base string) error {
	var moves []string
	if err := u.plan(root, draft, base, ".", &moves); err != nil {
		return err
	}
	for _, name := range moves {
		from, to := path.Join(draft, name), path.Join(base, name)
		err := root.Rename(from, to)
		if errors.Is(err, syscall.EXDEV) {
			err = u.copyAcross(root, from, to)
		}
		if err != nil {
			return about(u.shown(name), err)
		}
	}
	// Only now, and from the inside out, since a folder may be read-only.
	names := slices.SortedFunc(maps.Keys(u.folders), func(a, b string) int { return depth(b) - depth(a) })
	for _, name := range names {
		folder, wanted := path.Join(base, name), u.folders[name]
		if err := root.Chtimes(folder, time.Time{}, wanted.modified); err != nil {
			return about(u.shown(name), err)
		}
		if err := root.Chmod(folder, wanted.mode); err != nil {
			return about(u.shown(name), err)
		}
	}
	return nil
}

// depth is more for a folder than for any that holds it.
func depth(name string) int {
	if name == "." {
		return 0
	}
	return len(name)
}

// plan lists what must move. A folder that exists keeps its mode and its other files.
func (u *unpacker) plan(root *os.Root, draft, base, name string, moves *[]string) error {
	_, isFolder := u.folders[name]
	target := path.Join(base, name)
	if err := u.checkKind(root, target, name, isFolder); err != nil {
		return err
	}
	if _, err := root.Lstat(target); err != nil || !isFolder {
		*moves = append(*moves, name)
		return nil
	}
	delete(u.folders, name)
	children, err := list(root, path.Join(draft, name))
	if err != nil {
		return about(u.shown(name), err)
	}
	for _, child := range children {
		if err := u.plan(root, draft, base, path.Join(name, child), moves); err != nil {
			return err
		}
	}
	return nil
}

// checkKind lets only a folder meet a folder. A file or link replaces a file or link.
func (u *unpacker) checkKind(root *os.Root, target, name string, isFolder bool) error {
	var problem string
	switch info, err := root.Lstat(target); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return about(u.shown(name), err)
	case isSpecial(info.Mode()):
		problem = "is a pipe, socket or device"
	case info.IsDir() == isFolder:
		return nil
	case info.IsDir():
		problem = "is a folder, and a file cannot replace it"
	case info.Mode().IsRegular():
		problem = "is a file, and a folder cannot replace it"
	default:
		problem = "is a symbolic link, and a folder cannot replace it"
	}
	return hint.With(fmt.Errorf("%s %s; nothing was changed", u.shown(name), problem), "move it away, or choose another destination")
}

// copyAcross stands in for a rename where the destination has another file system mounted.
func (u *unpacker) copyAcross(root *os.Root, from, to string) error {
	folder, err := root.OpenRoot(path.Dir(to))
	if err != nil {
		return err
	}
	defer folder.Close()
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(Pack(writer, &Source{root: root, base: from, shown: to})) }()
	inner := newUnpacker(reader, u.owner)
	inner.summary.Path = to
	first, err := inner.next()
	if err != nil {
		return err
	}
	return inner.unpack(folder, path.Base(to), first)
}
