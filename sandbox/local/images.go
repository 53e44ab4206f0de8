package local

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	distribution "github.com/distribution/reference"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/local/internal/store"
)

const (
	// How long the engine may take to describe an image that is unpacked here, and one that is not.
	briefPatience = 2 * time.Second
	fullPatience  = 10 * time.Second
	// An engine that was silent is not asked about unpacked images for silentFor.
	silentFile = "engine-silent"
	silentFor  = 10 * time.Minute
)

// shortName returns a reference as an engine lists it.
func shortName(reference string) (string, error) {
	parsed, err := distribution.ParseAnyReference(reference)
	if err != nil {
		return "", hint.With(fmt.Errorf("%.300q is not an image reference: %w", reference, err), "write it as [REGISTRY/]NAME[:TAG], with NAME in lower case")
	}
	if named, ok := parsed.(distribution.Named); ok {
		return distribution.FamiliarString(distribution.TagNameOnly(named)), nil
	}
	return parsed.String(), nil
}

func (b *Backend) stored(id string) (store.Image, error) {
	index, err := b.store.Index()
	image, found := index.Images[id]
	if err == nil && !found {
		err = fmt.Errorf("%w: %.300s", sandbox.ErrNoImage, id)
	}
	return image, err
}

// Image describes an image, or wraps [sandbox.ErrNoImage]. One that the
// engine has, or has given the name to since, is unpacked first, which it tells [sandbox.Report].
func (b *Backend) Image(ctx context.Context, reference string) (sandbox.Image, error) {
	name, err := shortName(reference)
	if err != nil {
		return sandbox.Image{}, err
	}
	index, err := b.store.Index()
	if image, found := index.Images[name]; found || err != nil {
		return image.Public(), err
	}
	known := index.Names[name]
	image, unpacked := index.Images[known.ID]
	if repository, digest, pinned := strings.Cut(name, "@"); pinned { // it cannot move, and its tag means nothing
		if colon := strings.LastIndexByte(repository, ':'); colon > strings.LastIndexByte(repository, '/') {
			repository = repository[:colon]
		}
		for _, image := range index.Images {
			if slices.Contains(image.Digests, repository+"@"+digest) {
				return image.Public(), nil
			}
		}
	}
	theirs := b.askEngine(ctx, reference, unpacked)
	switch {
	case ctx.Err() != nil:
		return sandbox.Image{}, ctx.Err()
	case unpacked && (theirs.ID == "" || theirs.ID == known.Engines):
		return image.Public(), nil
	case theirs.ID == "":
		return sandbox.Image{}, fmt.Errorf("%w: %s", sandbox.ErrNoImage, reference)
	}
	err = b.once(ctx, theirs, map[string]store.Name{name: {ID: theirs.ID, Engines: theirs.ID}}, func(folder string) (int64, error) {
		sandbox.Report(ctx, sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Unpacking the engine's " + reference + ", once"})
		return b.copyFromEngine(ctx, theirs.ID, folder)
	})
	if err != nil {
		return sandbox.Image{}, fmt.Errorf("unpack the engine's image %s: %w", reference, err)
	}
	return theirs, nil
}

// askEngine returns the zero image if the engine has none, or is not there.
func (b *Backend) askEngine(ctx context.Context, reference string, unpacked bool) sandbox.Image {
	patience := fullPatience
	if unpacked {
		patience = briefPatience
	}
	if mark, err := os.Stat(b.store.Path(silentFile)); b.engine == nil || unpacked && err == nil && time.Since(mark.ModTime()).Abs() < silentFor {
		return sandbox.Image{}
	}
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	image, err := b.engine.Image(asking, reference)
	if err == nil {
		return image
	}
	if asking.Err() != nil && ctx.Err() == nil {
		_ = os.WriteFile(b.store.Path(silentFile), []byte{'\n'}, 0o600) // without it, the next start waits too
	}
	return sandbox.Image{}
}

// naming gives a name to an image that was made or pulled here. The engine takes
// the name back only once it has moved its own.
func (b *Backend) naming(ctx context.Context, name, id string) map[string]store.Name {
	if name == "" {
		return nil
	}
	return map[string]store.Name{name: {ID: id, Engines: b.askEngine(ctx, name, true).ID}}
}

// Import stores a root file system as an image of this machine's architecture.
func (b *Backend) Import(ctx context.Context, rootFS io.Reader, reference string) error {
	name, err := shortName(reference)
	if err != nil {
		return err
	}
	image := sandbox.Image{ID: newImageID(), Architecture: runtime.GOARCH}
	err = b.store.Add(ctx, store.Image{Image: image}, b.naming(ctx, name, image.ID), func(folder string) (int64, error) { return b.unpack(ctx, folder, rootFS) })
	if err != nil {
		return fmt.Errorf("import the image %s: %w", reference, err)
	}
	return nil
}

func isID(name string) bool { return strings.HasPrefix(name, "sha256:") }
