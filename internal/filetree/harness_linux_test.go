package filetree

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

type tester interface {
	Helper()
	Fatal(...any)
}

// saved is the host's copy of a tree.
type saved struct {
	entries []Entry
	chunks  map[Chunk][]byte
	// moved names the files whose content the scan has sent.
	moved []Name
}

func exchange(guest func(Disk, io.ReadWriter) error, on Disk, scope Scope, host func(io.ReadWriter) error) error {
	near, far := net.Pipe()
	done := make(chan error, 1)
	go func() {
		defer far.Close()
		done <- guest(on, far)
	}()
	err := Begin(near, scope)
	if err == nil {
		err = host(near)
	}
	_ = near.Close()
	return cmp.Or(<-done, err)
}

func scan(t tester, on Disk, scope Scope, known ...uint64) saved {
	t.Helper()
	s := saved{chunks: map[Chunk][]byte{}}
	must(t, exchange(Scan, on, scope, func(conn io.ReadWriter) error {
		return Receive(conn, known, func(entry Entry, content io.Reader) (err error) {
			var data []byte
			if content != nil {
				data, err = io.ReadAll(content)
				s.moved = append(s.moved, entry.Path)
			}
			for part := range slices.Chunk(data, 100_000) {
				chunk := ChunkOf(part)
				entry.Chunks, s.chunks[chunk] = append(entry.Chunks, chunk), part
			}
			s.entries = append(s.entries, entry)
			return err
		})
	}))
	return s
}

// apply returns how many bytes of content were sent.
func (s saved) apply(on Disk, scope Scope) (sent int, err error) {
	entries := func(yield func(Entry, error) bool) {
		_ = slices.ContainsFunc(s.entries, func(entry Entry) bool { return !yield(entry, nil) })
	}
	err = exchange(Apply, on, scope, func(conn io.ReadWriter) error {
		return Send(conn, entries, func(chunk Chunk) ([]byte, error) {
			sent += int(chunk.Size)
			return s.chunks[chunk], nil
		})
	})
	return sent, err
}

// newDisk makes files from their content, "->target", "=>hard link's target" or, with a final slash, folders.
func newDisk(t *testing.T, files ...string) Disk {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for pair := range slices.Chunk(files, 2) {
		name, content := root+pair[0], pair[1]
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		switch {
		case strings.HasPrefix(content, "->"):
			must(t, os.Symlink(content[2:], name))
		case strings.HasPrefix(content, "=>"):
			must(t, os.Link(root+content[2:], name))
		case !strings.HasSuffix(name, "/"):
			must(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
	return Disk{Root: root}
}

// look describes a folder without the code under test, with owners as renumber has them.
func look(t tester, root string, renumber func(Owner) Owner) map[string]string {
	t.Helper()
	found, first := map[string]string{}, map[uint64]string{}
	must(t, filepath.WalkDir(root, func(location string, entry fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err := cmp.Or(err, unix.Lstat(location, &stat)); err != nil {
			return err
		}
		name, owner := strings.TrimPrefix(location, root), Owner{stat.Uid, stat.Gid}
		if renumber != nil {
			owner = renumber(owner)
		}
		first[stat.Ino] = cmp.Or(first[stat.Ino], name)
		var content []byte
		if entry.Type().IsRegular() {
			content, err = os.ReadFile(location)
		}
		target, _ := os.Readlink(location)
		found[name] = fmt.Sprintf("%o %v %v as %q to %q %.4x", stat.Mode, owner, stat.Mtim, first[stat.Ino], target, sha256.Sum256(content))
		for _, attribute := range attributeNames() {
			value := make([]byte, 64)
			if size, err := unix.Lgetxattr(location, attribute, value); err == nil {
				found[name] += fmt.Sprintf(" %q=%x", attribute, value[:size])
			}
		}
		return err
	}))
	return found
}

func attributeNames() []string { return []string{"user.a", "user.\xff%", "security.capability"} }
