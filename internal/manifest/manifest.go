// Package manifest turns the entries of an environment's manifest into archives
// for [filecopy.Unpack]. It runs on the host, with the user's files and credentials.
package manifest

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sbx/sbx/internal/envfile"
	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/safegit"
	"github.com/sbx/sbx/internal/sbxignore"
)

// maxIgnored bounds what is remembered of a local folder.
const maxIgnored = 100_000

// Options is what only a repository needs.
type Options struct {
	// TempFolder holds the clone while it is packed. Empty means the system's.
	TempFolder string
	// Commit is the lock's pin, or empty for what the entry's ref leads to now.
	Commit string
}

// Pack writes an entry as an archive whose first member holds all the others,
// and returns a repository's commit. The receiver gives it its path and owner,
// and a local copy or a repository its mode. A failure leaves the archive
// unfinished, so that it is refused.
func Pack(ctx context.Context, entry envfile.Entry, options Options, w io.Writer) (commit string, err error) {
	w = untilDone{ctx, w}
	switch entry.Kind {
	case envfile.KindFile:
		err = packInline(w, tar.TypeReg, cmp.Or(entry.Mode, 0o644), entry.Content)
	case envfile.KindFolder:
		err = packInline(w, tar.TypeDir, cmp.Or(entry.Mode, 0o755), "")
	case envfile.KindLocal:
		err = packLocal(w, entry)
	case envfile.KindGit:
		commit, err = packRepository(ctx, w, entry, options)
	default:
		err = fmt.Errorf("unknown kind %q", entry.Kind)
	}
	if err != nil {
		return "", fmt.Errorf("manifest entry %q: %w", entry.Path, err)
	}
	return commit, nil
}

// untilDone ends a copy between two writes.
type untilDone struct {
	ctx context.Context
	w   io.Writer
}

func (u untilDone) Write(p []byte) (int, error) {
	if u.ctx.Err() != nil {
		return 0, context.Cause(u.ctx)
	}
	return u.w.Write(p)
}

func packInline(w io.Writer, kind byte, mode fs.FileMode, content string) error {
	archive := tar.NewWriter(w)
	header := &tar.Header{Typeflag: kind, Name: "entry", Mode: int64(mode), Size: int64(len(content)), ModTime: time.Now().Truncate(time.Second)}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if _, err := io.WriteString(archive, content); err != nil {
		return err
	}
	return archive.Close()
}

func packLocal(w io.Writer, entry envfile.Entry) error {
	local := filepath.Clean(entry.Local)
	switch info, err := os.Lstat(local); {
	case errors.Is(err, fs.ErrNotExist):
		return hint.With(fmt.Errorf("%s does not exist", local), "create it, or correct local; a relative path starts at the file that declares it")
	case err != nil:
		return hint.With(err, "check the path and its permissions")
	case info.Mode().Type() == fs.ModeSymlink:
		// Loading resolves links, so this one leads to something that nobody was shown.
		return hint.With(fmt.Errorf("%s is a symbolic link that led nowhere when the environment was read", local), "try again, or name what it leads to")
	case !info.IsDir() && entry.Path == ".":
		return hint.With(fmt.Errorf("%s is not a folder, so it cannot be the workspace", local), "give the entry a name")
	}
	ignored, err := sbxignore.Find(local, nil, maxIgnored)
	if err != nil {
		return err
	}
	if len(ignored) > maxIgnored {
		return hint.With(fmt.Errorf("%s matches more than %d paths", filepath.Join(local, sbxignore.Name), maxIgnored), "name their folders there instead")
	}
	omitted := map[string]bool{}
	for _, name := range ignored {
		omitted[name] = true
	}
	return packPath(w, local, omitted)
}

func packRepository(ctx context.Context, w io.Writer, entry envfile.Entry, options Options) (commit string, err error) {
	temp, err := os.MkdirTemp(options.TempFolder, "sbx-clone-")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, removeAll(temp)) }()
	folder := filepath.Join(temp, "entry")
	if commit, err = safegit.Clone(ctx, safegit.Remote{URL: entry.Git, Ref: entry.Ref, Commit: options.Commit}, folder); err != nil {
		return "", err
	}
	return commit, packPath(w, folder, nil)
}

// removeAll tries twice, since a killed git's helpers take a moment to end.
func removeAll(folder string) error {
	if os.RemoveAll(folder) == nil {
		return nil
	}
	time.Sleep(200 * time.Millisecond)
	return os.RemoveAll(folder)
}

func packPath(w io.Writer, name string, omitted map[string]bool) error {
	source, err := filecopy.Open(os.OpenRoot, name, false)
	if err != nil {
		return err
	}
	defer source.Close()
	source.Omit = func(name string) bool { return omitted[name] }
	return filecopy.Pack(w, source)
}
