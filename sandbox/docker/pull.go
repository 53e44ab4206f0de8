package docker

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/client"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// stallTimeout ends a pull that began and then stopped making any progress.
const stallTimeout = 10 * time.Minute

var errSilence = errors.New("silence")

// Pull fetches an image. It wraps [sandbox.ErrNoRegistry]
// if the registry cannot be reached or has not answered in ten seconds, and
// [sandbox.ErrNoImage] if it lacks the image or refuses it. A pull that makes
// progress has no time limit. report may be nil.
func (b *Backend) Pull(caller context.Context, reference string, login sandbox.RegistryLogin, report func(sandbox.Progress)) error {
	if err := checkReference(reference); err != nil {
		return err
	}
	options, err := pullOptions(login)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(caller)
	defer cancel(nil)
	silence := time.AfterFunc(b.registryPatience, func() { cancel(errSilence) })
	defer silence.Stop()

	answered := false
	progress := transfer{layers: map[string]layerBytes{}}
	events, err := b.client.ImagePull(ctx, reference, options)
	if err == nil {
		defer events.Close()
		err = readEvents(events, func(next event) {
			answered = true
			silence.Reset(stallTimeout)
			if progress.add(next) && report != nil {
				done, total := progress.sum()
				report(sandbox.Progress{Kind: sandbox.ProgressTransfer, Text: reference, Done: done, Total: total})
			}
		})
	}
	err = withoutLogin(err, login)

	const checkNetwork = "check the engine's network and proxy settings, or load the image with `docker load`"
	action := "pull " + reference
	silent := errors.Is(context.Cause(ctx), errSilence)
	switch {
	case err == nil:
		return nil
	case caller.Err() != nil:
		return fmt.Errorf("%s: %w", action, caller.Err())
	case silent && answered:
		return hint.With(fmt.Errorf("%s: nothing arrived for %v", action, stallTimeout), checkNetwork)
	case silent:
		return hint.With(fmt.Errorf("%s: %w in %v", action, sandbox.ErrNoRegistry, b.registryPatience), checkNetwork)
	case answered || client.IsErrConnectionFailed(err):
		return b.explain(action, err)
	case mentions(err, "dial tcp", "proxyconnect", "no such host", "i/o timeout", "client.timeout", "handshake timeout", "deadline exceeded", "connection reset", "failed to do request", `/v2/": `):
		// The engine reports network errors only in words. /v2/ is its first request.
		return hint.With(fmt.Errorf("%s: %w: %w", action, sandbox.ErrNoRegistry, err), checkNetwork)
	case errdefs.IsNotFound(err) || mentions(err, "not found", "manifest unknown", "denied", "unauthorized", "no basic auth"):
		return hint.With(fmt.Errorf("%s: %w: %w", action, sandbox.ErrNoImage, err),
			"check the name and the login, which comes from `sbx login`, `sbx secret set --registry HOST` or `docker login`")
	}
	return b.explain(action, err)
}

func pullOptions(login sandbox.RegistryLogin) (options image.PullOptions, err error) {
	if login != (sandbox.RegistryLogin{}) {
		options.RegistryAuth, err = registry.EncodeAuthConfig(registry.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken})
	}
	return options, err
}

// withoutLogin guards against a registry that quotes what it was sent.
func withoutLogin(err error, login sandbox.RegistryLogin) error {
	basic := base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password))
	for _, value := range []string{basic, login.Password, login.IdentityToken} {
		if err != nil && value != "" && strings.Contains(err.Error(), value) {
			err = errors.New(strings.ReplaceAll(err.Error(), value, "***"))
		}
	}
	return err
}

func mentions(err error, phrases ...string) bool {
	text := strings.ToLower(err.Error())
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// transfer adds up the downloads of an image's layers.
type transfer struct{ layers map[string]layerBytes }

type layerBytes struct{ done, total int64 }

// add reports whether the event concerns a download.
func (t transfer) add(next event) bool {
	layer := t.layers[next.ID]
	switch next.Status {
	case "Downloading":
		layer = layerBytes{next.ProgressDetail.Current, next.ProgressDetail.Total}
	case "Download complete":
		layer.done = max(layer.done, layer.total)
	default:
		return false
	}
	t.layers[next.ID] = layer
	return true
}

func (t transfer) sum() (done, total int64) {
	for _, layer := range t.layers {
		done += layer.done
		total += max(layer.total, layer.done)
	}
	return done, total
}
