// Package remote moves snapshots to and from a bucket, a folder or a registry.
// It runs in the command line, which has the user's credentials. Whatever it
// reads is untrusted. docs/snapshots.md describes the layout.
package remote

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/snapshot"
)

const (
	// packBytes is the size at which a pack is closed. Small objects are slow to move.
	packBytes   = 8 << 20
	maxPack     = packBytes + snapshot.MaxPacked + 1024
	maxParcel   = 16 << 20
	itemBytes   = 40
	maxList     = snapshot.MaxMovedChunks * itemBytes
	parallelism = 4
)

// Place holds snapshots by name, and the blobs that they share. What is missing
// wraps [io/fs.ErrNotExist].
type Place interface {
	Names(ctx context.Context) ([]string, error)
	Parcel(ctx context.Context, name string) (Parcel, error)
	// SetParcel comes last, and makes the snapshot appear whole.
	SetParcel(ctx context.Context, name string, parcel Parcel) error
	Has(ctx context.Context, blob Blob) (bool, error)
	Open(ctx context.Context, blob Blob) (io.ReadCloser, error)
	Put(ctx context.Context, blob Blob, content []byte) error
}

// Parcel says where a snapshot's chunks are. Its format has the version of its Root.
type Parcel struct {
	Root snapshot.Root `json:"root"`
	// List holds a 40-byte item for each chunk.
	List Blob `json:"list"`
	// Packs hold frames of package snapshot.
	Packs []Blob `json:"packs"`
}

// Blob names some bytes by their content.
type Blob struct {
	Digest digest.Digest `json:"digest"`
	Size   int64         `json:"size"`
}

func blobOf(content []byte) Blob { return Blob{digest.FromBytes(content), int64(len(content))} }

// item is a chunk with the position of its pack, big-endian.
type item struct {
	filetree.Chunk
	Pack uint32
}

// parseParcel lets a newer format be named as such, whatever else has changed in it.
func parseParcel(text []byte) (parcel Parcel, err error) {
	var head struct{ Root struct{ Version int } }
	if json.Unmarshal(text, &head) == nil && head.Root.Version > snapshot.Version {
		return Parcel{Root: snapshot.Root{Version: head.Root.Version}}, nil
	}
	// Decoded, a row of tiny values takes many times its length.
	if bytes.Count(text, []byte(",")) > len(text)/32+64 || json.Unmarshal(text, &parcel) != nil {
		return Parcel{}, fmt.Errorf("%w: its description cannot be read", snapshot.ErrDamaged)
	}
	return parcel, nil
}

func (p Parcel) check() error {
	if err := p.Root.CheckMovable(); err != nil {
		return err
	}
	isBad := func(blob Blob, limit int64) bool {
		return blob.Digest.Validate() != nil || blob.Digest.Algorithm() != digest.SHA256 || blob.Size <= 0 || blob.Size > limit
	}
	if isBad(p.List, maxList) || p.List.Size%itemBytes != 0 || slices.ContainsFunc(p.Packs, func(pack Blob) bool { return isBad(pack, maxPack) }) {
		return fmt.Errorf("%w: it names a part that no snapshot has", snapshot.ErrDamaged)
	}
	return nil
}

// stream gives use a blob's bytes, and only then says whether they were what its name says.
func stream(ctx context.Context, place Place, blob Blob, use func(io.Reader) error) error {
	source, err := place.Open(ctx, blob)
	if isMissing(err) {
		return fmt.Errorf("%w: its part %.19s is missing", snapshot.ErrDamaged, blob.Digest)
	} else if err != nil {
		return err
	}
	defer source.Close()
	limited, sum := &io.LimitedReader{R: source, N: blob.Size + 1}, digest.SHA256.Digester()
	err = use(io.TeeReader(limited, sum.Hash()))
	// A registry's client has an error of its own for a wrong digest.
	if got := (Blob{sum.Digest(), blob.Size + 1 - limited.N}); (err == nil || got.Size >= blob.Size) && got != blob {
		err = fmt.Errorf("%w: its part %.19s is not what was pushed", snapshot.ErrDamaged, blob.Digest)
	}
	return err
}

// read returns a blob's bytes only if they are what its name says.
func read(ctx context.Context, place Place, blob Blob) (content []byte, err error) {
	err = stream(ctx, place, blob, func(source io.Reader) (err error) {
		content, err = io.ReadAll(source)
		return err
	})
	return content, err
}

// open returns a parcel, and shows visit its list a part at a time. After an
// error, nothing that visit saw can be relied on.
func open(ctx context.Context, place Place, name string, visit func([]item) error) (parcel Parcel, err error) {
	const itemsAtOnce = 16 << 10
	if parcel, err = place.Parcel(ctx, name); err == nil {
		err = parcel.check()
	}
	if err != nil {
		return parcel, err
	}
	return parcel, stream(ctx, place, parcel.List, func(list io.Reader) error {
		for part := new(bytes.Buffer); ; part.Reset() {
			if _, err := part.ReadFrom(io.LimitReader(list, itemsAtOnce*itemBytes)); err != nil || part.Len() == 0 {
				return err
			}
			items, err := parseList(part.Bytes(), len(parcel.Packs))
			if err == nil {
				err = visit(items)
			}
			if err != nil {
				return err
			}
		}
	})
}

func parseList(list []byte, packs int) ([]item, error) {
	items := make([]item, len(list)/itemBytes)
	_, err := binary.Decode(list, binary.BigEndian, items)
	if err != nil || len(list)%itemBytes != 0 || slices.ContainsFunc(items, func(one item) bool {
		return int64(one.Pack) >= int64(packs) || one.Size == 0 || one.Size > filetree.MaxChunk
	}) {
		return nil, fmt.Errorf("%w: its list of chunks is malformed", snapshot.ErrDamaged)
	}
	return items, nil
}
