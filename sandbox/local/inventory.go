package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/stage"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/local/internal/store"
)

// StoredImage is an unpacked image that has a name, or that a sandbox was made from.
type StoredImage struct {
	ID            string
	Tags, Digests []string
	Unpacked      time.Time
	// Bytes leaves out the files of the image that it lies on.
	Bytes int64
	// Used says that a sandbox needs it.
	Used bool
}

// Images lists the unpacked images, without the sandboxes' own snapshots.
func (b *Backend) Images(context.Context) (images []StoredImage, err error) {
	index, unread := b.store.Index()
	instances, err := b.store.Instances("")
	if err = errors.Join(unread, err); err != nil {
		return nil, err
	}
	used, tags := map[string]bool{}, map[string][]string{}
	for _, instance := range instances {
		for id := instance.Image; id != "" && !used[id]; id = index.Images[id].Below {
			used[id] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(index.Names)) {
		if id := index.Names[name].ID; !isID(name) && !strings.Contains(name, "@") {
			tags[id] = append(tags[id], name)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(index.Images)) {
		if image := index.Images[id]; !image.Snapshot {
			images = append(images, StoredImage{ID: id, Tags: tags[id], Digests: image.Digests, Unpacked: image.Created, Bytes: image.Bytes, Used: used[id]})
		}
	}
	return images, nil
}

// RemoveImage takes a tag from an image, or for its ID all its names. The files go
// once nothing needs them. Without force, it refuses the last name of one in use.
func (b *Backend) RemoveImage(ctx context.Context, reference string, force bool) error {
	name, err := shortName(reference)
	if err != nil {
		return err
	}
	images, err := b.Images(ctx)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(images, func(image StoredImage) bool {
		return image.ID == name || slices.Contains(image.Tags, name) || slices.Contains(image.Digests, name)
	})
	if at < 0 {
		return fmt.Errorf("%w: %s", sandbox.ErrNoImage, reference)
	}
	image := images[at]
	last := len(image.Tags) < 2 || !slices.Contains(image.Tags, name)
	if last && image.Used && !force {
		return hint.With(fmt.Errorf("%s is in use", reference), "remove the sandboxes that were made from it, or add -f to remove only its name")
	}
	err = b.store.Edit(func(index *store.Index) error {
		maps.DeleteFunc(index.Names, func(other string, named store.Name) bool { return other == name || last && named.ID == image.ID })
		return nil
	})
	if err != nil {
		return err
	}
	return b.store.Collect(ctx, nil)
}

// Usage is the disk space of one sandbox, in bytes.
type Usage struct {
	Name string
	// Files are what its instances and snapshots add to its template.
	Files, Volumes int64
}

// Usage measures the sandboxes, by ID.
func (b *Backend) Usage(ctx context.Context) (map[string]Usage, error) {
	ctx, cancel := context.WithTimeout(ctx, filesTimeout)
	defer cancel()
	held, unlisted := b.Holdings(ctx)
	index, unread := b.store.Index()
	instances, err := b.store.Instances("")
	if err = errors.Join(unlisted, unread, err); err != nil || len(held) == 0 {
		return nil, err
	}
	ids := slices.Collect(maps.Keys(held))
	var folders []string
	for _, id := range ids {
		folders = append(folders, store.SandboxFolder(id), store.VolumesFolder(id))
	}
	result, err := b.store.Do(ctx, stage.Job{Measure: folders}, nil)
	if err != nil {
		return nil, fmt.Errorf("measure the local sandboxes: %w", err)
	}
	snapshots := map[string]int64{}
	for _, instance := range instances {
		for image := index.Images[instance.Image]; image.Snapshot; image = index.Images[image.Below] {
			snapshots[instance.ID] += image.Bytes
			delete(index.Images, image.ID) // a fork shares it
		}
	}
	usage := map[string]Usage{}
	for i, id := range ids {
		all, volumes := result.Sizes[2*i], result.Sizes[2*i+1]
		usage[id] = Usage{Name: held[id], Files: max(all-volumes, 0) + snapshots[id], Volumes: volumes}
	}
	return usage, nil
}

// Clear removes every sandbox and image, after which the folder holds only the user's own files.
func (b *Backend) Clear(ctx context.Context) error {
	ids, err := b.store.Sandboxes()
	for _, id := range ids {
		err = errors.Join(err, b.Remove(ctx, id))
	}
	return errors.Join(err,
		b.store.Edit(func(index *store.Index) error { clear(index.Names); return nil }),
		b.store.Collect(ctx, func(store.Image) bool { return true }))
}
