// Package newfile writes files that must not replace anything.
package newfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Write creates path, and its folder if need be. If something has that name,
// the error wraps [fs.ErrExist]. A failure leaves no part of the file.
func Write(path string, content []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
