package kit

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit/internal/vfs"
)

// maxGitEntries bounds the listing of a repository, of which little may be wanted.
const maxGitEntries = 500_000

// ReadGitFiles fetches files that are no kit, from the folder that a git
// reference names. It gives choose the path of every file, and returns the
// commit and the chosen files, within [MaxFiles] and [MaxFileBytes]. A link to
// a file in that folder counts as that file. Other links and submodules are left out.
func ReadGitFiles(ctx context.Context, reference string, remote Remote, choose func(paths []string) ([]string, error)) (commit string, files []File, err error) {
	parsed, err := parseGit(reference)
	if err != nil {
		return "", nil, err
	}
	repository, e := remote.git(parsed)
	defer e.finish()
	e.report(Progress{})
	found, err := repository.Open(ctx)
	if err != nil {
		return "", nil, e.failed("fetch", err)
	}
	root, _, err := found.Root.Sub(parsed.Dir)
	if err == nil {
		files, err = readChosen(root, choose)
	}
	if found.Err() != nil {
		return "", nil, e.failed("fetch", found.Err())
	}
	return found.ID, files, err
}

func readChosen(root vfs.Root, choose func([]string) ([]string, error)) (files []File, err error) {
	const narrow = "name a part of the repository, with #dir=FOLDER"
	var paths []string
	entries := 0
	for folders := []string{"."}; len(folders) > 0; folders = folders[1:] {
		names, _ := root.List(folders[0], maxGitEntries) // a submodule has none, and the commit keeps other failures
		if entries += len(names); entries >= maxGitEntries {
			return nil, hint.With(fmt.Errorf("the repository has more than %d files and folders", maxGitEntries), narrow)
		}
		for _, name := range names {
			name = path.Join(folders[0], name)
			if info, err := root.Lstat(name); err == nil && info.IsDir() && len(name) <= maxPathBytes {
				folders = append(folders, name)
			} else if info, err := root.Stat(name); err == nil && !info.IsDir() {
				paths = append(paths, name)
			}
		}
	}
	slices.Sort(paths)
	if paths, err = choose(paths); err != nil {
		return nil, err
	}
	if len(paths) > MaxFiles {
		return nil, hint.With(fmt.Errorf("%d files are more than the limit of %d", len(paths), MaxFiles), narrow)
	}
	room := int64(MaxFileBytes)
	for _, name := range paths {
		content, mode, err := root.Read(name, room)
		if err != nil {
			return nil, hint.With(fmt.Errorf("read %q, of at most %d MiB in all: %w", name, MaxFileBytes>>20, err), narrow)
		}
		file := File{Path: name, Mode: modePlain, Content: content}
		if mode&fs.FileMode(0o100) != 0 {
			file.Mode = modeExecutable
		}
		files, room = append(files, file), room-int64(len(content))
	}
	return files, nil
}
