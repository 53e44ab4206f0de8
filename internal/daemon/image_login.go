package daemon

import (
	"context"
	"fmt"

	"github.com/distribution/reference"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/sandbox"
)

// imageLogin finds the login for an image's registry: the request's, else sbx's own, else the caller's Docker's.
func (d *daemon) imageLogin(ctx context.Context, image string, request api.CreateRequest, report func(sandbox.Progress)) (sandbox.RegistryLogin, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return sandbox.RegistryLogin{}, nil //nolint:nilerr // the pull explains a bad name
	}
	host := reference.Domain(named)
	for _, given := range request.Secrets {
		if given.Registry == nil {
			continue
		}
		if same, _ := registryauth.Host(given.Registry.Host); same == host {
			return sandbox.RegistryLogin{Username: registryauth.Username(*given.Registry), Password: given.Value}, nil
		}
	}
	if username, password, ok, err := registryauth.Login(d.home, host); ok || err != nil {
		return sandbox.RegistryLogin{Username: username, Password: password}, err
	}
	login, err := request.Caller.DockerLogins.Login(ctx, host)
	if err != nil && ctx.Err() == nil {
		// A broken helper must not keep anyone from a public image.
		report(sandbox.Progress{Kind: sandbox.ProgressWarning, Text: fmt.Sprintf("Pulling without a login, since Docker's credential store failed: %v", err)})
	}
	return login, nil
}
