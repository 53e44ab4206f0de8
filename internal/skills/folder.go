package skills

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/sbx/sbx/kit"
)

// FindOnHost returns the skill folders below a home directory, in the order of [HostFolders].
func FindOnHost(userHome string) (folders []string) {
	for _, parent := range HostFolders() {
		entries, _ := os.ReadDir(filepath.Join(userHome, parent)) // most agents are not installed
		for _, entry := range entries {
			folder := filepath.Join(userHome, parent, entry.Name())
			if _, err := os.Stat(filepath.Join(folder, manifest)); err == nil {
				folders = append(folders, folder)
			}
		}
	}
	return folders
}

// ReadFolder reads the skill in folder, and names what it leaves out: links
// that lead outside it, and hidden files, which is where credentials are kept.
func ReadFolder(folder string) (skill Skill, leftOut []string, err error) {
	skill = Skill{Name: filepath.Base(folder), Origin: Origin{Source: folder}}
	if err := checkName(skill.Name); err != nil {
		return skill, nil, err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return skill, nil, err
	}
	defer func() { _ = root.Close() }()
	if _, err := readFile(root, manifest, kit.MaxFileBytes); err != nil {
		return skill, nil, err
	}
	skill.Files, leftOut, err = readFiles(root, false)
	return skill, leftOut, err
}

var errTooLarge = fmt.Errorf("a skill may have %d files and %d MiB", kit.MaxFiles, kit.MaxFileBytes>>20)

func readFiles(root *os.Root, hidden bool) (files []kit.File, leftOut []string, err error) {
	room := int64(kit.MaxFileBytes)
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case len(files)+len(leftOut) >= kit.MaxFiles:
			return errTooLarge
		case entry.Name()[0] == '.' && !hidden:
			if leftOut = append(leftOut, name); entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir():
			file, err := readFile(root, name, room)
			if err == nil {
				files, room = append(files, file), room-int64(len(file.Content))
			} else if entry.Type().IsRegular() || errors.Is(err, errTooLarge) {
				return err
			} else {
				leftOut = append(leftOut, name)
			}
		}
		return nil
	})
	return files, leftOut, err
}

// readFile neither leaves root nor waits on a pipe, which a sandbox may have made.
func readFile(root *os.Root, name string, limit int64) (kit.File, error) {
	file := kit.File{Path: name, Mode: 0o644}
	opened, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return file, err
	}
	defer func() { _ = opened.Close() }()
	info, err := opened.Stat()
	switch {
	case err != nil:
		return file, err
	case !info.Mode().IsRegular():
		return file, fmt.Errorf("%s is not a plain file", name)
	case info.Size() > limit:
		return file, errTooLarge
	case info.Mode()&0o100 != 0:
		file.Mode = 0o755
	}
	file.Content, err = io.ReadAll(io.LimitReader(opened, limit))
	return file, err
}
