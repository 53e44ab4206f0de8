package filetree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"

	"golang.org/x/sys/unix"
)

// build makes what compare has left missing. A folder gets its time and mode
// once all that it holds is in place.
func (d *disk) build() error {
	var open []Entry
	leave := func(next Name) (err error) {
		for ; err == nil && len(open) > 0 && (next == "" || !within(open[len(open)-1].Path, next)); open = open[:len(open)-1] {
			err = d.dress(open[len(open)-1])
		}
		return err
	}
	for entry, err := range Read(d.in) {
		if err == nil {
			err = leave(entry.Path)
		}
		switch {
		case err != nil:
		case d.isForeign(entry.Path):
			err = d.skipContent(entry)
		case entry.Kind == Folder:
			open = append(open, entry)
		case entry.Kind == Hardlink:
			err = d.link(entry)
		default:
			if err = d.make(entry); err == nil {
				err = d.dress(entry)
			}
		}
		if err != nil {
			return err
		}
	}
	return leave("")
}

func (d *disk) make(entry Entry) (err error) {
	switch location := d.locate(entry.Path); {
	case entry.Follows:
		return d.write(entry.Path, &pieces{from: d.in})
	case entry.Kind == Symlink:
		err = os.Symlink(string(entry.Target), location)
	case entry.Kind == Pipe:
		err = unix.Mkfifo(location, 0o600)
	}
	if errors.Is(err, fs.ErrExist) { // compare has kept it
		return nil
	}
	return err
}

// write leaves holes for long runs of zeros.
func (d *disk) write(name Name, content io.Reader) error {
	file, err := os.OpenFile(d.locate(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	var size int64
	for err == nil {
		var n int
		n, err = io.ReadFull(content, d.buffer[:bufferSize])
		if block := d.buffer[:n]; n > 0 && (n < bufferSize || block[0] != 0 || !bytes.Equal(block[1:], block[:n-1])) {
			if _, err := file.WriteAt(block, size); err != nil {
				return errors.Join(err, file.Close())
			}
		}
		size += int64(n)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = file.Truncate(size)
	}
	return errors.Join(err, file.Close())
}

func (d *disk) link(entry Entry) error {
	target, _, err := d.describe(entry.Target)
	// No file of a tree lies behind a symbolic link.
	if err != nil || target.Kind != File || d.isForeign(entry.Target) || d.resolve(string(entry.Target)) != entry.Target {
		return errors.Join(err, fmt.Errorf("%q is a hard link to %q, which is no file of the snapshot here", entry.Path, entry.Target))
	}
	switch err := os.Link(d.locate(entry.Target), d.locate(entry.Path)); {
	case errors.Is(err, fs.ErrExist):
		return nil
	case !errors.Is(err, unix.EXDEV):
		return err
	}
	// A volume has come between the two.
	source, err := d.openFile(entry.Target)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := d.write(entry.Path, source); err != nil {
		return err
	}
	target.Path = entry.Path
	return d.dress(target)
}

// renumbered gives what was the agent's to the agent.
func (d *disk) renumbered(entry Entry) Entry {
	// Where the agent was root, its files cannot be told from the system's.
	if entry.UID == d.Was.UID && entry.UID != 0 {
		if entry.UID = d.Is.UID; entry.GID == d.Was.GID {
			entry.GID = d.Is.GID
		}
	}
	return entry
}

// dress sets owner, mode, attributes and time, where they differ.
func (d *disk) dress(entry Entry) error {
	entry = d.renumbered(entry)
	there, _, err := d.describe(entry.Path)
	if err != nil {
		return err
	}
	location := d.locate(entry.Path)
	// A new owner takes away setuid bits and capabilities.
	newOwner := there.UID != entry.UID || there.GID != entry.GID
	if newOwner {
		err = os.Lchown(location, int(entry.UID), int(entry.GID))
	}
	if err == nil && entry.Kind != Symlink && (newOwner || there.Mode != entry.Mode) {
		err = unix.Chmod(location, entry.Mode)
	}
	if err == nil && (newOwner || !maps.EqualFunc(there.Attributes, entry.Attributes, bytes.Equal)) {
		for name := range there.Attributes {
			_ = unix.Lremovexattr(location, string(name)) // the new owner may have taken it
		}
		for name, value := range entry.Attributes {
			if failure := unix.Lsetxattr(location, string(name), value, 0); !errors.Is(failure, unix.ENOTSUP) {
				err = errors.Join(err, failure)
			}
		}
	}
	if err == nil && there.Modified != entry.Modified {
		times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(entry.Modified)}
		err = unix.UtimesNanoAt(unix.AT_FDCWD, location, times, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return fmt.Errorf("give %q its owner, mode and time: %w", entry.Path, err)
	}
	return nil
}
