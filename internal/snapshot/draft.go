package snapshot

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/restic/chunker"
	"golang.org/x/sync/errgroup"

	"github.com/sbx/sbx/internal/filetree"
)

// polynomial decides where content is cut. Another would share no large file
// with earlier snapshots.
const polynomial = chunker.Pol(0x3DA3358B4DC173)

// grain is how finely content is cut: at least so many bytes, and then about
// 2^bits more. A list of files is cut finer, since its changes are scattered.
type grain struct{ least, bits int }

var coarse, fine = grain{128 << 10, 18}, grain{8 << 10, 14}

// Draft is a snapshot in the making. The store has none of it until Commit. The
// caller must close it.
type Draft struct {
	store  *Store
	chunks shelves
	root   Root
	// maxBytes bounds the size of its files.
	maxBytes int64
	release  func()
	packing  errgroup.Group
	// imported holds the chunks that Import has stored, and is nil without one.
	imported *ChunkSet

	mu sync.Mutex
	// begun holds the chunks that are being packed, and failure the first that could not be.
	begun   map[filetree.Chunk]bool
	failure error
}

// NewDraft starts a snapshot, for [Draft.Capture] or [Draft.Import] to fill.
// Files of more than maxBytes in all are refused with [ErrTooLarge].
func (s *Store) NewDraft(maxBytes int64) (*Draft, error) {
	if err := os.MkdirAll(s.tempFolder, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp(s.tempFolder, "snapshot-")
	if err != nil {
		return nil, err
	}
	d := &Draft{store: s, chunks: shelves{folder, new(s.chunks())}, maxBytes: maxBytes, release: s.use(), begun: map[filetree.Chunk]bool{}}
	d.packing.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	return d, nil
}

// Close throws away whatever was not committed.
func (d *Draft) Close() {
	_ = d.packing.Wait()              // Commit reports it
	_ = os.RemoveAll(d.chunks.folder) // the next daemon clears what is left
	d.release()
}

// add stores data, which it does not keep, unless the store has it.
func (d *Draft) add(data []byte) (filetree.Chunk, error) {
	chunk := filetree.ChunkOf(data)
	d.mu.Lock()
	needed, failure := !d.begun[chunk] && !d.chunks.has(chunk), d.failure
	if needed {
		d.begun[chunk] = true
	}
	d.mu.Unlock()
	if needed {
		data := bytes.Clone(data)
		d.packing.Go(func() error {
			err := d.chunks.put(chunk, pack(data))
			d.mu.Lock()
			defer d.mu.Unlock()
			delete(d.begun, chunk)
			d.failure = cmp.Or(d.failure, err)
			return err
		})
	}
	return chunk, failure
}

// cutter cuts one content after another into a draft's chunks.
type cutter struct {
	grain
	draft   *Draft
	chunker *chunker.Chunker
	head    []byte
	buffer  []byte
}

func (d *Draft) newCutter(g grain) *cutter {
	return &cutter{g, d, chunker.New(nil, polynomial), make([]byte, g.least), make([]byte, filetree.MaxChunk)}
}

func (c *cutter) cut(content io.Reader) (chunks []filetree.Chunk, err error) {
	n, err := io.ReadFull(content, c.head)
	switch {
	case errors.Is(err, io.EOF):
		return nil, nil
	case errors.Is(err, io.ErrUnexpectedEOF): // most files are one chunk
		chunk, err := c.draft.add(c.head[:n])
		return []filetree.Chunk{chunk}, err
	case err != nil:
		return nil, err
	}
	c.chunker.ResetWithBoundaries(io.MultiReader(bytes.NewReader(c.head), content), polynomial, uint(c.least), filetree.MaxChunk)
	c.chunker.SetAverageBits(c.bits)
	for {
		next, err := c.chunker.Next(c.buffer)
		if errors.Is(err, io.EOF) {
			return chunks, nil
		} else if err != nil {
			return nil, err
		}
		chunk, err := c.draft.add(next.Data)
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, chunk)
	}
}

// Uncommitted returns the snapshot as it stands, which lasts as long as the draft.
func (d *Draft) Uncommitted() (*Snapshot, error) {
	return &Snapshot{stored: stored{Root: d.root}, chunks: d.chunks, release: func() {}}, cmp.Or(d.packing.Wait(), d.root.Check())
}

// Commit checks that the snapshot is whole and well formed, and stores it under
// info's name. It fills in all of info but Name, SandboxID, Source and ExpiresAt.
func (d *Draft) Commit(info Info, env []string, replace bool) (Info, error) {
	whole, err := d.Uncommitted()
	if err != nil {
		return info, err
	}
	record, err := whole.Record()
	if err != nil {
		return info, err
	}
	if slices.ContainsFunc(d.root.Tree, func(chunk filetree.Chunk) bool { return !d.has(chunk) }) {
		return info, fmt.Errorf("%w: it lacks a part of its list of files", ErrDamaged)
	}
	info.Files, info.Bytes = 0, 0
	info.Digest, info.Agent, info.Sandbox, info.CreatedAt = d.root.Digest(), record.Agent, record.Sandbox, record.CreatedAt
	for entry, err := range whole.entries() {
		if err != nil {
			return info, err
		}
		for _, chunk := range entry.Chunks {
			if !d.has(chunk) {
				return info, fmt.Errorf("%w: it lacks a part of %.200q", ErrDamaged, entry.Path)
			}
		}
		if info.Bytes += entry.Size(); entry.Kind != filetree.Folder {
			info.Files++
		}
		if info.Bytes > d.maxBytes {
			return info, ErrTooLarge
		}
	}
	if info.AddedBytes, err = d.shelve(whole); err == nil {
		whole.Info, whole.Env = info, env
		err = d.store.save(whole.stored, replace)
	}
	if err != nil {
		d.store.litter()
	}
	return info, err
}

// has also compares the size, which a pulled list may misstate.
func (d *Draft) has(chunk filetree.Chunk) bool {
	if d.imported == nil {
		return d.chunks.has(chunk)
	}
	return d.imported.Has(chunk) || d.store.chunks().has(chunk)
}

// shelve moves the snapshot's chunks to the store. They reach the disk before
// their names do, so a power cut cannot leave a torn one for others to share.
func (d *Draft) shelve(whole *Snapshot) (added int64, err error) {
	flush(d.chunks.folder)
	for chunk, err := range whole.Chunks() {
		if err != nil {
			return 0, err
		}
		from, to := d.chunks.path(chunk), d.store.chunks().path(chunk)
		info, err := os.Lstat(from)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err = cmp.Or(err, os.MkdirAll(filepath.Dir(to), 0o700), os.Rename(from, to)); err != nil {
			return 0, err
		}
		added += info.Size()
	}
	flush(d.chunks.folder)
	return added, nil
}
