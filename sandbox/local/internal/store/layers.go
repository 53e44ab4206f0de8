package store

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/sbx/sbx/internal/stage"
)

// LayerFiles returns the folder with a layer's files.
func LayerFiles(layer string) string { return filepath.Join(layersFolder, layer, "files") }

// claim keeps a layer from being collected, and is given up by a process that dies.
func (s *Store) claim(layer string) (*flock.Flock, bool) {
	lock := flock.New(s.Path(layersFolder, layer), flock.SetFlag(os.O_RDONLY))
	locked, _ := lock.TryLock()
	return lock, locked
}

// Add has fill make the image's top layer, and then stores the image under any
// names. A failure leaves nothing.
func (s *Store) Add(ctx context.Context, image Image, names map[string]Name, fill func(folder string) (bytes int64, err error)) error {
	layer := strings.ToLower(rand.Text()[:10])
	var claim *flock.Flock
	err := s.Edit(func(*Index) error {
		if err := s.Mkdir(s.Path(layersFolder, layer)); err != nil {
			return err
		}
		claim, _ = s.claim(layer)
		return errUnchanged
	})
	if err != nil {
		return err
	}
	if image.Bytes, err = fill(LayerFiles(layer)); err == nil {
		image.Layers, image.Digests, image.Created = append([]string{layer}, image.Layers...), image.Image.Digests, time.Now().UTC()
		image.Snapshot = image.Owner != ""
		err = s.Edit(func(index *Index) error {
			if _, raced := index.Images[image.ID]; !raced {
				index.Images[image.ID] = image
			}
			maps.Copy(index.Names, names)
			return nil
		})
	}
	_ = claim.Close()
	return errors.Join(err, s.Collect(context.WithoutCancel(ctx), nil))
}

// Collect deletes the images that have no name, owner or instance, and the layers
// of none. Those for which disown is true lose their owner first; it may be nil.
// The folders in also go too.
func (s *Store) Collect(ctx context.Context, disown func(Image) bool, also ...string) error {
	var claims []*flock.Flock
	var unused []string
	defer func() {
		for _, claim := range claims {
			_ = claim.Close()
		}
	}()
	err := s.Edit(func(index *Index) error {
		changed, err := s.dropUnused(index, disown)
		if err != nil {
			return err
		}
		needed := map[string]bool{}
		for _, image := range index.Images {
			for _, layer := range image.Layers {
				needed[layer] = true
			}
		}
		layers, err := os.ReadDir(s.Path(layersFolder))
		for _, layer := range layers {
			if needed[layer.Name()] {
				continue
			}
			if claim, free := s.claim(layer.Name()); free {
				claims, unused = append(claims, claim), append(unused, filepath.Join(layersFolder, layer.Name()))
			}
		}
		if err == nil && !changed {
			return errUnchanged
		}
		return err
	})
	if err == nil { // otherwise the rest still goes, since the disk may be full
		also = append(also, unused...)
	}
	if len(also) == 0 {
		return err
	}
	_, left := s.Do(ctx, stage.Job{Remove: also}, nil)
	return errors.Join(err, left)
}

func (s *Store) dropUnused(index *Index, disown func(Image) bool) (changed bool, err error) {
	kept := map[string]bool{}
	for _, name := range index.Names {
		kept[name.ID] = true
	}
	for id, image := range index.Images {
		if image.Owner != "" && disown != nil && disown(image) {
			image.Owner = ""
			index.Images[id], changed = image, true
		}
		kept[id] = kept[id] || image.Owner != ""
	}
	if !slices.Contains(slices.Collect(maps.Values(kept)), false) {
		return changed, nil
	}
	instances, err := s.Instances("")
	if err != nil {
		return false, err
	}
	for _, instance := range instances {
		kept[instance.Image] = true
	}
	for id, keep := range maps.Clone(kept) {
		for ; keep && id != ""; id = index.Images[id].Below {
			kept[id] = true
		}
	}
	before := len(index.Images)
	maps.DeleteFunc(index.Images, func(id string, _ Image) bool { return !kept[id] })
	return changed || len(index.Images) < before, nil
}
