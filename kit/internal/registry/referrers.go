package registry

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/sbx/sbx/kit/internal/transfer"
)

// Limits on what is attached to one manifest, for each artifact type.
const (
	// MaxAttached is how many are read: the newest.
	MaxAttached = 32
	// MaxAttachedBytes is the size of the largest that is read.
	MaxAttachedBytes = 256 << 10

	maxCandidates    = 4 * MaxAttached
	maxReferrerPages = 20
	maxListBytes     = 64 << 10
)

// Empty is the config of an artifact that has none.
func Empty() Blob { return Blob{ocispec.MediaTypeEmptyJSON, []byte("{}")} }

// Encode returns the manifest of an artifact. Subject may be nil.
func Encode(artifactType string, config Blob, layers []Blob, subject *ocispec.Descriptor, annotations map[string]string) ([]byte, error) {
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, ArtifactType: artifactType,
		Config: config.Descriptor(), Subject: subject, Annotations: annotations,
	}
	for _, layer := range layers {
		manifest.Layers = append(manifest.Layers, layer.Descriptor())
	}
	return json.Marshal(manifest)
}

// Attach pushes a referrer whose only layer is blob.
func (r *Repository) Attach(ctx context.Context, to digest.Digest, artifactType string, blob Blob) error {
	target, err := r.Manifest(ctx, to)
	if err != nil {
		return err
	}
	subject := Blob{ocispec.MediaTypeImageManifest, target}.Descriptor()
	created := map[string]string{ocispec.AnnotationCreated: time.Now().UTC().Format(time.RFC3339Nano)}
	manifest, err := Encode(artifactType, Empty(), []Blob{blob}, &subject, created)
	if err != nil {
		return err
	}
	// Listing settles whether the registry has the API, or needs the tag.
	if _, err := r.listReferrers(ctx, to, artifactType); err != nil {
		return err
	}
	return r.Push(ctx, manifest, []Blob{Empty(), blob}, "")
}

// Attached returns the referrers of a type, newest first. Offline, it returns
// those that the last call found.
func (r *Repository) Attached(ctx context.Context, to digest.Digest, artifactType string) ([]Blob, error) {
	entry := fmt.Sprintf("%s-referrers-%x", to.Encoded(), sha256.Sum256([]byte(artifactType)))
	if r.Offline {
		listed, ok := r.recall(entry)
		if !ok {
			return nil, transfer.ErrOffline
		}
		blobs, _, err := r.readReferrers(ctx, to, artifactType, listed)
		return blobs, err
	}
	listed, err := r.listReferrers(ctx, to, artifactType)
	if err != nil {
		return nil, err
	}
	blobs, read, err := r.readReferrers(ctx, to, artifactType, listed)
	if err != nil {
		return nil, err
	}
	list, err := json.Marshal(read)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(list)
	return blobs, r.Cache.Put(entry, append(sum[:], list...))
}

// recall reads a cached list, which starts with its own checksum.
func (r *Repository) recall(entry string) (listed []digest.Digest, ok bool) {
	_, ok = r.Cache.Get(entry, maxListBytes, func(data []byte) bool {
		list := data[min(len(data), sha256.Size):]
		sum := sha256.Sum256(list)
		return bytes.HasPrefix(data, sum[:]) && json.Unmarshal(list, &listed) == nil
	})
	return listed, ok
}

func (r *Repository) listReferrers(ctx context.Context, to digest.Digest, artifactType string) ([]digest.Digest, error) {
	var found []ocispec.Descriptor
	list := func(repository *remote.Repository) error {
		found = nil
		return repository.Referrers(ctx, ocispec.Descriptor{Digest: to}, "", func(page []ocispec.Descriptor) error {
			// Some registries list a referrer under the type of its config.
			found = append(found, slices.DeleteFunc(page, func(referrer ocispec.Descriptor) bool {
				return !slices.Contains([]string{artifactType, ocispec.MediaTypeEmptyJSON, ""}, referrer.ArtifactType)
			})...)
			return nil
		})
	}
	err := r.do(ctx, func(repository *remote.Repository) error {
		err := list(repository)
		// Not every registry that lacks the API says so with a 404.
		lacking := []int{http.StatusBadRequest, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented}
		if slices.Contains(lacking, statusOf(err)) && repository.SetReferrersCapability(false) == nil {
			return list(repository)
		}
		return err
	})
	slices.SortFunc(found, func(a, b ocispec.Descriptor) int {
		return cmp.Or(createdAt(b).Compare(createdAt(a)), cmp.Compare(a.Digest, b.Digest))
	})
	var digests []digest.Digest
	for _, referrer := range found[:min(len(found), maxCandidates)] {
		digests = append(digests, referrer.Digest)
	}
	return digests, err
}

func createdAt(referrer ocispec.Descriptor) time.Time {
	created, _ := time.Parse(time.RFC3339, referrer.Annotations[ocispec.AnnotationCreated]) // An undated one is the oldest.
	return created
}

// readReferrers passes over what is malformed, too large or deleted: one bad
// referrer must not make a kit unusable.
func (r *Repository) readReferrers(ctx context.Context, to digest.Digest, artifactType string, listed []digest.Digest) (blobs []Blob, read []digest.Digest, err error) {
	for _, referrer := range listed {
		data, err := r.Manifest(ctx, referrer)
		var manifest ocispec.Manifest
		if err == nil {
			if json.Unmarshal(data, &manifest) != nil || manifest.Subject == nil || manifest.Subject.Digest != to ||
				manifest.ArtifactType != artifactType || len(manifest.Layers) != 1 || manifest.Layers[0].Size > MaxAttachedBytes {
				continue
			}
			data, err = r.Blob(ctx, manifest.Layers[0], 0, 0)
		}
		if errors.Is(err, transfer.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, nil, err
		}
		blobs, read = append(blobs, Blob{manifest.Layers[0].MediaType, data}), append(read, referrer)
		if len(blobs) == MaxAttached {
			break
		}
	}
	return blobs, read, nil
}
