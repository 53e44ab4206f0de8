package snapshot

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/hint"
)

const (
	// listAllowance is how much longer than the limit for files their list may be.
	listAllowance = 64 << 20
	// MaxMovedChunks is the most in a snapshot that is pushed or pulled.
	MaxMovedChunks = 12_000_000
	// maxMovedRecord is far below a local record's limit: a record is decoded
	// whole, and a few packed bytes can stand for any length.
	maxMovedRecord = 64 << 20
)

// CheckMovable is [Root.Check] for a snapshot that is pushed or pulled.
func (r Root) CheckMovable() error {
	err := r.Check()
	if size := sizeOf(r.Record); err == nil && size > maxMovedRecord {
		return hint.With(fmt.Errorf("the snapshot's kits take %d MiB as text, and only %d MiB can be pushed or pulled", size>>20, maxMovedRecord>>20),
			"have the kits download their large files in an install step, and take the snapshot again")
	}
	return err
}

// Frame is a compressed chunk on its way into or out of a store. In a stream it
// follows its [Header].
type Frame struct {
	filetree.Chunk
	Packed []byte
}

// Header is 40 bytes, big-endian.
type Header struct {
	filetree.Chunk
	PackedSize uint32
}

// Check refuses sizes that no chunk has.
func (h Header) Check() error {
	if h.Size == 0 || h.Size > filetree.MaxChunk || h.PackedSize == 0 || h.PackedSize > MaxPacked {
		return fmt.Errorf("%w: a chunk has an impossible size", ErrDamaged)
	}
	return nil
}

// Header returns what precedes the frame in a stream.
func (f Frame) Header() Header { return Header{f.Chunk, uint32(len(f.Packed))} }

// Write adds the frame to a stream.
func (f Frame) Write(w io.Writer) error {
	if err := binary.Write(w, binary.BigEndian, f.Header()); err != nil {
		return err
	}
	_, err := w.Write(f.Packed)
	return err
}

// Frames yields those of a stream, unchecked.
func Frames(r io.Reader) iter.Seq2[Frame, error] {
	return func(yield func(Frame, error) bool) {
		for in := bufio.NewReaderSize(r, 256<<10); ; {
			var header Header
			var frame Frame
			err := binary.Read(in, binary.BigEndian, &header)
			if errors.Is(err, io.EOF) {
				return
			}
			if err == nil {
				err = header.Check()
			}
			if err == nil {
				frame = Frame{header.Chunk, make([]byte, header.PackedSize)}
				_, err = io.ReadFull(in, frame.Packed)
			}
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				err = fmt.Errorf("%w: a chunk is cut short", ErrDamaged)
			}
			if !yield(frame, err) || err != nil {
				return
			}
		}
	}
}

// Distinct lists each of the snapshot's chunks once, in the order of its files.
func (s *Snapshot) Distinct() (chunks []filetree.Chunk, err error) { return Distinct(s.Chunks()) }

// Distinct leaves out the chunks that came before.
func Distinct(all iter.Seq2[filetree.Chunk, error]) (chunks []filetree.Chunk, err error) {
	seen := map[filetree.Chunk]bool{}
	for chunk, err := range all {
		if err != nil {
			return nil, err
		}
		if !seen[chunk] {
			seen[chunk], chunks = true, append(chunks, chunk)
		}
	}
	return chunks, nil
}

// Export writes a frame for each of the wanted chunks, which must be the snapshot's own.
func (s *Snapshot) Export(w io.Writer, wanted []filetree.Chunk) error {
	foreign := map[filetree.Chunk]bool{}
	for _, chunk := range wanted {
		foreign[chunk] = true
	}
	for chunk, err := range s.Chunks() {
		if err != nil {
			return err
		}
		delete(foreign, chunk)
	}
	if len(foreign) > 0 {
		return fmt.Errorf("snapshot '%s' lacks %d of those chunks; it may have been replaced", s.Name, len(foreign))
	}
	for _, chunk := range wanted {
		_, packed, err := s.chunks.get(chunk)
		if err == nil {
			err = Frame{chunk, packed}.Write(w)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Lacking returns those of the chunks that the store does not have.
func (s *Store) Lacking(chunks []filetree.Chunk) []filetree.Chunk {
	return slices.DeleteFunc(chunks, s.chunks().has)
}

// Import takes an untrusted root, and frames for the chunks that the store lacks.
func (d *Draft) Import(root Root, frames io.Reader) error {
	if err := root.CheckMovable(); err != nil {
		return err
	}
	// One chunk, named over and over, could make a list that takes hours to read.
	if sizeOf(root.Tree)-listAllowance > d.maxBytes {
		return ErrTooLarge
	}
	d.imported = new(ChunkSet)
	lists, received := sizeOf(root.Record)+sizeOf(root.Tree), int64(0)
	for frame, err := range Frames(frames) {
		if err != nil {
			return err
		}
		// Commit applies the exact limit. This keeps the disk from filling first.
		if received += entryCost + max(int64(frame.Size), int64(len(frame.Packed))); received/2-lists > d.maxBytes {
			return ErrTooLarge
		}
		if _, err := Unpack(frame.Chunk, frame.Packed); err != nil {
			return err
		}
		if !d.chunks.has(frame.Chunk) {
			if err := d.chunks.put(frame.Chunk, frame.Packed); err != nil {
				return err
			}
			d.imported.Add(frame.Chunk)
		}
		if len(d.imported.hashes) > MaxMovedChunks {
			return fmt.Errorf("%w: it has more than %d chunks", ErrDamaged, MaxMovedChunks)
		}
	}
	d.root = root
	return nil
}
