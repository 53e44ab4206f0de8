package database

import (
	"errors"
	"io/fs"
	"os"
	"time"
)

// suffixes name a database's files. The log comes first: SQLite would apply it to whatever next has the name.
func suffixes() []string { return []string{"-wal", "-shm", ""} }

// Remove deletes a database that nobody has open, with its side files.
func Remove(path string) (err error) {
	for _, suffix := range append(suffixes(), ".lock") {
		err = errors.Join(err, os.RemoveAll(path+suffix))
	}
	return err
}

// SetAside renames a database that nobody has open, with its side files, and
// returns the new path. That is "" if the database itself is missing.
func SetAside(path string) (aside string, err error) {
	aside = path + ".damaged-" + time.Now().UTC().Format("20060102T150405.000")
	for _, suffix := range suffixes() {
		if err = os.Rename(path+suffix, aside+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	if err != nil {
		aside = ""
	}
	return aside, nil
}
