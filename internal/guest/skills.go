//go:build linux

package guest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// linkSkills shows an agent the store's skills, beside those that the image and
// kits put in its folder. With whole, a folder that has none becomes a link to
// the store, so that new skills are shared too.
func linkSkills(store, folder string, whole bool) error {
	if target, _ := os.Readlink(folder); target == store {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(folder), 0o755); err != nil {
		return err
	}
	present, _ := os.ReadDir(folder) // MkdirAll reports what is in the way
	if whole && len(present) == 0 {
		if info, err := os.Lstat(folder); err == nil && info.IsDir() {
			_ = os.Remove(folder) // a volume stays
		}
		if os.Symlink(store, folder) == nil {
			return nil
		}
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	for _, entry := range present {
		link := filepath.Join(folder, entry.Name())
		if target, _ := os.Readlink(link); filepath.Dir(target) == store {
			if _, err := os.Lstat(target); errors.Is(err, fs.ErrNotExist) {
				_ = os.Remove(link) // it leads nowhere, and does no harm if it stays
			}
		}
	}
	skills, err := os.ReadDir(store)
	for _, skill := range skills {
		if failure := os.Symlink(filepath.Join(store, skill.Name()), filepath.Join(folder, skill.Name())); !errors.Is(failure, fs.ErrExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
