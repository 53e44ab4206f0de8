package local

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sbx/sbx/internal/imageregistry"
	"github.com/sbx/sbx/sandbox/local/internal/store"
)

// Load unpacks the images of an archive that `docker save` wrote, which may be
// compressed with gzip. It returns their tags, or the ID of one that has none.
func (b *Backend) Load(ctx context.Context, archive io.Reader) (loaded []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, filesTimeout)
	defer cancel()
	err = b.spool(archive, func(open tarball.Opener) error {
		manifest, err := tarball.LoadManifest(open)
		if err != nil {
			return err
		} else if len(manifest) == 0 {
			return errors.New("the archive holds no image")
		}
		for _, entry := range manifest {
			names, err := b.loadOne(ctx, open, entry.RepoTags)
			if err != nil {
				return err
			}
			loaded = append(loaded, names...)
		}
		return nil
	})
	if err != nil {
		return loaded, fmt.Errorf("load the image: %w", err)
	}
	return loaded, nil
}

func (b *Backend) loadOne(ctx context.Context, open tarball.Opener, tags []string) ([]string, error) {
	var which *name.Tag
	if len(tags) > 0 {
		first, err := name.NewTag(tags[0])
		if err != nil {
			return nil, err
		}
		which = &first
	}
	image, err := tarball.Image(open, which)
	if err != nil {
		return nil, err
	}
	described, err := imageregistry.Settings(image)
	if err != nil {
		return nil, err
	}
	if which == nil {
		tags = []string{described.ID}
	}
	names := map[string]store.Name{}
	for i, tag := range tags {
		if tags[i], err = shortName(tag); err != nil {
			return nil, err
		}
		maps.Copy(names, b.naming(ctx, tags[i], described.ID))
	}
	return tags, b.once(ctx, described, names, func(folder string) (int64, error) { return b.unpackLayers(ctx, folder, image) })
}

func (b *Backend) copyFromEngine(ctx context.Context, id, folder string) (bytes int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, filesTimeout)
	defer cancel()
	archive, err := b.engine.Save(ctx, id)
	if err != nil {
		return 0, err
	}
	defer archive.Close()
	err = b.spool(archive, func(open tarball.Opener) error {
		image, err := tarball.Image(open, nil)
		if err == nil {
			bytes, err = b.unpackLayers(ctx, folder, image)
		}
		return err
	})
	return bytes, err
}

// spool holds an archive on disk while use runs. Its list of layers comes last,
// so it cannot be unpacked as it arrives.
func (b *Backend) spool(archive io.Reader, use func(tarball.Opener) error) error {
	file, err := os.CreateTemp(b.store.Folder, "saved-")
	if err != nil {
		return err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil { // so that not even a crash leaves it
		return err
	}
	buffered := bufio.NewReaderSize(archive, 256<<10)
	archive = buffered
	if start, _ := buffered.Peek(2); string(start) == "\x1f\x8b" {
		if archive, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	size, err := io.Copy(file, archive)
	if err != nil {
		return err
	}
	return use(func() (io.ReadCloser, error) { return seekable{io.NewSectionReader(file, 0, size)}, nil })
}

// seekable lets a tar reader skip the layers that it does not want.
type seekable struct{ *io.SectionReader }

func (seekable) Close() error { return nil }
