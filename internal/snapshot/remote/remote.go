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
	maxList     = 512 << 20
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
	if err := p.Root.Check(); err != nil {
		return err
	}
	isBad := func(blob Blob, limit int64) bool {
		return blob.Digest.Validate() != nil || blob.Digest.Algorithm() != digest.SHA256 || blob.Size <= 0 || blob.Size > limit
	}
	if isBad(p.List, maxList) || p.List.Size%int64(binary.Size(item{})) != 0 || slices.ContainsFunc(p.Packs, func(pack Blob) bool { return isBad(pack, maxPack) }) {
		return fmt.Errorf("%w: it names a part that no snapshot has", snapshot.ErrDamaged)
	}
	return nil
}

// read returns a blob's bytes only if they are what its name says.
func read(ctx context.Context, place Place, blob Blob) ([]byte, error) {
	source, err := place.Open(ctx, blob)
	if isMissing(err) {
		return nil, fmt.Errorf("%w: its part %.19s is missing", snapshot.ErrDamaged, blob.Digest)
	} else if err != nil {
		return nil, err
	}
	defer source.Close()
	content, err := io.ReadAll(io.LimitReader(source, blob.Size+1))
	// A registry's client has an error of its own for a wrong digest.
	if (err == nil || int64(len(content)) >= blob.Size) && blobOf(content) != blob {
		err = fmt.Errorf("%w: its part %.19s is not what was pushed", snapshot.ErrDamaged, blob.Digest)
	}
	return content, err
}

// open returns a parcel with its list.
func open(ctx context.Context, place Place, name string) (parcel Parcel, items []item, err error) {
	if parcel, err = place.Parcel(ctx, name); err == nil {
		err = parcel.check()
	}
	if err != nil {
		return parcel, nil, err
	}
	list, err := read(ctx, place, parcel.List)
	if err != nil {
		return parcel, nil, err
	}
	items, err = parseList(list, len(parcel.Packs))
	return parcel, items, err
}

func parseList(list []byte, packs int) ([]item, error) {
	size := binary.Size(item{})
	items := make([]item, 0, len(list)/size)
	for text := range slices.Chunk(list, size) {
		var one item
		if _, err := binary.Decode(text, binary.BigEndian, &one); err != nil || int64(one.Pack) >= int64(packs) || one.Size == 0 || one.Size > filetree.MaxChunk {
			return nil, fmt.Errorf("%w: its list of chunks is malformed", snapshot.ErrDamaged)
		}
		items = append(items, one)
	}
	return items, nil
}
