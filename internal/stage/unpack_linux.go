package stage

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The names with which a layer deletes (OCI image specification, "Whiteouts").
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"

	mostPadding = 16 << 20
)

// unpacker writes at the root of the file system, so its process must have changed that.
type unpacker struct {
	Unpack
	oneID bool
	// written holds this archive's paths, which its whiteouts leave alone.
	written map[string]bool
	folders map[string]time.Time
	buffer  []byte
}

// extract leaves out devices and extended attributes: the first could not be
// made, and the second could steer the overlay.
func (u Unpack) extract(archive io.Reader, oneID bool) (amount Amount, err error) {
	state := unpacker{Unpack: u, oneID: oneID, written: map[string]bool{}, folders: map[string]time.Time{}, buffer: make([]byte, 256<<10)}
	for entries := tar.NewReader(bufio.NewReaderSize(archive, 64<<10)); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return amount, fmt.Errorf("read the archive: %w", err)
		}
		size := max(header.Size, 0)
		if amount.Entries++; size > u.Room.Bytes-amount.Bytes || amount.Entries > u.Room.Entries {
			return amount, errors.New("it holds more files or bytes than sbx unpacks")
		}
		amount.Bytes += size
		if err := state.add(header, entries); err != nil {
			if failure, ok := errors.AsType[*fs.PathError](err); ok {
				err = failure.Err
			}
			return amount, fmt.Errorf("%.300q: %w", header.Name, err)
		}
	}
	for name, modified := range state.folders {
		_ = setTime(name, modified) // a later entry may have removed it
	}
	return amount, nil
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	name := path.Clean("/" + header.Name)
	parent, base := path.Dir(name), path.Base(name)
	switch hidden, isWhiteout := strings.CutPrefix(base, whiteoutPrefix); {
	case header.Typeflag == tar.TypeXGlobalHeader, name == "/":
		return nil
	case !isWhiteout || !u.Whiteouts:
	case base == opaqueWhiteout:
		return u.clear(parent)
	case hidden == "" || hidden == "." || hidden == "..":
		return errors.New("a whiteout that names no file")
	default:
		return u.hide(path.Join(parent, hidden))
	}
	if !u.written[parent] {
		if err := os.MkdirAll(parent, 0o755); err != nil {
			return err
		}
	}
	for above := name; !u.written[above]; above = path.Dir(above) {
		u.written[above] = true
	}
	if info, err := os.Lstat(name); err == nil && (!info.IsDir() || header.Typeflag != tar.TypeDir) {
		if err := os.RemoveAll(name); err != nil {
			return err
		}
	}
	return u.create(name, header, content)
}

func (u *unpacker) create(name string, header *tar.Header, content io.Reader) (err error) {
	switch header.Typeflag {
	case tar.TypeDir:
		u.folders[name] = header.ModTime
		err = os.MkdirAll(name, 0o700)
	case tar.TypeReg, tar.TypeGNUSparse:
		err = u.write(name, content)
	case tar.TypeSymlink:
		err = unix.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return unix.Link(path.Clean("/"+header.Linkname), name)
	case tar.TypeFifo:
		err = unix.Mkfifo(name, 0o600)
	default:
		return nil
	}
	if err == nil && !u.oneID {
		err = os.Lchown(name, known(header.Uid), known(header.Gid))
	}
	if err == nil && header.Typeflag != tar.TypeSymlink {
		err = unix.Chmod(name, uint32(header.Mode&0o7777))
	}
	if err != nil {
		return err
	}
	return setTime(name, header.ModTime)
}

func (u *unpacker) write(name string, content io.Reader) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, u.buffer)
	return errors.Join(err, file.Close())
}

// hide removes what earlier layers put at name.
func (u *unpacker) hide(name string) error {
	if !u.written[name] {
		if err := os.RemoveAll(name); !errors.Is(err, unix.ENOTDIR) {
			return err
		}
		return nil
	}
	if info, err := os.Lstat(name); err == nil && info.IsDir() {
		return u.clear(name)
	}
	return nil
}

func (u *unpacker) clear(folder string) error {
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return nil //nolint:nilerr // nothing is there to hide
	}
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		err = errors.Join(err, u.hide(path.Join(folder, entry.Name())))
	}
	return err
}

func known(id int) int {
	if id < 0 || id >= IDCount {
		return NobodyID
	}
	return id
}

func setTime(name string, modified time.Time) error {
	at := unix.NsecToTimespec(max(modified.UnixNano(), 0))
	return unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
}
