// Package snapshottest plays a sandbox and its daemon, for tests of snapshots.
package snapshottest

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/kit"
)

// Limit is more than any test stores.
const Limit = 1 << 30

// Must ends the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Noise is the same for the same seed, and cannot be compressed.
func Noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

// Record is a proper one.
func Record() snapshot.Record {
	return snapshot.Record{
		Sandbox: "box", Agent: "shell", Workspace: "/", CreatedAt: time.Unix(1_700_000_000, 0).UTC(),
		Kits: []kit.Source{{Reference: "shell", SpecName: "spec.yaml", Spec: []byte("name: shell")}},
	}
}

// Files holds the content of each file in a sandbox's root folder, by path.
type Files map[string]string

// Scanner answers a scan of its files.
type Scanner struct {
	Files Files
	// Sent names those whose content was asked for.
	Sent   []string
	answer bytes.Buffer
}

func (s *Scanner) Read(p []byte) (int, error) { return s.answer.Read(p) }

// Write takes the whole request at once.
func (s *Scanner) Write(request []byte) (int, error) {
	_ = filetree.Write(&s.answer, filetree.Entry{Path: "/", Kind: filetree.Folder})
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		content, stamp := s.Files[name], fnv.New64a()
		_, _ = io.WriteString(stamp, name+content)
		known := bytes.Contains(request, stamp.Sum(nil))
		_ = filetree.Write(&s.answer, filetree.Entry{Path: filetree.Name(name), Kind: filetree.File, Stamp: stamp.Sum64(), Follows: !known})
		if known {
			continue
		}
		s.Sent = append(s.Sent, name)
		for _, piece := range slices.Compact([]string{content, ""}) {
			s.answer.Write(binary.BigEndian.AppendUint32(nil, uint32(len(piece))))
			s.answer.WriteString(piece)
		}
	}
	return len(request), filetree.End(&s.answer)
}

// Store is a store in a folder of its own.
type Store struct {
	*snapshot.Store
	Folder string
	t      testing.TB
}

// NewStore makes an empty one.
func NewStore(t testing.TB) Store {
	folder := t.TempDir()
	return Store{snapshot.NewStore(folder, filepath.Join(folder, "tmp")), folder, t}
}

// Capture fills a draft from the sandbox "id".
func Capture(draft *snapshot.Draft, conn io.ReadWriter) error {
	return draft.Capture(conn, snapshot.Capture{Record: Record(), SandboxID: "id", Moved: func(int64) {}})
}

// Make commits what fill has put in a draft.
func (s Store) Make(info snapshot.Info, limit int64, fill func(*snapshot.Draft) error) (snapshot.Info, error) {
	draft, err := s.NewDraft(limit)
	Must(s.t, err)
	defer draft.Close()
	if err := fill(draft); err != nil {
		return info, err
	}
	return draft.Commit(info, nil, true)
}

// Take stores a snapshot of the sandbox "id", and says which files were read.
func (s Store) Take(name string, files Files) (info snapshot.Info, read []string) {
	s.t.Helper()
	scanner := &Scanner{Files: files}
	info, err := s.Make(snapshot.Info{Name: name, SandboxID: "id"}, Limit, func(draft *snapshot.Draft) error { return Capture(draft, scanner) })
	Must(s.t, err)
	return info, scanner.Sent
}

// Contents returns the files that a snapshot sends to an empty sandbox.
func Contents(opened *snapshot.Snapshot) (Files, error) {
	var sent bytes.Buffer
	lacksAll := bytes.NewReader(bytes.Repeat([]byte{1}, 1<<16))
	if err := opened.Send(Conn{lacksAll, &sent}, func(int64) {}); err != nil {
		return nil, err
	}
	// After the first list, the stream has the form of a scan.
	_, second, _ := bytes.Cut(sent.Bytes(), []byte(`{"kind":"end"}`+"\n"))
	files := Files{}
	return files, filetree.Receive(Conn{bytes.NewReader(second), io.Discard}, nil, func(entry filetree.Entry, content io.Reader) error {
		if content == nil {
			return nil
		}
		data, err := io.ReadAll(content)
		files[string(entry.Path)] = string(data)
		return err
	})
}

// Conn joins two streams.
type Conn struct {
	io.Reader
	io.Writer
}

// Expect compares a snapshot's files.
func (s Store) Expect(name string, want Files) {
	s.t.Helper()
	opened, err := s.Open(name)
	Must(s.t, err)
	defer opened.Close()
	if got, err := Contents(opened); err != nil || !maps.Equal(got, want) {
		s.t.Errorf("snapshot %s has %.40q, want %.40q: %v", name, got, want, err)
	}
}

// OnDisk lists all of the store's files.
func (s Store) OnDisk() (names []string) {
	Must(s.t, filepath.WalkDir(s.Folder, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

// Version1 is what the fixtures of format 1 hold.
func Version1() Files { return Files{"/empty": "", "/text": "hello\n", "/\xff%": "\x00\xfe"} }
