package database

import (
	"errors"
	"io/fs"
	"os"
	"time"
)

// SetAside renames a database that nobody has open, with its side files, and
// returns the new path. That is "" if the database itself is missing.
func SetAside(path string) (aside string, err error) {
	aside = path + ".damaged-" + time.Now().UTC().Format("20060102T150405.000")
	// The log goes first: SQLite would apply it to whatever next has the name.
	for _, suffix := range []string{"-wal", "-shm", ""} {
		if err = os.Rename(path+suffix, aside+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	if err != nil {
		aside = ""
	}
	return aside, nil
}
