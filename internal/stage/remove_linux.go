package stage

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// removeTree also deletes folders nested deeper than a process has descriptors,
// where [os.RemoveAll] gives up. Nothing may be at work in them.
func removeTree(top string) error {
	if err := os.RemoveAll(top); !errors.Is(err, unix.EMFILE) {
		return err
	}
	if err := emptyDeep(top); err != nil {
		return &fs.PathError{Op: "remove", Path: top, Err: err}
	}
	return os.Remove(top)
}

// emptyDeep holds one folder open at a time.
func emptyDeep(top string) error {
	here, err := os.Open(top)
	if err != nil {
		return err
	}
	defer func() { _ = here.Close() }()
	enter := func(name string) error {
		fd, err := unix.Openat(int(here.Fd()), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err == nil {
			_ = here.Close()
			here = os.NewFile(uintptr(fd), name)
		}
		return err
	}
	names, err := here.Readdirnames(0)
	var above [][]string // what is left of each level, starting with the folder that was entered
	for err == nil && len(names)+len(above) > 0 {
		if len(names) == 0 {
			names, above = above[len(above)-1], above[:len(above)-1]
			if err = enter(".."); err == nil {
				err, names = unix.Unlinkat(int(here.Fd()), names[0], unix.AT_REMOVEDIR), names[1:]
			}
		} else if err = unix.Unlinkat(int(here.Fd()), names[0], 0); !errors.Is(err, unix.EISDIR) {
			names = names[1:]
		} else if err = enter(names[0]); err == nil {
			above = append(above, names)
			names, err = here.Readdirnames(0)
		}
	}
	return err
}
