package filecopy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sbx/sbx/internal/hint"
)

// Guarding returns an [Opener] that follows no link out of these folders, in
// which a sandbox may have made one. They are absolute and have no link in them.
func Guarding(untrusted []string) Opener {
	return func(folder string) (*os.Root, error) {
		reached := "/"
		if !filepath.IsAbs(folder) {
			current, err := os.Getwd()
			if err == nil {
				reached, err = filepath.EvalSymlinks(current)
			}
			if err != nil {
				return nil, err
			}
		}
		for steps := strings.Split(folder, "/"); len(steps) > 0; steps = steps[1:] {
			next := filepath.Join(reached, steps[0])
			if guard := outermost(untrusted, reached); guard != "" && steps[0] != ".." && next != reached {
				return openWithin(guard, reached, steps)
			}
			var err error
			if reached, err = filepath.EvalSymlinks(next); err != nil {
				return nil, err
			}
		}
		return os.OpenRoot(reached)
	}
}

// outermost returns the widest of the folders that holds name, or "".
func outermost(folders []string, name string) (found string) {
	for _, folder := range folders {
		if strings.HasPrefix(name+"/", folder+"/") && (found == "" || len(folder) < len(found)) {
			found = folder
		}
	}
	return found
}

func openWithin(guard, reached string, steps []string) (*os.Root, error) {
	root, err := os.OpenRoot(guard)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	opened, err := root.OpenRoot("." + strings.TrimPrefix(reached, guard) + "/" + strings.Join(steps, "/"))
	// Package os has no value for the error of a path that escapes.
	if _, isSystem := errors.AsType[syscall.Errno](err); err != nil && !isSystem && !errors.Is(err, fs.ErrNotExist) {
		if info, statErr := os.Stat(filepath.Join(reached, filepath.Join(steps...))); statErr == nil && !info.IsDir() {
			return nil, syscall.ENOTDIR
		}
		return nil, hint.With(fmt.Errorf("the path may lead out of the workspace %s through a link, which a sandbox could have made", guard),
			"if that is where you mean, give its real path")
	}
	return opened, err
}
