// Package atomicfile replaces a file in one step, so that a reader, a crash or
// a full disk sees the old content or the new and never a mixture.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	maxLinks     = 40
	draftPattern = ".sbx-*.tmp"
)

// Write makes data the content of path, with the given mode. A failure leaves
// the old file whole. If path is a symbolic link, such as a dotfile manager's,
// the link stays and its target is replaced. The folder must exist.
func Write(path string, data []byte, mode fs.FileMode) error {
	target, err := follow(path)
	if err == nil {
		err = replace(target, data, mode)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// Replace is [Write] for a folder that others can write in: a symbolic link at
// path is replaced, not followed.
func Replace(path string, data []byte, mode fs.FileMode) error {
	if err := replace(path, data, mode); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

func replace(path string, data []byte, mode fs.FileMode) error {
	folder := filepath.Dir(path)
	temp, err := os.CreateTemp(folder, draftPattern)
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
		return err
	}
	Changed()
	// The new content is in place by now, and some file systems cannot sync a folder.
	if dir, err := os.Open(folder); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}

// Drafts lists the files in folder of writes that are under way, or were cut short.
func Drafts(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder) // a missing folder has none
	for _, entry := range entries {
		if isDraft, _ := filepath.Match(draftPattern, entry.Name()); isDraft {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

// follow resolves links in path, whose final target need not exist yet.
func follow(path string) (string, error) {
	for range maxLinks {
		folder, name := filepath.Split(path)
		folder, err := filepath.EvalSymlinks(folder + ".")
		if err != nil {
			return "", err
		}
		path = filepath.Join(folder, name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() {
			return path, nil
		}
		if err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			return "", errors.New("not a regular file")
		}
		if path, err = os.Readlink(path); err != nil {
			return "", err
		}
		if !filepath.IsAbs(path) {
			// Not Join, which would cancel a ".." against a linked folder.
			path = folder + string(filepath.Separator) + path
		}
	}
	return "", errors.New("too many levels of symbolic links")
}
