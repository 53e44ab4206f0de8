package remote

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/internal/snapshot/snapshottest"
	"github.com/sbx/sbx/sandbox"
)

type files = snapshottest.Files

var must, newStore, noise = snapshottest.Must, snapshottest.NewStore, snapshottest.Noise

// site is a place whose blobs a test can reach behind its back.
type site struct {
	// open connects afresh, as each command does.
	open func() Place
	// blobs is the folder with a file for each.
	blobs string
}

func (s site) file(blob Blob) string { return s.blobs + "/" + blob.Digest.Encoded() }

func inFolder(t testing.TB, folder string) site {
	location, err := bucket.Parse("file://" + folder)
	must(t, err)
	opened, err := bucket.Open(t.Context(), location, bucket.Options{})
	must(t, err)
	t.Cleanup(func() { _ = opened.Close() })
	return site{func() Place { return InBucket{opened} }, folder + "/blobs"}
}

func inRegistry(t testing.TB) site {
	folder := t.TempDir()
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithBlobHandler(registry.NewDiskBlobHandler(folder)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// As in a real registry, a blob that has rotted is served as it is.
		if _, sum, isBlob := strings.Cut(r.URL.Path, "/blobs/sha256:"); isBlob {
			http.ServeFile(w, r, folder+"/sha256/"+sum)
		} else {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return site{func() Place {
		return connect(t, server.Listener.Addr().String(), sandbox.RegistryLogin{}, server.Client().Transport)
	}, folder + "/sha256"}
}

func connect(t testing.TB, host string, login sandbox.RegistryLogin, through http.RoundTripper) Place {
	repository, _, err := ParseRegistry(host + "/team/shop")
	must(t, err)
	place, err := NewInRegistry(repository, login, through)
	must(t, err)
	return place
}

func everywhere(t *testing.T, test func(*testing.T, site)) {
	t.Run("folder", func(t *testing.T) { test(t, inFolder(t, t.TempDir())) })
	t.Run("registry", func(t *testing.T) { test(t, inRegistry(t)) })
	expectNoGoroutines(t)
}

func expectNoGoroutines(t *testing.T) {
	t.Helper()
	stacks := make([]byte, 1<<20)
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		all := string(stacks[:runtime.Stack(stacks, true)])
		if !strings.Contains(all, "remote.Pull") && !strings.Contains(all, "remote.Push") && !strings.Contains(all, "go-containerregistry") {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("goroutines are left:\n%s", all)
		}
	}
}

func pushOf(t testing.TB, store snapshottest.Store, name string) Push {
	opened, err := store.Open(name)
	must(t, err)
	t.Cleanup(opened.Close)
	chunks, err := opened.Distinct()
	must(t, err)
	return Push{Name: name, Root: opened.Root, Chunks: chunks, Moved: func(_, _ int64) {}, Export: func(wanted []filetree.Chunk) (io.ReadCloser, error) {
		var frames bytes.Buffer
		return io.NopCloser(&frames), opened.Export(&frames, wanted)
	}}
}

// pushed stores files under a name, here and there.
func (s site) pushed(t testing.TB, name string, content files) (Push, Parcel) {
	t.Helper()
	store := newStore(t)
	store.Take(name, content)
	push := pushOf(t, store, name)
	_, err := push.To(t.Context(), s.open())
	must(t, err)
	parcel, err := s.open().Parcel(t.Context(), name)
	must(t, err)
	return push, parcel
}

func pull(ctx context.Context, place Place, name string, store snapshottest.Store) (fetched int64, err error) {
	err = Pull{
		Name: name, Moved: func(done, _ int64) { fetched = done },
		Lacking: func(chunks []filetree.Chunk) ([]filetree.Chunk, error) { return store.Lacking(chunks), nil },
		Import: func(root snapshot.Root, frames io.Reader) error {
			_, err := store.Make(snapshot.Info{Name: name}, snapshottest.Limit, func(draft *snapshot.Draft) error { return draft.Import(root, frames) })
			return err
		},
	}.From(ctx, place)
	return fetched, err
}

func (s site) expect(t *testing.T, name string, want files) {
	t.Helper()
	store := newStore(t)
	_, err := pull(t.Context(), s.open(), name, store)
	must(t, err)
	store.Expect(name, want)
}

// refusal pulls what must not be stored.
func (s site) refusal(t *testing.T, name string) error {
	t.Helper()
	store := newStore(t)
	_, err := pull(t.Context(), s.open(), name, store)
	if err == nil || store.OnDisk() != nil {
		t.Fatalf("%v; the store has %q", err, store.OnDisk())
	}
	return err
}

func rot(t *testing.T, file string) {
	content, err := os.ReadFile(file)
	must(t, err)
	content[len(content)-1]++
	must(t, os.WriteFile(file, content, 0o600))
}
