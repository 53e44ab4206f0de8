package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/imageregistry"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/sandbox"
)

// A snapshot is an OCI artifact whose configuration is its parcel, and whose layers are its blobs.
const (
	anyParcelType = "application/vnd.sbx.snapshot.parcel."
	parcelType    = anyParcelType + "v1+json"
	blobType      = "application/vnd.sbx.snapshot.blob.v1"
)

// InRegistry is a [Place] in one repository. Its names are tags, or for reading also digests.
type InRegistry struct {
	repository name.Repository
	puller     *remote.Puller
	pusher     *remote.Pusher
}

// ParseRegistry reads HOST/PATH[:TAG|@DIGEST], and returns that tag or digest, if any. It
// takes no default host: a slip must not send a sandbox to a public one.
func ParseRegistry(text string) (repository name.Repository, which string, err error) {
	text = strings.TrimPrefix(text, "oci://")
	host, _, hasPath := strings.Cut(text, "/")
	reference, err := name.ParseReference(text, name.WithDefaultTag(""))
	if err != nil || !hasPath || !strings.ContainsAny(host, ".:") && host != "localhost" {
		return repository, "", hint.With(errors.New("that is no place for snapshots"),
			"write s3://BUCKET/PREFIX, gs://…, azblob://…, file:///FOLDER or REGISTRY/PATH[:TAG], with no login in it")
	}
	return reference.Context(), reference.Identifier(), nil
}

// NewInRegistry connects when it is first used.
func NewInRegistry(repository name.Repository, login sandbox.RegistryLogin, through http.RoundTripper) (*InRegistry, error) {
	options := imageregistry.Options(repository.Registry, login, through)
	puller, badPuller := remote.NewPuller(options...)
	pusher, badPusher := remote.NewPusher(options...)
	return &InRegistry{repository, puller, pusher}, errors.Join(badPuller, badPusher)
}

func (r *InRegistry) explain(err error) error {
	host := r.repository.RegistryStr()
	switch refusal, answered := errors.AsType[*transport.Error](err); {
	case err == nil:
		return nil
	case !answered:
		return hint.With(fmt.Errorf("registry %s: %w", host, err), "check the address, your network, and the settings for a company proxy and its certificates")
	case refusal.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%s: %w", r.repository, fs.ErrNotExist)
	case refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden:
		return hint.With(fmt.Errorf("%s refuses access: the login is missing or wrong, or the repository is not open to it", host),
			"check the name, and store a login with: sbx secret set --registry %s (or docker login %[1]s)", host)
	}
	return fmt.Errorf("registry %s: %w", host, err)
}

func (r *InRegistry) reference(which string) name.Reference {
	if strings.Contains(which, ":") {
		return r.repository.Digest(which)
	}
	return r.repository.Tag(which)
}

// Names lists the tags.
func (r *InRegistry) Names(ctx context.Context) ([]string, error) {
	tags, err := r.puller.List(ctx, r.repository)
	return tags, r.explain(err)
}

// Parcel reads one snapshot's parcel.
func (r *InRegistry) Parcel(ctx context.Context, which string) (Parcel, error) {
	found, err := r.puller.Get(ctx, r.reference(which))
	if err != nil {
		return Parcel{}, r.explain(err)
	}
	var manifest oci.Manifest
	if json.Unmarshal(found.Manifest, &manifest) != nil || !strings.HasPrefix(manifest.Config.MediaType, anyParcelType) ||
		manifest.Config.Size > maxParcel || manifest.Config.Digest.Validate() != nil {
		return Parcel{}, fmt.Errorf("%w, or %s is an image or a kit", snapshot.ErrDamaged, r.reference(which))
	}
	text, err := read(ctx, r, Blob{manifest.Config.Digest, manifest.Config.Size})
	if err != nil {
		return Parcel{}, err
	}
	return parseParcel(text)
}

// SetParcel writes one snapshot's parcel and manifest.
func (r *InRegistry) SetParcel(ctx context.Context, tag string, parcel Parcel) error {
	text, err := json.Marshal(parcel)
	if err == nil {
		err = r.Put(ctx, blobOf(text), text)
	}
	if err != nil {
		return err
	}
	describe := func(kind string, blob Blob) oci.Descriptor {
		return oci.Descriptor{MediaType: kind, Digest: blob.Digest, Size: blob.Size}
	}
	manifest := oci.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest, Config: describe(parcelType, blobOf(text))}
	for _, blob := range append([]Blob{parcel.List}, parcel.Packs...) {
		manifest.Layers = append(manifest.Layers, describe(blobType, blob))
	}
	if text, err = json.Marshal(manifest); err != nil {
		return err
	}
	return r.explain(r.pusher.Put(ctx, r.reference(tag), rawManifest(text)))
}

type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error)      { return m, nil }
func (rawManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

// Has reports whether a blob is there.
func (r *InRegistry) Has(ctx context.Context, blob Blob) (bool, error) {
	layer, err := r.puller.Layer(ctx, r.repository.Digest(blob.Digest.String()))
	if err != nil {
		return false, r.explain(err)
	}
	has, err := partial.Exists(layer)
	return has, r.explain(err)
}

// Open reads a blob.
func (r *InRegistry) Open(ctx context.Context, blob Blob) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(ctx, r.repository.Digest(blob.Digest.String()))
	if err != nil {
		return nil, r.explain(err)
	}
	content, err := layer.Compressed()
	return content, r.explain(err)
}

// Put writes a blob.
func (r *InRegistry) Put(ctx context.Context, _ Blob, content []byte) error {
	return r.explain(r.pusher.Upload(ctx, r.repository, static.NewLayer(content, blobType)))
}
