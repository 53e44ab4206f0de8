package kit

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit/internal/artifact"
	"github.com/sbx/sbx/kit/internal/registry"
)

// Artifact types of what is attached to a kit in a registry.
const (
	// SignatureType marks a Sigstore bundle over the kit's manifest.
	SignatureType = "application/vnd.docker.sandbox.kit.signature.v1"
	// ProvenanceType marks an in-toto statement about the kit.
	ProvenanceType = "application/vnd.in-toto+json"
)

// Limits on the signatures of one kit, and on its attachments of any one type.
const (
	// MaxAttachments is how many are read: the newest.
	MaxAttachments = registry.MaxAttached
	// MaxAttachmentBytes is the size of the largest.
	MaxAttachmentBytes = registry.MaxAttachedBytes
)

// Pushed is a kit in a registry.
type Pushed struct {
	// Pinned is HOST/PATH@sha256:DIGEST.
	Pinned string
	// Manifest is what a signature of the kit covers.
	Manifest []byte
}

// Push validates a kit as [Pack] does, and uploads it under a registry
// reference's tag. The same kit gives the same digest. A v1 kit becomes a v1 artifact.
func Push(ctx context.Context, source Source, reference string, remote Remote) (Pushed, error) {
	return Publish(ctx, source, reference, remote, nil)
}

// Publish is [Push] with a step between uploading the kit and moving the tag, in
// which to [Attach] its signature. If that step fails, the tag stays as it was.
func Publish(ctx context.Context, source Source, reference string, remote Remote, beforeTag func(Pushed) error) (Pushed, error) {
	parsed, err := parseOCI(reference)
	if err != nil {
		return Pushed{}, err
	}
	files, outline, err := packedFiles(source)
	if err != nil {
		return Pushed{}, err
	}
	manifest, blobs, err := artifact.Build(files, outline)
	if err != nil {
		return Pushed{}, fmt.Errorf("pack %q: %w", source.Reference, err)
	}
	pinned := parsed.At(digest.FromBytes(manifest))
	if parsed.Digest != "" && parsed.Digest != pinned.Digest {
		return Pushed{}, hint.With(fmt.Errorf("cannot push to %s: the kit's digest is %s", parsed, pinned.Digest), "push to a tag, such as %s:1.0", parsed.Location())
	}
	repository, e := remote.registry(parsed)
	defer e.finish()
	e.report(Progress{})
	pushed := Pushed{Pinned: pinned.String(), Manifest: manifest}
	if beforeTag != nil {
		if err := repository.Push(ctx, manifest, blobs, ""); err != nil {
			return Pushed{}, e.failed("push to", err)
		}
		e.finish()
		if err := beforeTag(pushed); err != nil {
			return Pushed{}, err
		}
		blobs = nil
	}
	if err := repository.Push(ctx, manifest, blobs, parsed.Tag); err != nil {
		return Pushed{}, e.failed("push to", err)
	}
	return pushed, nil
}

// Attachment is the one layer of a referrer.
type Attachment struct {
	// MediaType is that of Content, such as a Sigstore bundle's.
	MediaType string
	Content   []byte
}

// Attach adds a referrer to the kit that a registry reference names, through
// the referrers API or else the tag sha256-DIGEST. Give a pinned reference, so
// that a tag cannot move in between. The fallback tag has no lock: of two
// processes that attach at the same moment, one may lose its entry.
func Attach(ctx context.Context, reference, artifactType string, attachment Attachment, remote Remote) error {
	if artifactType == "" || attachment.MediaType == "" {
		return errors.New("an attachment needs an artifact type and a media type")
	}
	if len(attachment.Content) > MaxAttachmentBytes {
		return fmt.Errorf("the attachment is larger than %d KiB, so it would never be read", MaxAttachmentBytes>>10)
	}
	return withManifest(ctx, reference, "attach to", remote, func(repository *registry.Repository, manifest digest.Digest) error {
		return repository.Attach(ctx, manifest, artifactType, registry.Blob(attachment))
	})
}

// Attached returns a kit's referrers of one type, newest first. It passes over
// any that is malformed or too large. Offline, it returns what it last found.
func Attached(ctx context.Context, reference, artifactType string, remote Remote) (attachments []Attachment, err error) {
	err = withManifest(ctx, reference, "fetch", remote, func(repository *registry.Repository, manifest digest.Digest) error {
		blobs, err := repository.Attached(ctx, manifest, artifactType)
		for _, blob := range blobs {
			attachments = append(attachments, Attachment(blob))
		}
		return err
	})
	return attachments, err
}

func withManifest(ctx context.Context, reference, verb string, remote Remote, use func(*registry.Repository, digest.Digest) error) error {
	parsed, err := parseOCI(reference)
	if err != nil {
		return err
	}
	repository, e := remote.registry(parsed)
	defer e.finish()
	manifest, err := repository.Resolve(ctx)
	if err == nil {
		err = use(repository, manifest)
	}
	return e.failed(verb, err)
}
