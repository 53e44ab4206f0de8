package e2e

import (
	"bytes"
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/idmap"
	"github.com/sbx/sbx/internal/unixsock"
)

// engine looks at sandboxes from behind sbx's back.
type engine struct {
	t *testing.T
	*client.Client
}

func openEngine(t *testing.T) engine {
	t.Helper()
	docker, err := client.NewClientWithOpts(client.WithHost(enginetest.Host(t)), client.WithAPIVersionNegotiation())
	check(t, err)
	t.Cleanup(func() { docker.Close() })
	return engine{t, docker}
}

func labelled(labels map[string]string, sandboxID string) bool {
	for _, value := range labels {
		if value == sandboxID {
			return true
		}
	}
	return false
}

func (e engine) containers(sandboxID string) (ids []string) {
	e.t.Helper()
	all, err := e.ContainerList(e.t.Context(), container.ListOptions{All: true})
	check(e.t, err)
	for _, found := range all {
		if labelled(found.Labels, sandboxID) {
			ids = append(ids, found.ID)
		}
	}
	return ids
}

func (e engine) container(sandboxID string) string {
	e.t.Helper()
	ids := e.containers(sandboxID)
	if len(ids) != 1 {
		e.t.Fatalf("sandbox %s has the containers %v", sandboxID, ids)
	}
	return ids[0]
}

// sh runs a script as `docker exec` does, and returns all its output.
func (e engine) sh(containerID, user, script string) string {
	e.t.Helper()
	created, err := e.ContainerExecCreate(e.t.Context(), containerID,
		container.ExecOptions{User: user, Cmd: []string{"sh", "-c", script}, AttachStdout: true, AttachStderr: true})
	check(e.t, err)
	attached, err := e.ContainerExecAttach(e.t.Context(), created.ID, container.ExecAttachOptions{})
	check(e.t, err)
	defer attached.Close()
	var output bytes.Buffer
	_, err = stdcopy.StdCopy(&output, &output, attached.Reader)
	check(e.t, err)
	return output.String()
}

// nothingLeft checks that no trace of a sandbox remains, anywhere.
func (u *user) nothingLeft(sandboxID string) {
	u.t.Helper()
	if sandboxID == "" {
		u.t.Fatal("no sandbox ID to look for")
	}
	e := openEngine(u.t)
	left := e.containers(sandboxID)
	volumes, err := e.VolumeList(u.t.Context(), volume.ListOptions{})
	check(u.t, err)
	for _, found := range volumes.Volumes {
		if labelled(found.Labels, sandboxID) {
			left = append(left, found.Name)
		}
	}
	// The engine still lists an image that it is in the middle of deleting.
	eventually(u.t, "the sandbox's images to go", func() bool {
		images, err := e.ImageList(u.t.Context(), image.ListOptions{All: true})
		check(u.t, err)
		return !slices.ContainsFunc(images, func(found image.Summary) bool { return labelled(found.Labels, sandboxID) })
	})
	for _, path := range []string{home.Home{Folder: u.state}.SandboxFolder(sandboxID), filepath.Join(idmap.Root(), sandboxID)} {
		if exists(path) {
			left = append(left, path)
		}
	}
	for _, listing := range []string{u.must("ls", "--json"), u.must("secret", "ls", "--json")} {
		if strings.Contains(listing, sandboxID) {
			left = append(left, listing)
		}
	}
	if len(left) > 0 {
		u.t.Errorf("left behind: %v", left)
	}
}

// killDaemon ends the user's daemon with no chance to tidy up.
func (u *user) killDaemon() {
	u.t.Helper()
	socket := home.Home{Folder: u.state}.DaemonSocket()
	dial := func(ctx context.Context) (net.Conn, error) { return unixsock.Dial(ctx, socket) }
	running, err := api.NewClient(dial).Daemon(u.t.Context())
	check(u.t, err)
	process, err := os.FindProcess(running.PID)
	check(u.t, err)
	check(u.t, process.Signal(syscall.SIGKILL))
	eventually(u.t, "the daemon to die", func() bool {
		conn, err := dial(u.t.Context())
		if err == nil {
			conn.Close()
		}
		return err != nil
	})
}

// eachTransport runs a test with a local engine, and with one over TCP, which
// needs the relay.
func eachTransport(t *testing.T, test func(*testing.T, *user)) {
	t.Parallel()
	t.Run("socket", func(t *testing.T) { test(t, newUser(t)) })
	t.Run("relay", func(t *testing.T) {
		remote := enginetest.TCP(t) // first, so that it outlasts the user's clean-up
		test(t, newUser(t).with("DOCKER_HOST="+remote))
	})
}
