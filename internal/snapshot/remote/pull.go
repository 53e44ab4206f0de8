package remote

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/snapshot"
)

// Pull is one snapshot on its way from a place.
type Pull struct {
	Name string
	// Lacking returns those of the chunks that must be fetched.
	Lacking func([]filetree.Chunk) ([]filetree.Chunk, error)
	// Import stores the snapshot, and fails if reading the frames does.
	Import func(root snapshot.Root, frames io.Reader) error
	// Moved counts the bytes that are fetched.
	Moved func(done, total int64)
}

// From fetches only the packs that hold a lacking chunk.
func (p Pull) From(ctx context.Context, place Place) error {
	lacking, positions := new(snapshot.ChunkSet), map[uint32]bool{}
	parcel, err := open(ctx, place, p.Name, func(items []item) error {
		chunks, packOf := make([]filetree.Chunk, len(items)), make(map[filetree.Chunk]uint32, len(items))
		for i, one := range items {
			chunks[i], packOf[one.Chunk] = one.Chunk, one.Pack
		}
		chunks, err := p.Lacking(chunks)
		for _, chunk := range chunks {
			lacking.Add(chunk)
			positions[packOf[chunk]] = true
		}
		return err
	})
	if err != nil {
		return err
	}
	wanted := map[Blob]bool{}
	for position := range positions {
		wanted[parcel.Packs[position]] = true
	}
	var packs []Blob
	for _, pack := range parcel.Packs {
		if wanted[pack] { // once, however often it is listed
			packs, wanted[pack] = append(packs, pack), false
		}
	}

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	frames, toFrames := io.Pipe()
	fetched := make(chan error, 1)
	running.Go(func() {
		err := p.fetch(ctx, &running, place, packs, lacking, toFrames)
		fetched <- err
		_ = toFrames.CloseWithError(err)
	})
	err = p.Import(parcel.Root, frames)
	_ = frames.Close()
	select {
	case failure := <-fetched: // the cause, where Import has only seen its stream break
		if err != nil && failure != nil && failure != io.ErrClosedPipe { //nolint:errorlint // the pipe's own
			return failure
		}
	default:
	}
	return err
}

// fetch reads a few packs ahead of the one that it passes on.
func (p Pull) fetch(ctx context.Context, running *sync.WaitGroup, place Place, packs []Blob, lacking *snapshot.ChunkSet, to io.Writer) error {
	type arrival struct {
		content []byte
		err     error
	}
	var done, total int64
	arrivals := make([]chan arrival, len(packs))
	for i, pack := range packs {
		arrivals[i], total = make(chan arrival, 1), total+pack.Size
	}
	begun := 0
	for i, pack := range packs {
		for ; begun < min(i+parallelism, len(packs)); begun++ {
			at := begun
			running.Go(func() {
				content, err := read(ctx, place, packs[at])
				arrivals[at] <- arrival{content, err}
			})
		}
		got := <-arrivals[i]
		if got.err != nil {
			return got.err
		}
		for frame, err := range snapshot.Frames(bytes.NewReader(got.content)) {
			if err == nil && lacking.Has(frame.Chunk) {
				err = frame.Write(to)
			}
			if err != nil {
				return err
			}
		}
		done += pack.Size
		p.Moved(done, total)
	}
	return nil
}
