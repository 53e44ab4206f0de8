package local

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/stage"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/local/internal/store"
)

// mostLayers fit in the page that an overlay's options may take.
const mostLayers = 125

func newImageID() string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(rand.Text()))) }

// Snapshot stores a stopped instance's files, without its volumes and mounts, as one more layer on its image.
func (b *Backend) Snapshot(ctx context.Context, instance sandbox.Instance) (sandbox.Image, error) {
	return b.freeze(ctx, instance.Key(), "", func(image *store.Image) { image.Owner = instance.ID })
}

// Commit stores a stopped instance's files as an image with a name.
func (b *Backend) Commit(ctx context.Context, key, reference string, config sandbox.ImageConfig) error {
	name, err := shortName(reference)
	if err == nil {
		_, err = b.freeze(ctx, key, name, func(image *store.Image) { image.ImageConfig = config })
	}
	return err
}

func (b *Backend) freeze(ctx context.Context, key, name string, adjust func(*store.Image)) (sandbox.Image, error) {
	ctx, cancel := context.WithTimeout(ctx, filesTimeout)
	defer cancel()
	instance, err := b.store.Find(key)
	if err != nil {
		return sandbox.Image{}, err
	}
	if running, err := b.running(instance); running || err != nil {
		return sandbox.Image{}, errors.Join(errors.New("only a stopped sandbox's files can be stored"), err)
	}
	below, err := b.stored(instance.Image)
	if err != nil {
		return sandbox.Image{}, err
	} else if len(below.Layers) >= mostLayers {
		return sandbox.Image{}, hint.With(errors.New("the sandbox's image has too many layers"), "start again from the template with `sbx recreate %s`", instance.Name)
	}
	image := store.Image{Image: below.Image, Layers: below.Layers, Below: below.ID}
	image.ID = newImageID()
	adjust(&image)
	return image.Public(), b.store.Add(ctx, image, b.naming(ctx, name, image.ID), func(folder string) (int64, error) {
		result, err := b.store.Do(ctx, stage.Job{Copy: &stage.Copy{From: filepath.Join(instance.Folder(), store.ChangesFolder), To: folder}}, nil)
		return result.Amount.Bytes, err
	})
}

// Prune deletes a sandbox's instances other than keep, the volumes that a later
// generation made or that keep has renewed, and the snapshots that keep does not lie on.
func (b *Backend) Prune(ctx context.Context, keep sandbox.Instance) error {
	if err := store.CheckID(keep.ID); err != nil {
		return err
	}
	stale, err := b.store.StaleVolumes(keep)
	if err != nil {
		return err
	}
	return b.sweep(ctx, keep.ID, keep.Generation, stale)
}

// StartingImage prefers the image that the sandbox was saved from, whose files
// need no copy. Failing that, it makes an empty one.
func (b *Backend) StartingImage(ctx context.Context, instance sandbox.Instance, like sandbox.Image) (sandbox.Image, error) {
	if like.Architecture != runtime.GOARCH {
		return sandbox.Image{}, hint.With(fmt.Errorf("the snapshot holds programs for %.20q, and this machine runs %s", like.Architecture, runtime.GOARCH),
			"resume it on a machine of that kind")
	}
	if found, err := b.stored(like.ID); err == nil && slices.Equal(found.Env, like.Env) && slices.Equal(found.Volumes, like.Volumes) {
		return found.Public(), nil
	}
	like.ID, like.Digests = newImageID(), nil
	return like, b.store.Add(ctx, store.Image{Image: like, Owner: instance.ID}, nil, func(folder string) (int64, error) {
		return b.unpack(ctx, folder, bytes.NewReader(nil))
	})
}

// Fill unpacks an archive in one of the instance's volumes.
func (b *Backend) Fill(ctx context.Context, instance sandbox.Instance, volume string, archive io.Reader) error {
	if _, err := b.store.Find(instance.Key()); err != nil {
		return err
	}
	folder, err := b.store.Volume(instance, volume)
	if err == nil {
		_, err = b.unpack(ctx, folder, archive)
	}
	return err
}
