package filetree

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Disk is the file system that a tree is read from or made in.
type Disk struct {
	// Root is "/" in a sandbox, and has no link in it.
	Root string
	// Mounts are the mount points below Root.
	Mounts []string
}

// disk is a [Disk] in one exchange.
type disk struct {
	Scope
	root string
	in   *bufio.Reader
	out  *bufio.Writer
	// foreign paths are left alone, and fixed ones cannot be removed.
	foreign, fixed map[Name]bool
	// linked holds the first name of each file that has several.
	linked map[[2]uint64]Name
	buffer []byte
	// replaying says that the list is one of [WriteChanges].
	replaying bool
}

func (d Disk) begin(conn io.ReadWriter) (*disk, error) {
	e := &disk{
		root: strings.TrimSuffix(d.Root, "/"), in: bufio.NewReaderSize(conn, bufferSize), out: bufio.NewWriterSize(conn, bufferSize),
		foreign: map[Name]bool{}, fixed: map[Name]bool{}, linked: map[[2]uint64]Name{}, buffer: make([]byte, MaxChunk),
	}
	if err := readLine(e.in, &e.Scope); err != nil {
		return nil, err
	}
	for _, mount := range d.Mounts {
		e.foreign[Name(mount)] = mount != "/"
		for name := Name(mount); !e.fixed[name]; name = parent(name) {
			e.fixed[name] = true
		}
	}
	for _, volume := range e.Volumes {
		delete(e.foreign, e.resolve(volume))
	}
	for _, name := range e.Exclude {
		e.foreign[Name(name)] = true
		e.foreign[Name(filepath.Join(string(e.resolve(filepath.Dir(name))), filepath.Base(name)))] = true
	}
	return e, nil
}

// resolve follows the image's links, as the engine did to mount something there.
func (d *disk) resolve(name string) Name {
	if resolved, err := filepath.EvalSymlinks(d.root + name); err == nil {
		name = filepath.Join("/", strings.TrimPrefix(resolved, d.root))
	}
	return Name(name)
}

func (d *disk) locate(name Name) string { return d.root + string(name) }

func (d *disk) isForeign(name Name) bool {
	for ; name != "/"; name = parent(name) {
		if d.foreign[name] {
			return true
		}
	}
	return false
}

// children lists a folder in order. One that has vanished is empty.
func (d *disk) children(folder Name) (children []Name, err error) {
	file, err := os.OpenFile(d.locate(folder), os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, unlessGone(err)
	}
	defer file.Close()
	names, err := file.Readdirnames(0)
	slices.Sort(names)
	for _, name := range names {
		if child := Name(strings.TrimSuffix(string(folder), "/") + "/" + name); !d.foreign[child] {
			children = append(children, child)
		}
	}
	return children, unlessGone(err)
}

// unlessGone forgives what a running sandbox has removed or replaced meanwhile.
func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	return err
}

// describe gives an entry with no Kind for what a tree cannot hold.
func (d *disk) describe(name Name) (entry Entry, stat unix.Stat_t, err error) {
	location := d.locate(name)
	if err := unix.Lstat(location, &stat); err != nil {
		return entry, stat, unlessGone(&fs.PathError{Op: "read", Path: string(name), Err: err})
	}
	entry = Entry{Path: name, Mode: stat.Mode & 0o7777, UID: stat.Uid, GID: stat.Gid, Modified: stat.Mtim.Nano()}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		entry.Kind, entry.Attributes = Folder, d.attributes(location)
	case unix.S_IFREG:
		entry.Kind, entry.Attributes = File, d.attributes(location)
	case unix.S_IFIFO:
		entry.Kind = Pipe
	case unix.S_IFLNK:
		target, err := os.Readlink(location)
		if err != nil {
			return Entry{}, stat, unlessGone(err)
		}
		entry.Kind, entry.Target = Symlink, Name(target)
	}
	return entry, stat, nil
}

// attributes finds none on a file system that has none.
func (d *disk) attributes(location string) (found map[Name][]byte) {
	const kernelLimit = 64 << 10
	size, err := unix.Llistxattr(location, d.buffer[:kernelLimit])
	if err != nil {
		return nil
	}
	for name := range strings.SplitSeq(string(d.buffer[:size]), "\x00") {
		if !isKept(Name(name)) {
			continue
		}
		if size, err := unix.Lgetxattr(location, name, d.buffer[:kernelLimit]); err == nil {
			if found == nil {
				found = map[Name][]byte{}
			}
			found[Name(name)] = slices.Clone(d.buffer[:size])
		}
	}
	return found
}

// openFile counts a file as gone if a link, a pipe or a folder has taken its place.
func (d *disk) openFile(name Name) (*os.File, error) {
	file, err := os.OpenFile(d.locate(name), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, &fs.PathError{Op: "read", Path: string(name), Err: fs.ErrNotExist}
	}
	return file, nil
}
