// Package org reads the administrator's file, which outranks the user's
// settings and variables. Package settings checks and applies the settings in it.
package org

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/policy"
)

// Folder replaces the system's folder, and may hold $VARIABLES. Only tests set
// it, the end-to-end ones through the linker: nothing that a user controls may
// move the file.
var Folder string

// Path is where the file is, if there is one.
func Path() string {
	system := "/etc/sbx"
	if runtime.GOOS == "darwin" {
		system = "/Library/Application Support/sbx"
	}
	return filepath.Join(cmp.Or(os.ExpandEnv(Folder), system), "org.yaml")
}

// File is what the administrator has decided. It never changes, and is empty
// where there is no file.
type File struct {
	Path string
	// Contact says whom to ask. It may be empty.
	Contact  string
	Settings []Setting
	Mixins   []Mixin
	Deny     []policy.Rule
}

// Setting is a value that is not yet checked against its key.
type Setting struct {
	Key   string
	Value json.RawMessage
	Line  int
}

// Mixin is a kit that every new or recreated sandbox must have.
type Mixin struct {
	Reference string
	// Args are values of its arguments that the user cannot change.
	Args map[string]string
	Line int
}

// Ask is the next step for a user whom the file stops.
func (f *File) Ask() string { return "ask " + cmp.Or(f.Contact, "your administrator") }

// Unusable words an error about the installed file, for the user whom it stops.
func Unusable(err error) error {
	if err == nil {
		return nil
	}
	return hint.With(fmt.Errorf("the administrator's file cannot be used: %w", err),
		"sandboxes cannot be made or reach the network until your administrator corrects it: %s",
		cmp.Or(hint.Of(err), "it must be a regular file that every user can read"))
}

// CheckOwner refuses a file that another user could have written, since it
// decides what runs in this user's sandboxes and whom they trust.
func CheckOwner(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return checkNotDangling(filepath.Dir(path))
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, name := range []string{target, filepath.Dir(target), filepath.Dir(path)} {
		info, err := os.Stat(name)
		if err != nil {
			return err
		}
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid != 0 && int(stat.Uid) != os.Geteuid() {
			return hint.With(fmt.Errorf("%s belongs to user %d, not to root", name, stat.Uid), "run: sudo chown root '%s'", name)
		}
		if info.Mode().Perm()&0o022 != 0 {
			return hint.With(fmt.Errorf("%s can be written by others than its owner", name), "run: sudo chmod go-w '%s'", name)
		}
	}
	return nil
}

// checkNotDangling tells a folder that is absent from a link to a share that is down.
func checkNotDangling(folder string) error {
	if _, err := os.Readlink(folder); err == nil {
		_, err := os.Stat(folder)
		return err
	}
	return nil
}
