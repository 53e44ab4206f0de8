package local

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"

	"github.com/gofrs/flock"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/stage"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/local/internal/store"
)

// The most that is unpacked of one image.
const (
	mostBytes   = 64 << 30
	mostEntries = 4_000_000
)

// once stores an image under names, and calls fill only if it is not unpacked yet.
func (b *Backend) once(ctx context.Context, image sandbox.Image, names map[string]store.Name, fill func(folder string) (int64, error)) error {
	if image.Architecture != runtime.GOARCH {
		return hint.With(fmt.Errorf("the image holds programs for %.20q, and this machine runs %s", image.Architecture, runtime.GOARCH), "use one for linux/%s", runtime.GOARCH)
	}
	// A few locks serve all images, so that none has to be cleared away.
	turn := flock.New(b.store.Path(fmt.Sprintf("unpack-%x.lock", sha256.Sum256([]byte(image.ID))[0]%16)))
	defer turn.Close()
	if _, err := turn.TryLockContext(ctx, 10*lockRetry); err != nil {
		return err
	}
	var found bool
	err := b.store.Edit(func(index *store.Index) error {
		var stored store.Image
		if stored, found = index.Images[image.ID]; found {
			stored.Digests = slices.Compact(slices.Sorted(slices.Values(slices.Concat(stored.Digests, image.Digests))))
			index.Images[image.ID] = stored
			maps.Copy(index.Names, names)
		}
		return nil
	})
	if err != nil {
		return err
	} else if found {
		return b.store.Collect(ctx, nil) // what had the name before
	}
	return b.store.Add(ctx, store.Image{Image: image}, names, fill)
}

func (b *Backend) unpack(ctx context.Context, folder string, archive io.Reader) (int64, error) {
	result, err := b.store.Do(ctx, stage.Job{Unpack: &stage.Unpack{Into: folder, Room: stage.Amount{Bytes: mostBytes, Entries: mostEntries}}}, archive)
	return result.Amount.Bytes, err
}

// unpackLayers makes one folder of them all. It checks each against the image's
// configuration, or a registry could put other files under a known ID.
func (b *Backend) unpackLayers(ctx context.Context, folder string, image v1.Image) (int64, error) {
	config, err := image.ConfigFile()
	if err != nil {
		return 0, err
	}
	layers, err := image.Layers()
	if err != nil {
		return 0, err
	} else if len(layers) != len(config.RootFS.DiffIDs) || len(layers) == 0 {
		return 0, fmt.Errorf("it has %d layers, and its configuration names %d", len(layers), len(config.RootFS.DiffIDs))
	}
	job := stage.Unpack{Into: folder, Whiteouts: true, Room: stage.Amount{Bytes: mostBytes, Entries: mostEntries}}
	for i, layer := range layers {
		archive, err := layer.Uncompressed()
		if err != nil {
			return 0, err
		}
		sum := sha256.New()
		result, err := b.store.Do(ctx, stage.Job{Unpack: &job}, io.TeeReader(archive, sum))
		_ = archive.Close()
		if err != nil {
			return 0, fmt.Errorf("layer %d: %w", i+1, err)
		} else if fmt.Sprintf("sha256:%x", sum.Sum(nil)) != config.RootFS.DiffIDs[i].String() {
			return 0, fmt.Errorf("layer %d is not the one that the image's configuration names", i+1)
		}
		job.Room.Bytes -= result.Amount.Bytes
		job.Room.Entries -= result.Amount.Entries
	}
	result, err := b.store.Do(ctx, stage.Job{Measure: []string{folder}}, nil)
	if err != nil {
		return 0, err
	}
	return result.Sizes[0], nil
}
