// Package imageregistry is how sbx itself, and no engine, speaks to a registry of images.
package imageregistry

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sbx/sbx/sandbox"
)

const maxConfigBytes = 8 << 20

// Options returns those for any request to a registry.
func Options(registry name.Registry, login sandbox.RegistryLogin, through http.RoundTripper) []remote.Option {
	auth := authn.Anonymous
	if login != (sandbox.RegistryLogin{}) {
		auth = authn.FromConfig(authn.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken})
	}
	guarded := guard{through, isLoopback(&url.URL{Host: registry.RegistryStr()})}
	return []remote.Option{remote.WithTransport(guarded), remote.WithUserAgent("sbx"), remote.WithAuth(auth)}
}

// Describe reads an image's settings, and gives it an ID of the form NAME@DIGEST. For
// an image of several architectures it leaves out those that may differ between them.
func Describe(ctx context.Context, image string, login sandbox.RegistryLogin, through http.RoundTripper) (sandbox.Image, error) {
	named, badName := reference.ParseNormalizedNamed(image)
	parsed, badReference := name.ParseReference(image)
	if err := errors.Join(badName, badReference); err != nil {
		return sandbox.Image{}, err
	}
	found, err := remote.Get(parsed, append(Options(parsed.Context().Registry, login, through), remote.WithContext(ctx))...)
	if err != nil {
		return sandbox.Image{}, err
	}
	first, err := found.Image()
	if err != nil {
		return sandbox.Image{}, err
	}
	described, err := Read(first)
	if err != nil {
		return sandbox.Image{}, err
	}
	described.ID = reference.FamiliarName(named) + "@" + found.Digest.String()
	described.Digests = []string{described.ID}
	if found.MediaType.IsIndex() {
		described.Architecture, described.Env, described.WorkingDir = "", nil, ""
	}
	return described, nil
}

// Read is [Settings] for a registry's image, which may be anything and of any size.
func Read(image v1.Image) (sandbox.Image, error) {
	switch manifest, err := image.Manifest(); {
	case err != nil:
		return sandbox.Image{}, err
	case !manifest.Config.MediaType.IsConfig():
		return sandbox.Image{}, errors.New("that is not an image")
	case manifest.Config.Size > maxConfigBytes || manifest.Config.Size < 0:
		return sandbox.Image{}, errors.New("its configuration is larger than 8 MiB")
	}
	return Settings(image)
}

// Settings describes an image as an engine would, by the digest of its configuration.
func Settings(image v1.Image) (sandbox.Image, error) {
	file, err := image.ConfigFile()
	if err != nil {
		return sandbox.Image{}, err
	}
	id, err := image.ConfigName()
	config := file.Config
	return sandbox.Image{
		ID: id.String(), Architecture: file.Architecture, Volumes: slices.Sorted(maps.Keys(config.Volumes)),
		ImageConfig: sandbox.ImageConfig{Env: config.Env, User: config.User, WorkingDir: config.WorkingDir, Command: slices.Concat(config.Entrypoint, config.Cmd)},
	}, err
}
