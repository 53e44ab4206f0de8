package local

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	distribution "github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/imageregistry"
	"github.com/sbx/sbx/sandbox"
)

const (
	// registryPatience is how long a pull waits for a registry's first word.
	registryPatience = 10 * time.Second
	// stallTimeout ends a pull that began and then stopped making any progress.
	stallTimeout   = 10 * time.Minute
	reportInterval = 100 * time.Millisecond
)

var errSilence = errors.New("the registry fell silent")

// Through returns the same back end, pulling through another transport than [http.DefaultTransport].
func (b *Backend) Through(transport http.RoundTripper) *Backend {
	same := *b
	same.transport = transport
	return &same
}

// Pull fetches and unpacks an image. It wraps [sandbox.ErrNoRegistry] if the
// registry cannot be reached or has not answered in ten seconds, and
// [sandbox.ErrNoImage] if it lacks the image or refuses it. report may be nil.
func (b *Backend) Pull(caller context.Context, reference string, login sandbox.RegistryLogin, report func(sandbox.Progress)) error {
	short, err := shortName(reference)
	if err != nil {
		return err
	}
	source, err := name.ParseReference(short)
	if err != nil || isID(short) {
		return hint.With(fmt.Errorf("%w: %s", sandbox.ErrNoImage, reference), "name it as [REGISTRY/]NAME[:TAG]")
	}
	ctx, cancel := context.WithCancelCause(caller)
	defer cancel(nil)
	watch := &watcher{next: b.transport, silence: time.AfterFunc(registryPatience, func() { cancel(errSilence) })}
	defer watch.silence.Stop()
	found, err := remote.Get(source, append(imageregistry.Options(source.Context().Registry, login, watch),
		remote.WithContext(ctx), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))...)
	if err == nil {
		err = b.keep(ctx, short, found, watch, report)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	refusal, refused := errors.AsType[*transport.Error](err)
	switch err = withoutLogin(err, login); {
	case err == nil:
		return nil
	case caller.Err() == nil && !watch.answered.Load():
		return hint.With(fmt.Errorf("pull %s: %w: %w", reference, sandbox.ErrNoRegistry, err), "check your network, and the settings for a company proxy and its certificates")
	case refused && slices.Contains([]int{http.StatusNotFound, http.StatusUnauthorized, http.StatusForbidden}, refusal.StatusCode):
		return hint.With(fmt.Errorf("pull %s: %w: %w", reference, sandbox.ErrNoImage, err),
			"check the name and the login, which comes from `sbx login`, `sbx secret set --registry HOST` or `docker login`")
	}
	return fmt.Errorf("pull %s: %w", reference, err)
}

func (b *Backend) keep(ctx context.Context, short string, found *remote.Descriptor, watch *watcher, report func(sandbox.Progress)) error {
	image, err := found.Image()
	if err != nil {
		return err
	}
	described, err := imageregistry.Read(image)
	if err != nil {
		return err
	}
	manifest, unread := image.Manifest()
	named, err := distribution.ParseNormalizedNamed(short)
	if err = errors.Join(unread, err); err != nil {
		return err
	}
	described.Digests = []string{distribution.FamiliarName(named) + "@" + found.Digest.String()}
	return b.once(ctx, described, b.naming(ctx, short, described.ID), func(folder string) (int64, error) {
		progress := sandbox.Progress{Kind: sandbox.ProgressTransfer, Text: short}
		for _, layer := range manifest.Layers {
			progress.Total += layer.Size
		}
		defer watch.follow(progress, report)()
		return b.unpackLayers(ctx, folder, image)
	})
}

// watcher notices whether a registry answers, and how much it sends.
type watcher struct {
	next     http.RoundTripper
	silence  *time.Timer
	answered atomic.Bool
	received atomic.Int64
}

func (w *watcher) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	if err != nil {
		if !w.answered.Load() { // without its type, it is not tried again
			err = errors.New(err.Error())
		}
		return nil, err
	}
	// Any other answer to the first request is that of a proxy or a portal.
	if request.URL.Path != "/v2/" || response.StatusCode == http.StatusOK || response.StatusCode == http.StatusUnauthorized {
		w.answered.Store(true)
		w.silence.Reset(stallTimeout)
	}
	response.Body = watchedBody{response.Body, w}
	return response, nil
}

type watchedBody struct {
	io.ReadCloser
	*watcher
}

func (b watchedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if b.received.Add(int64(n)); b.answered.Load() {
		b.silence.Reset(stallTimeout)
	}
	return n, err
}

// follow reports what arrives from now until stop returns.
func (w *watcher) follow(progress sandbox.Progress, report func(sandbox.Progress)) (stop func()) {
	if report == nil {
		return func() {}
	}
	w.received.Store(0)
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for last := false; !last; {
			select {
			case <-stopping:
				last = true
			case <-time.After(reportInterval):
			}
			progress.Done = min(w.received.Load(), progress.Total)
			report(progress)
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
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
