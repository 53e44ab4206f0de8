package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/snapshot"
)

// mostNeighbours bounds the snapshots whose packs a push looks through.
const mostNeighbours = 16

// Push is one snapshot on its way to a place.
type Push struct {
	Name   string
	Root   snapshot.Root
	Chunks []filetree.Chunk
	// Export returns frames for some of the chunks.
	Export func([]filetree.Chunk) (io.ReadCloser, error)
	// Replace lets it take the name from another snapshot, which is otherwise [snapshot.ErrExists].
	Replace bool
	// Repair sends every chunk, whatever the place seems to have.
	Repair bool
	// Moved counts the bytes of files, before compression.
	Moved func(done, total int64)
}

// To sends the chunks that the place lacks, and returns how many bytes that took.
func (p Push) To(ctx context.Context, place Place) (sent int64, err error) {
	switch there, err := place.Parcel(ctx, p.Name); {
	case isMissing(err):
	case err != nil && !errors.Is(err, snapshot.ErrDamaged):
		return 0, err
	case !p.Replace && (err != nil || there.Root.Digest() != p.Root.Digest()):
		return 0, fmt.Errorf("something else named %s %w there", p.Name, snapshot.ErrExists)
	}
	if err := p.Root.CheckMovable(); err != nil {
		return 0, err
	} else if len(p.Chunks) > snapshot.MaxMovedChunks {
		return 0, hint.With(fmt.Errorf("the snapshot has %d chunks, and only %d can be pushed", len(p.Chunks), snapshot.MaxMovedChunks), "remove some files, and take it again")
	}
	packOf := map[filetree.Chunk]Blob{}
	if !p.Repair {
		if packOf, err = p.findPacks(ctx, place); err != nil {
			return 0, err
		}
	}
	if sent, err = p.sendLacking(ctx, place, packOf); err != nil {
		return 0, err
	}
	parcel, positions, items := Parcel{Root: p.Root}, map[Blob]uint32{}, make([]item, len(p.Chunks))
	for i, chunk := range p.Chunks {
		pack, found := packOf[chunk]
		if !found {
			return 0, errors.New("the daemon did not send the whole snapshot")
		}
		if _, listed := positions[pack]; !listed {
			positions[pack], parcel.Packs = uint32(len(parcel.Packs)), append(parcel.Packs, pack)
		}
		items[i] = item{chunk, positions[pack]}
	}
	list, err := binary.Append(nil, binary.BigEndian, items)
	if parcel.List = blobOf(list); err == nil {
		err = place.Put(ctx, parcel.List, list)
	}
	if err != nil {
		return 0, err
	}
	if err = place.SetParcel(ctx, p.Name, parcel); err == nil && p.Repair {
		_, err = open(ctx, place, p.Name, func([]item) error { return nil })
		err = unmended(err)
	}
	return sent + parcel.List.Size, err
}

// unmended explains damage that outlasts a repair: a registry ignores a blob that it thinks it has.
func unmended(err error) error {
	if !errors.Is(err, snapshot.ErrDamaged) {
		return err
	}
	return hint.With(fmt.Errorf("%w, and sending it again has not replaced it", err), "have that blob deleted there, or push to another place")
}

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// findPacks says which of the place's packs have this snapshot's chunks.
func (p Push) findPacks(ctx context.Context, place Place) (map[filetree.Chunk]Blob, error) {
	names, err := place.Names(ctx)
	if err != nil && !isMissing(err) {
		return nil, err
	}
	slices.Sort(names)
	lacking := map[filetree.Chunk]bool{}
	for _, chunk := range p.Chunks {
		lacking[chunk] = true
	}
	packOf, present := map[filetree.Chunk]Blob{}, map[Blob]bool{}
	for _, name := range slices.Backward(slices.Compact(append(names[max(0, len(names)-mostNeighbours):], p.Name))) {
		positions := map[filetree.Chunk]uint32{}
		parcel, err := open(ctx, place, name, func(items []item) error {
			for _, one := range items {
				if lacking[one.Chunk] {
					positions[one.Chunk] = one.Pack
				}
			}
			return nil
		})
		if err != nil {
			continue // it is something else, or of no use
		}
		for chunk, position := range positions {
			pack := parcel.Packs[position]
			if _, asked := present[pack]; !asked {
				if present[pack], err = place.Has(ctx, pack); err != nil {
					return nil, err
				}
			}
			if present[pack] {
				packOf[chunk], lacking[chunk] = pack, false
			}
		}
	}
	return packOf, ctx.Err()
}

// sendLacking packs and sends the chunks that packOf lacks, and adds them to it.
func (p Push) sendLacking(ctx context.Context, place Place, packOf map[filetree.Chunk]Blob) (_ int64, err error) {
	lacking := slices.DeleteFunc(slices.Clone(p.Chunks), func(chunk filetree.Chunk) bool { return packOf[chunk] != Blob{} })
	if len(lacking) == 0 {
		return 0, nil
	}
	frames, err := p.Export(lacking)
	if err != nil {
		return 0, err
	}
	defer frames.Close()
	sending, ctx := errgroup.WithContext(ctx)
	sending.SetLimit(parallelism)
	var pack bytes.Buffer
	var sent atomic.Int64
	var done, first, next int64
	total := filetree.Entry{Chunks: lacking}.Size()
	for frame, failure := range snapshot.Frames(frames) {
		if err = cmp.Or(failure, ctx.Err()); err == nil && (int(next) == len(lacking) || frame.Chunk != lacking[next]) {
			err = errors.New("the daemon sent another chunk than was asked for")
		}
		if err != nil {
			break
		}
		_ = frame.Write(&pack) // a Buffer cannot fail
		if done, next = done+int64(frame.Size), next+1; pack.Len() < packBytes && int(next) < len(lacking) {
			continue
		}
		content, blob := pack.Bytes(), blobOf(pack.Bytes())
		for _, chunk := range lacking[first:next] {
			packOf[chunk] = blob
		}
		sending.Go(func() error { return p.sendPack(ctx, place, blob, content, &sent) })
		pack, first = bytes.Buffer{}, next
		p.Moved(done, total)
	}
	err = cmp.Or(sending.Wait(), err)
	return sent.Load(), err
}

// sendPack finds the packs of a push that was interrupted, and so resumes it.
func (p Push) sendPack(ctx context.Context, place Place, blob Blob, content []byte, sent *atomic.Int64) error {
	had, err := place.Has(ctx, blob)
	if err != nil || had && !p.Repair {
		return err
	}
	sent.Add(blob.Size)
	if err := place.Put(ctx, blob, content); err != nil || !had {
		return err
	}
	_, err = read(ctx, place, blob)
	return unmended(err)
}
