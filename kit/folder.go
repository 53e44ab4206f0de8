package kit

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
)

// folder is where a kit is read from: a disk, an archive or a commit. No name
// and no link leads out of it.
type folder interface {
	Stat(name string) (fs.FileInfo, error)
	Lstat(name string) (fs.FileInfo, error)
	Readlink(name string) (string, error)
	// List returns at most limit names, sorted.
	List(name string, limit int) ([]string, error)
	// Read returns errTooLarge for a file of more than limit bytes.
	Read(name string, limit int64) ([]byte, fs.FileMode, error)
	Same(a, b fs.FileInfo) bool
}

type diskFolder struct{ *os.Root }

func (diskFolder) Same(a, b fs.FileInfo) bool { return os.SameFile(a, b) }

// open does not block, even on a FIFO that has just replaced the file.
func (d diskFolder) open(name string) (*os.File, error) {
	return d.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (d diskFolder) List(name string, limit int) ([]string, error) {
	dir, err := d.open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(limit)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.Sort(names)
	return names, err
}

func (d diskFolder) Read(name string, limit int64) ([]byte, fs.FileMode, error) {
	// Merely opening a device can have effects, so look first.
	info, err := d.Stat(name)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, errors.New("it is not a regular file, and a kit holds no pipes, sockets or devices")
	}
	if info.Size() > limit {
		return nil, 0, errTooLarge
	}
	file, err := d.open(name)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = file.Close() }()
	if opened, err := file.Stat(); err != nil || !os.SameFile(info, opened) || !opened.Mode().IsRegular() {
		return nil, 0, errors.New("it changed while the kit was being read")
	}
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, 0, err
	}
	if int64(len(content)) > limit {
		return nil, 0, errTooLarge
	}
	return content, info.Mode(), nil
}
