package docker_test

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/volume"

	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
)

var guestFolder string

func TestMain(m *testing.M) {
	var err error
	if guestFolder, err = os.MkdirTemp("", "sbx-guest-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(guestFolder)
	m.Run()
}

var buildGuest sync.Mutex

func standInGuest(ctx context.Context, arch string) (string, error) {
	buildGuest.Lock()
	defer buildGuest.Unlock()
	path := filepath.Join(guestFolder, arch)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./testdata/guest")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func unique() string { return strings.ToLower(rand.Text()[:12]) }

// fixture is a home of its own on the real engine.
type fixture struct {
	*docker.Backend
	t    *testing.T
	home string
}

func connect(t *testing.T, endpoint docker.Endpoint) fixture {
	t.Helper()
	home := "test-" + unique()
	backend, err := docker.Connect(t.Context(), docker.Options{Endpoint: endpoint, HomeID: home, Guest: standInGuest})
	check(t, err)
	t.Cleanup(func() { backend.Close() })
	return fixture{backend, t, home}
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	return connect(t, enginetest.Endpoint(t))
}

func (f fixture) removeImageAtEnd(reference string) string {
	f.t.Cleanup(func() { _, _ = f.Client().ImageRemove(context.Background(), reference, image.RemoveOptions{}) })
	return reference
}

func rootFS(t *testing.T) *bytes.Buffer {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	check(t, writer.WriteHeader(&tar.Header{Name: unique(), Mode: 0o644}))
	check(t, writer.Close())
	return &archive
}

// instance has an image that would be harmful if its configuration counted.
func (f fixture) instance() sandbox.Instance {
	f.t.Helper()
	reference := f.removeImageAtEnd("sbx-test/" + unique())
	events, err := f.Client().ImageImport(f.t.Context(), image.ImportSource{Source: rootFS(f.t), SourceName: "-"}, reference, image.ImportOptions{
		Changes: []string{`ENTRYPOINT ["/missing"]`, `CMD ["--flag"]`, "USER 1234", "VOLUME /anonymous", "HEALTHCHECK CMD /missing"},
	})
	check(f.t, err)
	_, err = io.Copy(io.Discard, events)
	check(f.t, err)
	events.Close()
	stored, err := f.Image(f.t.Context(), reference)
	check(f.t, err)
	return f.instanceOf(stored)
}

func (f fixture) instanceOf(stored sandbox.Image) sandbox.Instance {
	instance := sandbox.Instance{ID: unique(), Name: "My_Café.1+", Image: stored.ID}
	f.t.Cleanup(func() {
		if err := f.Remove(context.Background(), instance.ID); err != nil {
			f.t.Error(err)
		}
	})
	return instance
}

// start returns a conversation with the guest, once that handles signals.
func (f fixture) start(instance sandbox.Instance) func(string) string {
	f.t.Helper()
	check(f.t, f.Start(f.t.Context(), instance))
	ctx, cancel := context.WithCancel(f.t.Context())
	conn, err := f.Relay(ctx, instance.Key())
	cancel() // the connection outlives it
	check(f.t, err)
	ask := converse(f.t, conn)
	for deadline := time.Now().Add(time.Minute); ask("read /started") != ""; {
		if time.Now().After(deadline) {
			f.t.Fatal("the guest never started")
		}
	}
	return ask
}

func converse(t *testing.T, conn io.ReadWriteCloser) func(string) string {
	t.Cleanup(func() { conn.Close() })
	answers := bufio.NewReader(conn)
	return func(command string) string {
		t.Helper()
		_, err := fmt.Fprintln(conn, command)
		check(t, err)
		line, err := answers.ReadString('\n')
		check(t, err)
		answer, err := strconv.Unquote(strings.TrimSpace(line))
		check(t, err)
		return answer
	}
}

func (f fixture) contents() ([]container.Summary, []*volume.Volume) {
	f.t.Helper()
	own := filters.NewArgs(filters.Arg("label", "sbx.home="+f.home))
	containers, err := f.Client().ContainerList(f.t.Context(), container.ListOptions{All: true, Filters: own})
	check(f.t, err)
	volumes, err := f.Client().VolumeList(f.t.Context(), volume.ListOptions{Filters: own})
	check(f.t, err)
	return containers, volumes.Volumes
}

func (f fixture) inspectOnlyContainer() container.InspectResponse {
	f.t.Helper()
	containers, _ := f.contents()
	if len(containers) != 1 {
		f.t.Fatalf("the home has %d containers, want 1", len(containers))
	}
	details, err := f.Client().ContainerInspect(f.t.Context(), containers[0].ID)
	check(f.t, err)
	return details
}

func (f fixture) wantNothingLeft() {
	f.t.Helper()
	if containers, volumes := f.contents(); len(containers)+len(volumes) != 0 {
		f.t.Errorf("%d containers and %d volumes are left", len(containers), len(volumes))
	}
}

func (f fixture) wantState(id string, want sandbox.State) {
	f.t.Helper()
	states, err := f.States(f.t.Context())
	check(f.t, err)
	if states[id] != want {
		f.t.Errorf("state = %q, want %q", states[id], want)
	}
}

func wantText(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
