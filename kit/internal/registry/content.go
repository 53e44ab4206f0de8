package registry

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/sbx/sbx/internal/hint"
)

// MaxManifestBytes is the size of the largest manifest or index.
const MaxManifestBytes = 4 << 20

// Blob is content with its media type.
type Blob struct {
	MediaType string
	Content   []byte
}

// Descriptor is how a manifest names the blob.
func (b Blob) Descriptor() ocispec.Descriptor {
	return content.NewDescriptorFromBytes(b.MediaType, b.Content)
}

// Resolve returns the digest that the reference names now.
func (r *Repository) Resolve(ctx context.Context) (digest.Digest, error) {
	if r.Reference.Digest != "" {
		return r.Reference.Digest, nil
	}
	var found ocispec.Descriptor
	err := r.do(ctx, func(repository *remote.Repository) (err error) {
		found, err = repository.Resolve(ctx, r.Reference.Tag)
		return err
	})
	return found.Digest, err
}

// Manifest returns the manifest or index with a digest.
func (r *Repository) Manifest(ctx context.Context, want digest.Digest) ([]byte, error) {
	return r.fetch(ctx, want, MaxManifestBytes, func(repository *remote.Repository) ([]byte, error) {
		_, body, err := repository.FetchReference(ctx, want.String())
		if err != nil {
			return nil, err
		}
		defer func() { _ = body.Close() }()
		data, err := io.ReadAll(io.LimitReader(body, MaxManifestBytes+1))
		if len(data) > MaxManifestBytes {
			return nil, fmt.Errorf("the manifest is larger than %d MiB", MaxManifestBytes>>20)
		}
		return data, err
	})
}

// Blob returns a blob. The caller has bounded its size. Before and total place
// it in the progress of a larger transfer.
func (r *Repository) Blob(ctx context.Context, want ocispec.Descriptor, before, total int64) ([]byte, error) {
	return r.fetch(ctx, want.Digest, want.Size, func(repository *remote.Repository) ([]byte, error) {
		body, err := repository.Blobs().Fetch(ctx, want)
		if err != nil {
			return nil, err
		}
		defer func() { _ = body.Close() }()
		from := io.LimitReader(body, want.Size)
		if total > 0 {
			from = r.Observer.Count(from, before, total)
		}
		return io.ReadAll(from)
	})
}

func (r *Repository) fetch(ctx context.Context, want digest.Digest, limit int64, get func(*remote.Repository) ([]byte, error)) ([]byte, error) {
	if want.Validate() != nil || want.Algorithm() != digest.SHA256 {
		return nil, fmt.Errorf("%.100q is not a sha256 digest", want)
	}
	sound := func(data []byte) bool { return digest.FromBytes(data) == want }
	data, ok := r.Cache.Get(want.Encoded(), limit, sound)
	if ok {
		return data, nil
	}
	err := r.do(ctx, func(repository *remote.Repository) (err error) {
		data, err = get(repository)
		return err
	})
	if err != nil {
		return nil, err
	}
	if !sound(data) {
		return nil, hint.With(fmt.Errorf("the registry sent other bytes than those of %s", want), "try again; if it lasts, the registry or a proxy has a damaged copy")
	}
	return data, r.Cache.Put(want.Encoded(), data)
}

// Push uploads blobs and then the manifest, so a tag never names half a kit.
// The tag may be empty.
func (r *Repository) Push(ctx context.Context, manifest []byte, blobs []Blob, tag string) error {
	var done, total int64
	for _, blob := range blobs {
		total += int64(len(blob.Content))
	}
	for _, blob := range blobs {
		descriptor := blob.Descriptor()
		err := r.do(ctx, func(repository *remote.Repository) error {
			if exists, err := repository.Blobs().Exists(ctx, descriptor); exists || err != nil {
				return err
			}
			return repository.Blobs().Push(ctx, descriptor, bytes.NewReader(blob.Content))
		})
		if err != nil {
			return err
		}
		done += descriptor.Size
		r.Observer.Moved(done, total)
	}
	descriptor := Blob{ocispec.MediaTypeImageManifest, manifest}.Descriptor()
	return r.do(ctx, func(repository *remote.Repository) error {
		return repository.PushReference(ctx, descriptor, bytes.NewReader(manifest), cmp.Or(tag, descriptor.Digest.String()))
	})
}
