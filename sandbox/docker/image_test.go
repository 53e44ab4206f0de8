package docker_test

import (
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// localFixture has an engine that reaches this host's loopback.
func localFixture(t *testing.T) fixture {
	f := newFixture(t)
	if engine := f.Engine(); !engine.SharesSockets || engine.Ownership != sandbox.OwnershipDirect {
		t.Skip("this engine cannot reach a registry on the host's loopback")
	}
	return f
}

func TestSlowPullFinishesWithProgress(t *testing.T) {
	f := localFixture(t)
	const patience = 4 * time.Second
	f.SetRegistryPatience(patience)
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	var delay sync.Once
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/") {
			delay.Do(func() { time.Sleep(patience + time.Second) })
		}
		store.ServeHTTP(w, r)
	}))
	defer server.Close()
	reference := f.removeImageAtEnd(server.Listener.Addr().String() + "/slow:1")
	tag, err := name.NewTag(reference)
	check(t, err)
	pushed, err := random.Image(200<<10, 2)
	check(t, err)
	check(t, remote.Write(tag, pushed))

	var last sandbox.Progress
	check(t, f.Pull(t.Context(), reference, sandbox.RegistryLogin{}, func(progress sandbox.Progress) { last = progress }))
	if last.Kind != sandbox.ProgressTransfer || last.Done < 200<<10 || last.Done != last.Total {
		t.Errorf("last progress = %+v", last)
	}
	_, err = f.Image(t.Context(), reference)
	check(t, err)
}

func TestPullTellsSilenceFromRefusal(t *testing.T) {
	listen := func(t *testing.T) net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		t.Cleanup(func() { listener.Close() })
		return listener
	}
	serve := func(t *testing.T, handler http.Handler) string {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	for name, test := range map[string]struct {
		address func(*testing.T, fixture) string
		want    error
	}{
		"closed port": {func(t *testing.T, _ fixture) string {
			listener := listen(t)
			listener.Close()
			return listener.Addr().String()
		}, sandbox.ErrNoRegistry},
		"hanging": {func(t *testing.T, f fixture) string {
			f.SetRegistryPatience(300 * time.Millisecond)
			return listen(t).Addr().String()
		}, sandbox.ErrNoRegistry},
		"not found": {func(t *testing.T, _ fixture) string {
			return serve(t, registry.New(registry.Logger(log.New(io.Discard, "", 0))))
		}, sandbox.ErrNoImage},
		"denied": {func(t *testing.T, _ fixture) string {
			return serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
				w.WriteHeader(http.StatusUnauthorized)
			}))
		}, sandbox.ErrNoImage},
	} {
		t.Run(name, func(t *testing.T) {
			f := localFixture(t)
			err := f.Pull(t.Context(), test.address(t, f)+"/timeout:1", sandbox.RegistryLogin{}, nil)
			if !errors.Is(err, test.want) || hint.Of(err) == "" {
				t.Errorf("Pull = %v, want %v with a hint", err, test.want)
			}
		})
	}
}

func TestBadImages(t *testing.T) {
	f := newFixture(t)
	reference := f.removeImageAtEnd("sbx-test/" + unique())
	if err := f.Import(t.Context(), strings.NewReader(strings.Repeat("not a tar archive", 100)), reference); err == nil {
		t.Error("Import accepted something that is no archive")
	}
	if _, err := f.Image(t.Context(), reference); !errors.Is(err, sandbox.ErrNoImage) {
		t.Errorf("Image = %v", err)
	}
	for _, reference := range []string{"", "Upper", "../containers", "a b"} {
		if _, err := f.Image(t.Context(), reference); hint.Of(err) == "" {
			t.Errorf("Image(%q) = %v, want an error with a hint", reference, err)
		}
	}
}
