package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx/sbx/internal/hint"
)

// hostFile is a path below a workspace on the host. The sandbox can write
// there too, so every access goes through an os.Root.
type hostFile struct{ workspace, name string }

func (f hostFile) String() string { return filepath.Join(f.workspace, f.name) }

// onHost finds the writable workspace that a path in the sandbox lies in.
func onHost(mounts []Mount, inside string) (file hostFile, found bool) {
	i := deepestMount(mounts, inside)
	if i < 0 {
		return hostFile{}, false
	}
	return hostFile{mounts[i].Source, path.Clean("./" + strings.TrimPrefix(inside, mounts[i].Target))}, !mounts[i].ReadOnly
}

// backup remembers what kits' files change in the host's folders, so that
// nothing is lost and a failed creation can be undone.
type backup struct {
	mounts   []Mount
	folder   string
	added    []hostFile // files and folders, parents first
	replaced map[hostFile]fs.FileMode
	noted    map[hostFile]bool
}

func newBackup(mounts []Mount, folder string) *backup {
	return &backup{mounts: mounts, folder: folder, replaced: map[hostFile]fs.FileMode{}, noted: map[hostFile]bool{}}
}

// copyOf is where a replaced file is kept: below the folder, under its whole path.
func (b *backup) copyOf(file hostFile) hostFile {
	return hostFile{b.folder, strings.TrimPrefix(file.String(), "/")}
}

// protect copies away the host's files that are about to be replaced, and names them.
func (b *backup) protect(files []kitFile, report func(Progress)) error {
	for _, file := range files {
		target, found := onHost(b.mounts, file.Path)
		if !found || b.noted[target] {
			continue
		}
		if err := b.protectOne(target, file); err != nil {
			return hint.With(fmt.Errorf("kit %s: %s cannot replace %s: %w", file.kit, file.field, target, err), "move that out of the way, or leave the kit out")
		}
		if _, saved := b.replaced[target]; saved {
			report(Progress{Kind: ProgressNotice, Text: fmt.Sprintf("kit %s replaces %s; your version is saved as %s", file.kit, target, b.copyOf(target))})
		}
	}
	return nil
}

func (b *backup) protectOne(target hostFile, file kitFile) error {
	root, err := os.OpenRoot(target.workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	info, err := root.Stat(target.name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		b.noteMissing(root, target)
		return nil
	case err != nil:
		return err
	case file.OnlyIfMissing || holds(root, target.name, file, info):
		return nil
	}
	if err := os.MkdirAll(b.folder, 0o700); err != nil {
		return err
	}
	if err := copyFile(target, b.copyOf(target), info.Mode().Perm()); err != nil {
		return err
	}
	b.noted[target], b.replaced[target] = true, info.Mode().Perm()
	return nil
}

func (b *backup) noteMissing(root *os.Root, file hostFile) {
	if _, err := root.Lstat(file.name); !b.noted[file] && errors.Is(err, fs.ErrNotExist) {
		b.noted[file] = true
		b.noteMissing(root, hostFile{file.workspace, path.Dir(file.name)})
		b.added = append(b.added, file)
	}
}

func holds(root *os.Root, name string, file kitFile, info fs.FileInfo) bool {
	if info.Size() != int64(len(file.Content)) || uint32(info.Mode().Perm()) != file.Mode {
		return false
	}
	existing, err := openPlain(root, name, os.O_RDONLY, 0)
	if err != nil {
		return false
	}
	defer existing.Close()
	content, err := io.ReadAll(io.LimitReader(existing, info.Size()+1))
	return err == nil && bytes.Equal(content, file.Content)
}

// restore puts the host's folders back as [backup.protect] found them.
func (b *backup) restore() (err error) {
	for _, file := range slices.Backward(b.added) {
		if root, err := os.OpenRoot(file.workspace); err == nil {
			_ = root.Remove(file.name) // it was never written, or is a folder that now holds more
			_ = root.Close()
		}
	}
	for file, mode := range b.replaced {
		err = errors.Join(err, copyFile(b.copyOf(file), file, mode))
	}
	if err != nil {
		return fmt.Errorf("put back the workspace's files, which are saved in %s: %w", b.folder, err)
	}
	return os.RemoveAll(b.folder)
}

func copyFile(from, to hostFile, mode fs.FileMode) error {
	fromRoot, err := os.OpenRoot(from.workspace)
	if err != nil {
		return err
	}
	defer fromRoot.Close()
	toRoot, err := os.OpenRoot(to.workspace)
	if err != nil {
		return err
	}
	defer toRoot.Close()
	source, err := openPlain(fromRoot, from.name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := toRoot.MkdirAll(path.Dir(to.name), 0o700); err != nil {
		return err
	}
	target, err := openPlain(toRoot, to.name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(mode), target.Sync(), target.Close())
}

// openPlain never blocks, even if a pipe has taken the file's place.
func openPlain(root *os.Root, name string, flag int, mode fs.FileMode) (*os.File, error) {
	file, err := root.OpenFile(name, flag|syscall.O_NONBLOCK, mode)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(errors.New("it is not a plain file"), file.Close())
	}
	return file, nil
}
