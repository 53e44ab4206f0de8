package snapshot

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/sbx/sbx/internal/filetree"
)

// MaxPacked is the most that a chunk takes once compressed.
const MaxPacked = filetree.MaxChunk + 4096

// Coders are pooled, so that an idle daemon gives their memory back.
var (
	encoders = sync.Pool{New: func() any {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false))
		return encoder
	}}
	decoders = sync.Pool{New: func() any {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(4*filetree.MaxChunk))
		return decoder
	}}
)

func pack(data []byte) []byte {
	encoder := encoders.Get().(*zstd.Encoder)
	defer encoders.Put(encoder)
	return encoder.EncodeAll(data, nil)
}

// Unpack returns a chunk's content, or wraps [ErrDamaged] if packed is anything else.
func Unpack(chunk filetree.Chunk, packed []byte) ([]byte, error) {
	decoder := decoders.Get().(*zstd.Decoder)
	defer decoders.Put(decoder)
	data, err := decoder.DecodeAll(packed, make([]byte, 0, chunk.Size))
	if err != nil || filetree.ChunkOf(data) != chunk {
		return nil, fmt.Errorf("%w: the data of chunk %.12s does not match its name", ErrDamaged, chunk)
	}
	return data, nil
}

// shelves is a folder with a compressed file for each chunk.
type shelves struct {
	folder string
	// below, if not nil, has the chunks that this lacks.
	below *shelves
}

func (s *Store) chunks() shelves { return shelves{folder: filepath.Join(s.folder, "chunks")} }

func (s shelves) path(chunk filetree.Chunk) string {
	name := hex.EncodeToString(chunk.Sum[:])
	return filepath.Join(s.folder, name[:2], name)
}

func (s shelves) has(chunk filetree.Chunk) bool {
	_, err := os.Lstat(s.path(chunk))
	return err == nil || s.below != nil && s.below.has(chunk)
}

func (s shelves) put(chunk filetree.Chunk, packed []byte) error {
	if err := os.MkdirAll(filepath.Dir(s.path(chunk)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(s.path(chunk), packed, 0o600)
}

// get deletes a chunk whose file has gone bad, so that the next pull or
// snapshot that has its content stores it afresh.
func (s shelves) get(chunk filetree.Chunk) (data, packed []byte, err error) {
	packed, err = os.ReadFile(s.path(chunk))
	switch {
	case errors.Is(err, fs.ErrNotExist) && s.below != nil:
		return s.below.get(chunk)
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil, fmt.Errorf("%w: chunk %.12s is missing", ErrDamaged, chunk)
	case err != nil:
		return nil, nil, err
	}
	if data, err = Unpack(chunk, packed); err != nil && !holdsSum(chunk, packed) {
		_ = os.Remove(s.path(chunk)) // the error stands either way
	}
	return data, packed, err
}

// holdsSum tells a good file that a hostile list gives another size from a bad one.
func holdsSum(chunk filetree.Chunk, packed []byte) bool {
	decoder := decoders.Get().(*zstd.Decoder)
	defer decoders.Put(decoder)
	data, err := decoder.DecodeAll(packed, nil)
	return err == nil && filetree.ChunkOf(data).Sum == chunk.Sum
}

func (s shelves) read(chunk filetree.Chunk) ([]byte, error) {
	data, _, err := s.get(chunk)
	return data, err
}

// joined reads chunks one after the other.
type joined struct {
	read   func(filetree.Chunk) ([]byte, error)
	chunks []filetree.Chunk
	data   []byte
}

func (j *joined) Read(p []byte) (n int, err error) {
	if len(j.data) == 0 {
		if len(j.chunks) == 0 {
			return 0, io.EOF
		}
		if j.data, err = j.read(j.chunks[0]); err != nil {
			return 0, err
		}
		j.chunks = j.chunks[1:]
	}
	n = copy(p, j.data)
	j.data = j.data[n:]
	return n, nil
}
