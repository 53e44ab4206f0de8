package daemon

import (
	"context"
	"fmt"

	"github.com/distribution/reference"

	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/sandbox"
)

// imageLogin finds the login for an image's registry: sbx's own, else the caller's Docker's.
func (d *daemon) imageLogin(ctx context.Context, image string, docker registryauth.DockerStore, report func(sandbox.Progress)) (sandbox.RegistryLogin, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return sandbox.RegistryLogin{}, nil //nolint:nilerr // the pull explains a bad name
	}
	host := reference.Domain(named)
	if username, password, ok, err := registryauth.Login(d.home, host); ok || err != nil {
		return sandbox.RegistryLogin{Username: username, Password: password}, err
	}
	login, err := docker.Login(ctx, host)
	if err != nil && ctx.Err() == nil {
		// A broken helper must not keep anyone from a public image.
		report(sandbox.Progress{Kind: sandbox.ProgressWarning, Text: fmt.Sprintf("Pulling without a login, since Docker's credential store failed: %v", err)})
	}
	return login, nil
}
