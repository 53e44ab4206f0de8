package kit

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit/internal/artifact"
	"github.com/sbx/sbx/kit/internal/registry"
)

func loadOCI(ctx context.Context, reference string, options LoadOptions) (loaded, error) {
	parsed, err := parseOCI(reference)
	if err != nil {
		return loaded{}, err
	}
	origin := Origin{Kind: OriginOCI, Location: parsed.Location(), Pinned: when(parsed.Digest != "", parsed.At(parsed.Digest).String())}
	if err := options.admit(origin); err != nil {
		return loaded{}, err
	}
	repository, e := options.Remote.registry(parsed)
	defer e.finish()
	e.report(Progress{})
	pulled, err := pull(ctx, repository)
	if err != nil {
		return loaded{}, e.failed("fetch", err)
	}
	files, err := artifact.Unpack(pulled.Manifest, pulled.config, pulled.Layers)
	if err != nil {
		return loaded{}, e.failed("read", hint.With(err, "its author must push it again, with: sbx kit push DIR REFERENCE"))
	}
	manifest := digest.FromBytes(pulled.Manifest)
	signatures, err := repository.Attached(ctx, manifest, SignatureType)
	if err != nil {
		return loaded{}, e.failed("fetch", err)
	}
	origin.Pinned = parsed.At(manifest).String()
	e.remember(origin.Pinned)
	kit, err := archiveCarrier(unwrapped(files), origin.Pinned, origin.Location).read(ctx, ".", e.label, origin, options)
	kit.source.Artifact = &pulled.Artifact
	for _, signature := range signatures {
		kit.source.Signatures = append(kit.source.Signatures, signature.Content)
	}
	return kit, err
}

type pulledArtifact struct {
	Artifact
	config []byte
}

func pull(ctx context.Context, repository *registry.Repository) (pulled pulledArtifact, err error) {
	manifest, err := repository.Resolve(ctx)
	if err != nil {
		return pulled, err
	}
	if pulled.Manifest, err = repository.Manifest(ctx, manifest); err != nil {
		return pulled, err
	}
	parts, err := artifact.Inspect(pulled.Manifest)
	if errors.Is(err, artifact.ErrNotKit) && indexesV3(ctx, repository, pulled.Manifest) {
		err = artifact.ErrV3
	}
	switch {
	case errors.Is(err, artifact.ErrV3):
		return pulled, hint.With(err, "use the kit's v2 release")
	case errors.Is(err, artifact.ErrNotKit):
		return pulled, hint.With(err, "to run an image, give it to --template; to publish a kit, use sbx kit push")
	case err != nil:
		return pulled, hint.With(err, "its author must push it again, with: sbx kit push DIR REFERENCE")
	}
	if parts.Spec != nil {
		if pulled.config, err = repository.Blob(ctx, *parts.Spec, 0, 0); err != nil {
			return pulled, err
		}
	}
	var done, total int64
	for _, layer := range parts.Layers {
		total += layer.Size
	}
	for _, layer := range parts.Layers {
		content, err := repository.Blob(ctx, layer, done, total)
		if err != nil {
			return pulled, err
		}
		pulled.Layers, done = append(pulled.Layers, content), done+layer.Size
	}
	return pulled, nil
}

// indexesV3 only chooses between two refusals, so any failure means no.
func indexesV3(ctx context.Context, repository *registry.Repository, data []byte) bool {
	var index ocispec.Index
	if json.Unmarshal(data, &index) != nil || len(index.Manifests) == 0 {
		return false
	}
	first, err := repository.Manifest(ctx, index.Manifests[0].Digest)
	if err == nil {
		_, err = artifact.Inspect(first)
	}
	return errors.Is(err, artifact.ErrV3)
}
