package filetree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Apply makes the disk hold exactly the tree of the host's [Send]. It leaves
// alone what is already so, which spares an image's files a copy. Nothing else
// may be running, and a failure leaves the disk fit only to be thrown away.
func Apply(on Disk, conn io.ReadWriter) error {
	d, err := on.begin(conn)
	if err != nil {
		return err
	}
	lacks, err := d.compare()
	if err != nil {
		return err
	}
	if _, err := conn.Write(lacks); err != nil {
		return err
	}
	return d.build()
}

// compare removes what the tree does not have, makes its folders, and says
// which files' content must be sent.
func (d *disk) compare() (lacks []byte, err error) {
	type folder struct {
		name     Name
		unlisted []Name
	}
	var open []folder
	// sweep removes the unlisted names that come before next, or with "" all.
	sweep := func(next Name) (err error) {
		for len(open) > 0 && err == nil {
			top := &open[len(open)-1]
			inside := next != "" && within(top.name, next)
			for ; err == nil && len(top.unlisted) > 0 && (!inside || Compare(top.unlisted[0], next) <= 0); top.unlisted = top.unlisted[1:] {
				if top.unlisted[0] != next {
					err = d.remove(top.unlisted[0])
				}
			}
			if inside {
				break
			}
			open = open[:len(open)-1]
		}
		return err
	}
	for entry, err := range Read(d.in) {
		if err != nil {
			return nil, err
		}
		if lacks = append(lacks, 0); d.isForeign(entry.Path) {
			continue
		}
		if err := sweep(entry.Path); err != nil {
			return nil, err
		}
		kept, err := d.clearWay(entry)
		if err == nil && entry.Kind == Folder {
			open = append(open, folder{name: entry.Path})
			open[len(open)-1].unlisted, err = d.children(entry.Path)
		}
		if err != nil {
			return nil, err
		}
		if !kept && entry.Kind == File {
			lacks[len(lacks)-1] = 1
		}
	}
	return lacks, sweep("")
}

// clearWay removes what is in an entry's place, unless that is the entry itself.
func (d *disk) clearWay(entry Entry) (kept bool, err error) {
	there, stat, err := d.describe(entry.Path)
	switch {
	case err != nil:
		return false, err
	case entry.Kind == Hardlink:
		_, target, _ := d.describe(entry.Target) // one that is missing gets linked afresh
		kept = there.Kind == File && stat.Dev == target.Dev && stat.Ino == target.Ino
	case entry.Kind == File:
		kept = there.Kind == File && stat.Size == entry.Size() && d.holds(entry)
	default:
		kept = there.Kind == entry.Kind && there.Target == entry.Target
	}
	if kept {
		return true, nil
	}
	if d.fixed[entry.Path] {
		return false, fmt.Errorf("%q cannot become a %s, because something is mounted there", entry.Path, entry.Kind)
	}
	if err := d.remove(entry.Path); err != nil || entry.Kind != Folder {
		return false, err
	}
	return false, os.Mkdir(d.locate(entry.Path), 0o700)
}

func (d *disk) holds(entry Entry) bool {
	file, err := d.openFile(entry.Path)
	if err != nil {
		return false
	}
	defer file.Close()
	return !slices.ContainsFunc(entry.Chunks, func(chunk Chunk) bool {
		_, err := io.ReadFull(file, d.buffer[:chunk.Size])
		return err != nil || ChunkOf(d.buffer[:chunk.Size]) != chunk
	})
}

// remove never enters what is foreign, and leaves the folders that lead to it.
func (d *disk) remove(name Name) error {
	children, err := d.children(name)
	for i := 0; err == nil && i < len(children); i++ {
		err = d.remove(children[i])
	}
	if err != nil || d.fixed[name] {
		return err
	}
	if err := os.Remove(d.locate(name)); !errors.Is(err, unix.ENOTEMPTY) {
		return unlessGone(err)
	}
	return nil
}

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
	if err != nil || target.Kind != File || d.isForeign(d.resolve(string(entry.Target))) {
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

// dress sets owner, mode, attributes and time, where they differ.
func (d *disk) dress(entry Entry) error {
	// Where the agent was root, its files cannot be told from the system's.
	if entry.UID == d.Was.UID && entry.UID != 0 {
		if entry.UID = d.Is.UID; entry.GID == d.Was.GID {
			entry.GID = d.Is.GID
		}
	}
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
