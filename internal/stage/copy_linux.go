package stage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// copyTree keeps all that an overlay's layer is made of: owners, links, holes,
// whiteouts and attributes. It follows no link. The folder to may exist.
func copyTree(from, to string) error { return copier{}.copy(from, to) }

// copier maps the inode of a file with several names to its first copy.
type copier map[[2]uint64]string

func (c copier) copy(from, to string) error {
	var status unix.Stat_t
	if err := unix.Lstat(from, &status); err != nil {
		return &fs.PathError{Op: "read", Path: from, Err: err}
	}
	kind := status.Mode & unix.S_IFMT
	if inode := [2]uint64{status.Dev, status.Ino}; kind == unix.S_IFREG && status.Nlink > 1 {
		if first, seen := c[inode]; seen {
			return os.Link(first, to)
		}
		c[inode] = to
	}
	var err error
	switch kind {
	case unix.S_IFDIR:
		err = c.copyFolder(from, to)
	case unix.S_IFREG:
		err = copyFile(from, to)
	case unix.S_IFLNK:
		var target string
		if target, err = os.Readlink(from); err == nil {
			err = os.Symlink(target, to)
		}
	default: // a pipe, a socket or a whiteout
		err = os.NewSyscallError("mknod", unix.Mknod(to, kind, 0))
	}
	if err != nil {
		return err
	}
	err = unix.Lchown(to, int(status.Uid), int(status.Gid))
	if err == nil && kind != unix.S_IFLNK {
		err = errors.Join(copyAttributes(from, to), unix.Chmod(to, status.Mode&0o7777))
	}
	if err == nil {
		err = unix.UtimesNanoAt(unix.AT_FDCWD, to, []unix.Timespec{status.Atim, status.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return &fs.PathError{Op: "copy", Path: from, Err: err}
	}
	return nil
}

func (c copier) copyFolder(from, to string) error {
	entries, err := os.ReadDir(from)
	if err = errors.Join(err, os.MkdirAll(to, 0o700)); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := c.copy(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(from, to string) (err error) {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	for end := int64(0); ; {
		start, err := source.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) { // at most a hole is left
			size, err := source.Seek(0, io.SeekEnd)
			return errors.Join(err, target.Truncate(size))
		} else if err != nil {
			return err
		}
		end, err = source.Seek(start, unix.SEEK_HOLE)
		_, rewound := source.Seek(start, io.SeekStart)
		_, advanced := target.Seek(start, io.SeekStart)
		if err = errors.Join(err, rewound, advanced); err != nil {
			return err
		}
		if _, err := io.CopyN(target, source, end-start); err != nil {
			return err
		}
	}
}

func copyAttributes(from, to string) error {
	size, err := unix.Llistxattr(from, nil)
	if size <= 0 || err != nil {
		return nil //nolint:nilerr // the file system has none
	}
	const longestValue = 64 << 10
	names, value := make([]byte, size), make([]byte, longestValue)
	if size, err = unix.Llistxattr(from, names); err != nil {
		return err
	}
	for name := range strings.SplitSeq(string(names[:size]), "\x00") {
		if !strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "system.posix_acl_") {
			continue
		}
		length, err := unix.Lgetxattr(from, name, value)
		if err == nil {
			err = unix.Lsetxattr(to, name, value[:length], 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// measure returns the disk space below a path, and passes over what vanishes.
func measure(top string) (bytes int64) {
	_ = filepath.WalkDir(top, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				status := info.Sys().(*syscall.Stat_t)
				if info.IsDir() {
					status.Nlink = 1
				}
				bytes += status.Blocks * 512 / max(int64(status.Nlink), 1)
			}
		}
		return nil
	})
	return bytes
}
