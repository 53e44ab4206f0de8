package workspace

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/hint"
)

// ParseExtra resolves one argument as [Parse] does any but the first.
func ParseExtra(argument string) (Workspace, error) {
	mount, err := split(argument)
	if err != nil {
		return Workspace{}, err
	}
	return resolve(mount, false)
}

// CheckLinks refuses an argument that exists only behind a link that open does not follow.
func CheckLinks(argument string, open filecopy.Opener) error {
	mount, err := split(argument)
	if err != nil {
		return err
	}
	folder, file := mount.Source, "."
	if info, err := os.Stat(mount.Source); err != nil {
		return nil //nolint:nilerr // the daemon explains a missing one
	} else if !info.IsDir() {
		folder, file = filepath.Split(mount.Source)
		folder += "."
	}
	root, err := open(folder)
	if err != nil {
		return fmt.Errorf("cannot mount %s: %w", mount.Source, err)
	}
	defer root.Close()
	if _, err := root.Stat(file); err != nil {
		return hint.With(fmt.Errorf("cannot mount %s: it is a link out of its folder, which a sandbox could have made", mount.Source), "if that is what you mean, give its real path")
	}
	return nil
}
