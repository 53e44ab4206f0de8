package filecopy

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Source is an opened file, link or folder. The caller must close it.
type Source struct {
	// Omit, if set, leaves out what lies below the source, by a path that starts
	// with the name given to [Open].
	Omit func(name string) bool

	root        *os.Root
	base, shown string
}

// Open finds a source. A link there is followed only with follow, or if the
// name ends in a slash. Links below it are never followed.
func Open(open Opener, name string, follow bool) (*Source, error) {
	resolved := name
	if follow {
		var err error
		if resolved, err = filepath.EvalSymlinks(name); err != nil {
			return nil, about(name, err)
		}
	}
	root, base, err := locate(open, resolved)
	if err != nil {
		return nil, about(name, err)
	}
	info, err := root.Lstat(base)
	if err == nil && isSpecial(info.Mode()) {
		err = errSpecial
	}
	if err != nil {
		_ = root.Close()
		return nil, about(name, err)
	}
	return &Source{root: root, base: base, shown: name}, nil
}

// Close releases the source.
func (s *Source) Close() error { return s.root.Close() }

// Pack writes a source as a tar archive whose first entry holds all the others.
// After a failure the archive is one that [Unpack] refuses, with the reason.
func Pack(w io.Writer, source *Source) error {
	buffered := bufio.NewWriterSize(w, BufferSize/4)
	p := packer{archive: tar.NewWriter(buffered), buffer: make([]byte, BufferSize), omit: source.Omit}
	if err := p.add(source.root, source.base, source.base, source.shown); err != nil {
		_ = p.archive.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{failureRecord: err.Error()}})
		_ = p.archive.Flush()
		_ = buffered.Flush()
		return err
	}
	if err := p.archive.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

type packer struct {
	archive *tar.Writer
	buffer  []byte
	omit    func(name string) bool
}

// add writes what folder holds as base, under the archive's name for it.
func (p *packer) add(folder *os.Root, base, name, shown string) error {
	info, err := folder.Lstat(base)
	if err != nil {
		return about(shown, err)
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	switch {
	case info.IsDir():
		return p.addFolder(folder, base, header, shown)
	case info.Mode().IsRegular():
		return about(shown, p.addFile(folder, base, header))
	case isSpecial(info.Mode()):
		header.Typeflag = tar.TypeFifo // only so that the receiver can name it
	default:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = folder.Readlink(base); err != nil {
			return about(shown, err)
		}
	}
	return p.archive.WriteHeader(header)
}

func (p *packer) addFolder(parent *os.Root, base string, header *tar.Header, shown string) error {
	folder, err := parent.OpenRoot(base)
	if err != nil {
		return about(shown, err)
	}
	defer folder.Close()
	names, err := list(folder, ".")
	if err != nil {
		return about(shown, err)
	}
	header.Typeflag = tar.TypeDir
	if err := p.archive.WriteHeader(header); err != nil {
		return err
	}
	for _, name := range names {
		if strings.HasPrefix(name, draftPrefix) || p.omit != nil && p.omit(path.Join(shown, name)) {
			continue
		}
		if err := p.add(folder, name, path.Join(header.Name, name), path.Join(shown, name)); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) addFile(folder *os.Root, base string, header *tar.Header) error {
	// It may have become a pipe, whose opening would wait for a writer.
	file, err := folder.OpenFile(base, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errSpecial
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := p.archive.WriteHeader(header); err != nil {
		return err
	}
	sent, err := pour(p.archive, io.LimitReader(file, header.Size), p.buffer)
	if sent == header.Size {
		return nil
	}
	// The reason can only follow a whole entry.
	clear(p.buffer)
	for filling := error(nil); filling == nil; {
		_, filling = p.archive.Write(p.buffer)
	}
	if err == nil {
		err = errors.New("it shrank while it was read")
	}
	return err
}

// list returns the names in a folder, sorted.
func list(root *os.Root, folder string) ([]string, error) {
	file, err := root.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(0)
	slices.Sort(names)
	return names, err
}
