// Package hostrun notices changes to the files in a workspace that programs on
// the host run without being asked to, such as git's configuration and .envrc.
// It runs nothing, and reads nothing outside the workspaces.
package hostrun

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// maxFiles bounds a snapshot, and so what is stored.
	maxFiles = 5000
	// maxRead is how much of a file is read. A larger one is known by its times.
	maxRead = 1 << 20
)

// Snapshot is the state of the watched files.
type Snapshot struct {
	Taken time.Time `json:"taken"`
	// Files maps absolute paths to fingerprints.
	Files map[string]string `json:"files"`
	// Partial says that the search was cut short, in the deepest folders.
	Partial bool `json:"partial,omitempty"`
}

// Take searches the workspaces, shallow folders first, until ctx ends. The top
// folder of each is searched for a while longer. It leaves out the folders to skip.
func Take(ctx context.Context, workspaces, skip []string) Snapshot {
	s := &scanner{
		Snapshot:   Snapshot{Taken: time.Now(), Files: map[string]string{}},
		workspaces: workspaces, skip: skip, seen: map[visit]bool{}, toolFiles: toolFiles(), toolFolders: toolFolders(),
	}
	top, cancel := context.WithTimeout(context.WithoutCancel(ctx), topPatience)
	defer cancel()
	var queue []string
	for _, workspace := range workspaces {
		queue = append(queue, s.folder(top, workspace)...)
	}
	for ; len(queue) > 0 && !s.spent(ctx); queue = queue[1:] {
		queue = append(queue, s.folder(ctx, queue[0])...)
	}
	return s.Snapshot
}

// ChangedSince lists the files that are new or different, and a deleted
// .sbxignore, since the next sandbox would then hide nothing.
func (now Snapshot) ChangedSince(before Snapshot) (changed []string) {
	for name, fingerprint := range now.Files {
		old, known := before.Files[name]
		// The earlier search may just not have come this far. A second allows for coarse clocks.
		if !known && before.Partial && touchedAt(name).Before(before.Taken.Add(-time.Second)) {
			continue
		}
		if old != fingerprint {
			changed = append(changed, name)
		}
	}
	for name := range before.Files {
		if _, err := os.Lstat(name); err != nil && filepath.Base(name) == ignoreFile {
			changed = append(changed, name)
		}
	}
	slices.Sort(changed)
	return changed
}

// open follows links, but only to something in a workspace, and never blocks.
func (s *scanner) open(name string) (*os.File, fs.FileInfo, error) {
	resolved, err := filepath.EvalSymlinks(name)
	if err != nil {
		return nil, nil, err
	}
	for _, workspace := range s.workspaces {
		inner, inside := strings.CutPrefix(resolved+"/", workspace+"/")
		if !inside {
			continue
		}
		root, err := os.OpenRoot(workspace)
		if err != nil {
			return nil, nil, err
		}
		defer root.Close()
		file, err := root.OpenFile(filepath.Clean("./"+inner), os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return nil, nil, err
		}
		info, err := file.Stat()
		if err != nil {
			_ = file.Close()
			return nil, nil, err
		}
		return file, info, nil
	}
	return nil, nil, fs.ErrNotExist
}

// file records a path, if it exists, and returns a plain file's content.
func (s *scanner) file(name string) (content []byte) {
	own, err := os.Lstat(name)
	if err != nil {
		return nil
	}
	link, _ := os.Readlink(name)
	state := fmt.Sprint(own.Mode().Type(), link)
	if file, info, err := s.open(name); err == nil {
		defer file.Close()
		if info.Mode().IsRegular() {
			content, _ = io.ReadAll(io.LimitReader(file, maxRead))
			state += fmt.Sprint(info.Mode()&0o111 != 0, info.Size())
		}
		if info.Mode().IsRegular() && info.Size() > maxRead {
			state += fmt.Sprint(touchedAt(name).UnixNano())
		}
	}
	sum := sha256.Sum256(append([]byte(state+"\x00"), content...))
	s.Files[strings.ToValidUTF8(name, "\uFFFD")] = fmt.Sprintf("%x", sum[:16])
	return content
}
