package filecopy

import (
	"archive/tar"
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/hint"
)

const (
	maxName = 4096
	// maxFolderBytes bounds what is remembered of folders: about a million of them.
	maxFolderBytes = 256 << 20
	folderOverhead = 128
	// draftName is the copy's name inside its draft folder.
	draftName = "copy"
)

// ErrCutShort means that a stream ended before its archive did.
var ErrCutShort = errors.New("the copy was cut short, and nothing was changed")

// Destination says where a copy goes.
type Destination struct {
	// Path becomes the copy, unless it is a folder. A link there is followed
	// only if Path ends in a slash.
	Path string
	// Name is what the copy is called if Path is a folder; see [NameOf]. The
	// archive's own name for it is never used.
	Name string
	Open Opener
	// Owner gets all that is made. Nil leaves it to this process.
	Owner *Owner
	// Admit, if not nil, is asked before each file is received, with the path
	// that it would get. An error refuses the whole copy.
	Admit func(path string, size int64) error
}

// Owner is a user and a group.
type Owner struct{ UID, GID int }

// Unpack puts an archive such as [Pack] writes at its destination. It keeps
// permissions and modification times, but no owner and no setuid bit.
func Unpack(r io.Reader, to Destination) (Summary, error) {
	if to.Name != "" && to.Name != NameOf(to.Name) {
		return Summary{}, fmt.Errorf("%q is not the name of a file", to.Name)
	}
	u := newUnpacker(r, to.Owner)
	u.admit = to.Admit
	first, err := u.next()
	if errors.Is(err, io.EOF) {
		err = errors.New("the archive is empty")
	}
	if err != nil {
		return Summary{}, err
	}
	root, base, err := u.chooseTarget(to, first)
	if err != nil {
		return Summary{}, err
	}
	defer root.Close()
	return u.summary, u.unpack(root, base, first)
}

type unpacker struct {
	archive *tar.Reader
	buffer  []byte
	owner   *Owner
	admit   func(path string, size int64) error
	summary Summary
	// folders has those that the archive made, by their path in the copy.
	folders     map[string]attributes
	folderBytes int
}

type attributes struct {
	mode     fs.FileMode
	modified time.Time
}

func newUnpacker(r io.Reader, owner *Owner) *unpacker {
	return &unpacker{
		archive: tar.NewReader(bufio.NewReaderSize(endless{r}, BufferSize/4)),
		buffer:  make([]byte, BufferSize), owner: owner, folders: map[string]attributes{},
	}
}

// endless keeps package tar from taking a break between two entries for the archive's end.
type endless struct{ io.Reader }

func (r endless) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrCutShort
	}
	return n, err
}

func (u *unpacker) next() (*tar.Header, error) {
	for {
		header, err := u.archive.Next()
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // every name is checked here
			return nil, err
		}
		if header.Typeflag != tar.TypeXGlobalHeader {
			return header, nil
		}
		if reason, failed := header.PAXRecords[failureRecord]; failed {
			return nil, errors.New(strings.ReplaceAll(reason[:min(len(reason), maxName)], "\n", `\n`))
		}
	}
}

// chooseTarget returns the folder that is written in, and the copy's name there.
// That is "." if the copy's contents join the folder's own.
func (u *unpacker) chooseTarget(to Destination, first *tar.Header) (root *os.Root, base string, err error) {
	isFolder := first.Typeflag == tar.TypeDir
	u.summary.Path = path.Clean(to.Path)
	root, base, err = locate(to.Open, to.Path)
	if errors.Is(err, fs.ErrNotExist) && isFolder && strings.HasSuffix(to.Path, "/") {
		root, base, err = locate(to.Open, strings.TrimRight(to.Path, "/"))
	}
	if errors.Is(err, fs.ErrNotExist) {
		folder, _ := path.Split(to.Path)
		return nil, "", hint.With(fmt.Errorf("the folder %s does not exist", path.Clean(folder)), "create it first")
	} else if err != nil {
		return nil, "", &fs.PathError{Op: "cannot copy to", Path: to.Path, Err: errors.Unwrap(about("", err))}
	}
	info, err := root.Lstat(base)
	if err == nil && info.Mode().Type() == fs.ModeSymlink && first.Typeflag != tar.TypeSymlink {
		_ = root.Close()
		return nil, "", hint.With(fmt.Errorf("%s is a symbolic link, and a copy does not write through one", to.Path),
			"remove it, or name what it leads to; if that is a folder, a final / does so")
	}
	// An existing folder receives the copy, which joins a folder of its own name there.
	for _, next := range []string{to.Name, ""} {
		if info, err = root.Lstat(base); err != nil || !info.IsDir() {
			break
		}
		inner, err := root.OpenRoot(base)
		_ = root.Close()
		if err != nil {
			return nil, "", about(u.summary.Path, err)
		}
		root, base, u.summary.Path = inner, path.Clean(next), path.Join(u.summary.Path, next)
	}
	return root, base, nil
}

