package snapshot

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

const (
	// maxRecordBytes holds several kits of the largest size.
	maxRecordBytes = 512 << 20
	// maxRecordValues bounds what decoding takes: each "{" may become a whole kit.
	maxRecordValues = 1 << 19
)

// Root leads to all of a snapshot.
type Root struct {
	Version int `json:"version"`
	// Record holds a [Record] as JSON, and Tree a list of package filetree.
	Record []filetree.Chunk `json:"record"`
	Tree   []filetree.Chunk `json:"tree"`
}

// Digest identifies the snapshot's whole content.
func (r Root) Digest() string {
	text, _ := json.Marshal(r) // only numbers and chunks
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}

// Check refuses a root that this release cannot follow.
func (r Root) Check() error {
	switch {
	case r.Version > Version:
		return hint.With(fmt.Errorf("the snapshot was made by a newer release of sbx (format %d)", r.Version), "upgrade sbx")
	case r.Version < 1 || len(r.Record) == 0 || len(r.Tree) == 0 || sizeOf(r.Record) > maxRecordBytes,
		slices.Contains(r.Record, filetree.Chunk{}) || slices.Contains(r.Tree, filetree.Chunk{}):
		return fmt.Errorf("%w: it has no proper root", ErrDamaged)
	}
	return nil
}

func sizeOf(chunks []filetree.Chunk) int64 { return filetree.Entry{Chunks: chunks}.Size() }

// Record is all of a sandbox but its files. In a pulled snapshot it is untrusted.
type Record struct {
	Sandbox   string    `json:"sandbox"`
	Agent     string    `json:"agent"`
	CreatedAt time.Time `json:"created_at"`
	// Kits and KitArgs make the plan. It is composed afresh wherever it is used.
	Kits    []kit.Source      `json:"kits"`
	KitArgs map[string]string `json:"kit_args,omitempty"`
	// Template is the user's choice of an image, if there was one.
	Template string        `json:"template,omitempty"`
	Image    sandbox.Image `json:"image"`
	Owner    sandbox.Owner `json:"owner"`
	// Workspace is the working directory, and HasWorkspace says that its files are in the tree.
	Workspace    string `json:"workspace"`
	HasWorkspace bool   `json:"has_workspace"`
	// Volumes are the paths of those whose files are in the tree.
	Volumes  []string         `json:"volumes,omitempty"`
	Accounts sandbox.Accounts `json:"accounts,omitzero"`
	Command  sandbox.Command  `json:"command,omitzero"`
	GitBase  string           `json:"git_base,omitempty"`
	// Variables names those that the user gave the sandbox.
	Variables []string `json:"variables,omitempty"`
}

func (r Record) check() error {
	const mostVolumes = 256
	paths := slices.Concat([]string{r.Workspace}, r.Volumes, r.Image.Volumes)
	switch {
	case len(r.Kits) == 0 || sandbox.CheckName(r.Sandbox) != nil || len(r.Agent) > 256:
		return errors.New("it names no kit, or no proper sandbox")
	case len(paths) > mostVolumes || slices.ContainsFunc(paths, func(name string) bool { return !path.IsAbs(name) || path.Clean(name) != name }):
		return errors.New("its workspace or a volume has no clean, absolute path")
	case strings.Trim(r.GitBase, "0123456789abcdef") != "" || r.Owner.UID < 0 || r.Owner.GID < 0:
		return errors.New("its first commit or its agent's numbers are malformed")
	}
	return r.Accounts.Check()
}

// Snapshot is an open snapshot, which outlasts its removal. The caller must close it.
type Snapshot struct {
	stored
	chunks  shelves
	release func()
}

// Open opens a snapshot by name.
func (s *Store) Open(name string) (*Snapshot, error) {
	release := s.use()
	found, err := s.load(name)
	if err != nil {
		release()
		return nil, err
	}
	return &Snapshot{found, s.chunks(), release}, nil
}

// Close lets the store delete what is no longer needed.
func (s *Snapshot) Close() { s.release() }

// Record reads and checks the snapshot's record.
func (s *Snapshot) Record() (record Record, err error) {
	text, values := make([]byte, 0, min(sizeOf(s.Root.Record), maxRecordBytes)), 0
	for _, chunk := range s.Root.Record {
		data, err := s.chunks.read(chunk)
		if err != nil {
			return record, err
		}
		if values += bytes.Count(data, []byte(",")) + bytes.Count(data, []byte("{")); values > maxRecordValues {
			return record, fmt.Errorf("%w: its record has too many values", ErrDamaged)
		}
		text = append(text, data...)
	}
	if err = json.Unmarshal(text, &record); err == nil {
		err = record.check()
	}
	return record, damaged(err)
}

func damaged(err error) error {
	if err == nil || errors.Is(err, ErrDamaged) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrDamaged, err)
}

// Entries yields the entries of a root's tree, whose chunks read supplies.
func (r Root) Entries(read func(filetree.Chunk) ([]byte, error)) iter.Seq2[filetree.Entry, error] {
	return func(yield func(filetree.Entry, error) bool) {
		var unread error
		tree := &joined{chunks: r.Tree, read: func(chunk filetree.Chunk) (data []byte, _ error) {
			data, unread = read(chunk)
			return data, unread
		}}
		for entry, err := range filetree.Read(bufio.NewReader(tree)) {
			if unread == nil {
				err = damaged(err)
			}
			if !yield(entry, err) {
				return
			}
		}
	}
}

// Chunks yields all that a root leads to, in order, and some more than once.
func (r Root) Chunks(read func(filetree.Chunk) ([]byte, error)) iter.Seq2[filetree.Chunk, error] {
	return func(yield func(filetree.Chunk, error) bool) {
		all := func(chunks []filetree.Chunk) bool {
			return !slices.ContainsFunc(chunks, func(chunk filetree.Chunk) bool { return !yield(chunk, nil) })
		}
		if !all(r.Record) || !all(r.Tree) {
			return
		}
		for entry, err := range r.Entries(read) {
			if err != nil {
				yield(filetree.Chunk{}, err)
			}
			if err != nil || !all(entry.Chunks) {
				return
			}
		}
	}
}

func (s *Snapshot) entries() iter.Seq2[filetree.Entry, error] { return s.Root.Entries(s.chunks.read) }

// Chunks is [Root.Chunks].
func (s *Snapshot) Chunks() iter.Seq2[filetree.Chunk, error] { return s.Root.Chunks(s.chunks.read) }

// BytesIn adds up the files in a folder of the tree.
func (s *Snapshot) BytesIn(folder string) (size int64, err error) {
	for entry, err := range s.entries() {
		if err != nil {
			return 0, err
		}
		if strings.HasPrefix(string(entry.Path), strings.TrimSuffix(folder, "/")+"/") {
			size += entry.Size()
		}
	}
	return size, nil
}

// Send gives the files to a sandbox that is applying them. moved is told the bytes sent so far.
func (s *Snapshot) Send(conn io.ReadWriter, moved func(done int64)) error {
	var done int64
	return filetree.Send(conn, s.entries(), func(chunk filetree.Chunk) ([]byte, error) {
		done += int64(chunk.Size)
		moved(done)
		return s.chunks.read(chunk)
	})
}
