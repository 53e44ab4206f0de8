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
	file, err := configOf(found)
	if err != nil {
		return sandbox.Image{}, err
	}
	pinned, config := reference.FamiliarName(named)+"@"+found.Digest.String(), file.Config
	described := sandbox.Image{
		ID: pinned, Digests: []string{pinned}, Volumes: slices.Sorted(maps.Keys(config.Volumes)),
		ImageConfig: sandbox.ImageConfig{User: config.User, Command: slices.Concat(config.Entrypoint, config.Cmd)},
	}
	if !found.MediaType.IsIndex() {
		described.Architecture, described.Env, described.WorkingDir = file.Architecture, config.Env, config.WorkingDir
	}
	return described, nil
}

func configOf(found *remote.Descriptor) (*v1.ConfigFile, error) {
	image, err := found.Image()
	if err != nil {
		return nil, err
	}
	if manifest, err := image.Manifest(); err != nil {
		return nil, err
	} else if manifest.Config.Size > maxConfigBytes || manifest.Config.Size < 0 {
		return nil, errors.New("its configuration is larger than 8 MiB")
	}
	return image.ConfigFile()
}