func (u *unpacker) unpack(root *os.Root, base string, first *tar.Header) error {
	if err := u.checkKind(root, base, ".", first.Typeflag == tar.TypeDir); err != nil {
		return err
	}
	folder := draftPrefix + rand.Text()[:12]
	if err := root.Mkdir(folder, 0o700); err != nil {
		return &fs.PathError{Op: "cannot copy to", Path: u.summary.Path, Err: errors.Unwrap(about("", err))}
	}
	defer func() { _ = root.RemoveAll(folder) }()
	draft, err := root.OpenRoot(folder)
	if err != nil {
		return about(u.summary.Path, err)
	}
	defer draft.Close()
	if err := u.receive(draft, first); err != nil {
		return err
	}
	return u.commit(root, path.Join(folder, draftName), base)
}

func (u *unpacker) shown(name string) string { return path.Join(u.summary.Path, name) }

func (u *unpacker) receive(draft *os.Root, first *tar.Header) error {
	top := strings.TrimPrefix(path.Clean(first.Name)+"/", "./")
	for header, name := first, "."; ; {
		if u.admit != nil && header.Typeflag == tar.TypeReg {
			if err := u.admit(u.shown(name), header.Size); err != nil {
				return err
			}
		}
		if err := u.create(draft, name, header); err != nil {
			return about(u.shown(name), err)
		}
		var err error
		if header, err = u.next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var below bool
		name, below = strings.CutPrefix(path.Clean(header.Name), top)
		// Each entry lies in a folder that the archive made, so never behind a link.
		if _, inFolder := u.folders[path.Dir(name)]; !below || !inFolder || NameOf(name) == "" || len(name) > maxName {
			return fmt.Errorf("refusing the copy: its entry %.200q does not lie in one of its folders", header.Name)
		}
	}
}

// create never replaces anything, so two entries cannot share a name.
func (u *unpacker) create(draft *os.Root, name string, header *tar.Header) (err error) {
	made, wanted := path.Join(draftName, name), attributes{fs.FileMode(header.Mode).Perm(), header.ModTime}
	switch header.Typeflag {
	case tar.TypeDir:
		if u.folderBytes += len(name) + folderOverhead; u.folderBytes > maxFolderBytes {
			return hint.With(errors.New("the copy has more folders than the limit of about a million"), "copy it in parts")
		}
		u.folders[name] = wanted
		err = draft.Mkdir(made, 0o700)
	case tar.TypeReg:
		u.summary.Files++
		err = u.createFile(draft, made, wanted)
	case tar.TypeSymlink:
		u.summary.Files++
		err = draft.Symlink(header.Linkname, made)
	case tar.TypeFifo, tar.TypeChar, tar.TypeBlock:
		if name == "." {
			return errSpecial
		}
		if u.summary.Skipped++; u.summary.Skipped <= maxSkippedNames {
			u.summary.SkippedNames = append(u.summary.SkippedNames, name)
		}
		return nil
	default:
		return errors.New("the archive has it as something other than a file, a folder or a symbolic link")
	}
	if err != nil || u.owner == nil {
		return err
	}
	return draft.Lchown(made, u.owner.UID, u.owner.GID)
}

func (u *unpacker) createFile(draft *os.Root, name string, wanted attributes) error {
	file, err := draft.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	size, err := pour(file, u.archive, u.buffer)
	u.summary.Bytes += size
	if err == nil {
		err = file.Chmod(wanted.mode)
	}
	if closing := file.Close(); err == nil {
		err = closing
	}
	if err != nil {
		return err
	}
	return draft.Chtimes(name, time.Time{}, wanted.modified)
}
