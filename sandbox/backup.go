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
	"syscall"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
)

// workspaceBackup remembers what the kits' files/workspace trees change in the
// host's folder, so that nothing is lost and a failed creation can be undone.
// The sandbox can write there too, so every access goes through an os.Root.
type workspaceBackup struct {
	workspace string
	folder    string
	files     []kit.File
	added     []string // files and folders, parents first
	replaced  []replacedFile
}

type replacedFile struct {
	kit.File
	oldMode fs.FileMode
}

func newWorkspaceBackup(config Config, folder string) *workspaceBackup {
	if len(config.Instance.Mounts) == 0 {
		return &workspaceBackup{}
	}
	return &workspaceBackup{workspace: config.Instance.Mounts[0].Source, folder: folder, files: config.Plan.WorkspaceFiles}
}

// survey finds out which files would be added and which replaced.
func (b *workspaceBackup) survey() error {
	b.added, b.replaced = nil, nil
	if len(b.files) == 0 {
		return nil
	}
	root, err := os.OpenRoot(b.workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	noted := map[string]bool{}
	for _, file := range b.files {
		info, err := root.Stat(file.Path)
		if errors.Is(err, fs.ErrNotExist) {
			b.noteMissing(root, file.Path, noted)
			continue
		}
		if err == nil && !info.Mode().IsRegular() {
			err = errors.New("it is not a plain file")
		}
		if err != nil {
			return hint.With(fmt.Errorf("kit %s: files/workspace/%s cannot replace %s: %w", file.Kit, file.Path, filepath.Join(b.workspace, file.Path), err),
				"move that out of the way, or leave the kit out")
		}
		if !holds(root, file, info) {
			b.replaced = append(b.replaced, replacedFile{file, info.Mode().Perm()})
		}
	}
	return nil
}

func (b *workspaceBackup) noteMissing(root *os.Root, name string, noted map[string]bool) {
	if _, err := root.Lstat(name); !noted[name] && errors.Is(err, fs.ErrNotExist) {
		noted[name] = true
		b.noteMissing(root, path.Dir(name), noted)
		b.added = append(b.added, name)
	}
}

func holds(root *os.Root, file kit.File, info fs.FileInfo) bool {
	if info.Size() != int64(len(file.Content)) || uint32(info.Mode().Perm()) != file.Mode {
		return false
	}
	existing, err := openPlain(root, file.Path, os.O_RDONLY, 0)
	if err != nil {
		return false
	}
	defer existing.Close()
	content, err := io.ReadAll(io.LimitReader(existing, info.Size()+1))
	return err == nil && bytes.Equal(content, file.Content)
}

// save copies away the files that are about to be replaced, and names them.
func (b *workspaceBackup) save(report func(Progress)) error {
	if err := b.survey(); err != nil || len(b.replaced) == 0 {
		return err
	}
	if err := os.MkdirAll(b.folder, 0o700); err != nil {
		return err
	}
	for _, file := range b.replaced {
		if err := copyFile(b.workspace, b.folder, file); err != nil {
			return errors.Join(fmt.Errorf("save %s before kit %s replaces it: %w", file.Path, file.Kit, err), os.RemoveAll(b.folder))
		}
	}
	for _, file := range b.replaced {
		report(Progress{Kind: ProgressNotice, Text: fmt.Sprintf("kit %s replaces %s; your version is saved as %s",
			file.Kit, filepath.Join(b.workspace, file.Path), filepath.Join(b.folder, file.Path))})
	}
	return nil
}

// restore puts the workspace back as [workspaceBackup.save] found it.
func (b *workspaceBackup) restore() error {
	if len(b.files) == 0 {
		return nil
	}
	root, err := os.OpenRoot(b.workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range slices.Backward(b.added) {
		_ = root.Remove(name) // it was never written, or is a folder that now holds more
	}
	for _, file := range b.replaced {
		err = errors.Join(err, copyFile(b.folder, b.workspace, file))
	}
	if err != nil {
		return fmt.Errorf("put back the workspace's files, which are saved in %s: %w", b.folder, err)
	}
	return os.RemoveAll(b.folder)
}

func copyFile(fromFolder, toFolder string, file replacedFile) error {
	from, err := os.OpenRoot(fromFolder)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenRoot(toFolder)
	if err != nil {
		return err
	}
	defer to.Close()
	source, err := openPlain(from, file.Path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := to.MkdirAll(path.Dir(file.Path), 0o700); err != nil {
		return err
	}
	target, err := openPlain(to, file.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, file.oldMode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(file.oldMode), target.Sync(), target.Close())
}

// openPlain never blocks, even if a pipe has taken the file's place.
func openPlain(root *os.Root, name string, flag int, mode fs.FileMode) (*os.File, error) {
	file, err := root.OpenFile(name, flag|syscall.O_NONBLOCK, mode)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(fmt.Errorf("%s is not a plain file", name), file.Close())
	}
	return file, nil
}
