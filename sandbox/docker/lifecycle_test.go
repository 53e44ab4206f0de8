package docker_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/unixsock"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
)

const readOnly = "read-only file system"

func TestSocketInstanceIsConfined(t *testing.T) {
	f := newFixture(t)
	if !f.Engine().SharesSockets {
		t.Skip("this engine shares no sockets, and sbx uses the relay with it")
	}
	instance := f.instance()
	instance.SocketFolder = t.TempDir()
	listener, err := unixsock.Listen(filepath.Join(instance.SocketFolder, "test.sock"))
	check(t, err)
	defer listener.Close()
	workspace, reference := filepath.Join(t.TempDir(), `café, "a": b`), t.TempDir()
	check(t, os.Mkdir(workspace, 0o755))
	instance.Mounts = []sandbox.Mount{{Source: workspace, Target: workspace}, {Source: reference, Target: "/reference", ReadOnly: true}}
	instance.Volumes = []sandbox.Volume{{Path: "/scratch:a,b", Tmpfs: true, SizeBytes: 1 << 20, Mode: 0o750}}
	instance.Resources = sandbox.Resources{CPUs: 4096, MemoryBytes: 256 << 20}
	check(t, f.Create(t.Context(), instance))
	check(t, f.Start(t.Context(), instance))
	conn, err := listener.Accept()
	check(t, err)
	ask := converse(t, conn)

	ask("write " + workspace + "/new")
	_, err = os.Stat(filepath.Join(workspace, "new"))
	check(t, err)
	wantText(t, ask("write /reference/new"), readOnly)
	wantText(t, ask("write "+protocol.SocketFolder+"/new"), readOnly)
	wantText(t, ask("read /proc/self/mountinfo"), protocol.BinaryPath+" ro,", "/scratch:a,b rw,nosuid,nodev,relatime", "size=1024k,mode=750")
	if names := strings.TrimSpace(ask("read /etc/resolv.conf") + ask("read /etc/hosts")); names != "" {
		t.Errorf("the engine wrote what is the guest's to write:\n%s", names)
	}
	if routes := strings.TrimSpace(ask("read /proc/net/route")); strings.Contains(routes, "\n") {
		t.Errorf("the sandbox has routes:\n%s", routes)
	}
	status := ask("read /proc/1/status")
	wantText(t, status, "Uid:\t0\t")
	_, bounding, _ := strings.Cut(status, "CapBnd:\t")
	capabilities, err := strconv.ParseUint(bounding[:16], 16, 64)
	check(t, err)
	const netAdmin, netRaw, sysAdmin, mknod = 1 << 12, 1 << 13, 1 << 21, 1 << 27
	if capabilities&(netAdmin|netRaw|sysAdmin|mknod) != netAdmin {
		t.Errorf("capabilities = %x", capabilities)
	}
	details := f.inspectOnlyContainer()
	wantText(t, details.Name, "/sbx-My-Caf--1-"+instance.ID)
	if host := details.HostConfig; details.State.Health != nil || !host.NetworkMode.IsNone() || host.Memory != 256<<20 || host.NanoCPUs == 0 || *host.PidsLimit <= 0 {
		t.Errorf("health = %v, host configuration = %+v", details.State.Health, host)
	}
}

func TestLifecycleThroughRelayOverTCP(t *testing.T) {
	t.Parallel()
	f := connect(t, docker.Endpoint{Host: enginetest.TCP(t)})
	if engine := f.Engine(); engine.SharesSockets || engine.Socket != "" || engine.ID == "" {
		t.Errorf("engine = %+v", engine)
	}
	instance := f.instance()
	instance.Volumes = []sandbox.Volume{{Path: "/data, é"}}
	check(t, f.Create(t.Context(), instance))
	f.wantState(instance.ID, sandbox.StateStopped)
	ask := f.start(instance)
	check(t, f.Start(t.Context(), instance))
	f.wantState(instance.ID, sandbox.StateRunning)
	wantText(t, ask("write "+protocol.BinaryFolder+"/new"), readOnly)
	wantText(t, ask("rename "+filepath.Dir(protocol.BinaryFolder)), "busy")
	wantText(t, ask("read /etc/resolv.conf"), "nameserver "+protocol.DNSAddress)
	wantText(t, ask("read /etc/hosts"), "127.0.0.1\t"+protocol.GatewayHost, "127.0.0.1\tmy-caf--1")
	ask("write /data, é/kept")

	conn, err := f.Relay(t.Context(), instance.ID)
	check(t, err)
	defer conn.Close()
	fmt.Fprintln(conn, "complain no guest")
	_, err = io.ReadAll(conn)
	wantText(t, fmt.Sprint(err), "no guest")

	other := connect(t, enginetest.Endpoint(t))
	other.wantState(instance.ID, "")
	check(t, other.Remove(t.Context(), instance.ID))
	f.wantState(instance.ID, sandbox.StateRunning)

	check(t, f.Stop(t.Context(), instance.ID))
	f.wantState(instance.ID, sandbox.StateStopped)
	output, err := f.Wait(t.Context(), instance.ID)
	check(t, err)
	wantText(t, output, "ended: init relay")

	// A sandbox's volumes outlive its container.
	check(t, f.Client().ContainerRemove(t.Context(), f.inspectOnlyContainer().ID, container.RemoveOptions{RemoveVolumes: true}))
	if err := f.Start(t.Context(), instance); !errors.Is(err, sandbox.ErrNoInstance) {
		t.Errorf("Start without a container = %v", err)
	}
	check(t, f.Create(t.Context(), instance))
	wantText(t, f.start(instance)("read /data, é/kept"), "written")

	mounts := f.inspectOnlyContainer().Mounts
	check(t, f.Remove(t.Context(), instance.ID))
	check(t, f.Remove(t.Context(), instance.ID))
	f.wantNothingLeft()
	for _, mount := range mounts {
		if _, err := f.Client().VolumeInspect(t.Context(), mount.Name); !errdefs.IsNotFound(err) {
			t.Errorf("the volume at %s is left: %v", mount.Destination, err)
		}
	}
}

func TestMissingMountIsNeverCreated(t *testing.T) {
	f := newFixture(t)
	instance := f.instance()
	source := filepath.Join(t.TempDir(), "gone")
	instance.Mounts = []sandbox.Mount{{Source: source, Target: "/workspace"}}
	wantUnseen := func(err error) {
		t.Helper()
		if !errors.Is(err, sandbox.ErrMountUnseen) || !strings.Contains(err.Error(), source) || hint.Of(err) == "" {
			t.Errorf("error = %v", err)
		}
		if _, err := os.Stat(source); err == nil {
			t.Error("the source was created")
		}
	}
	wantUnseen(f.Create(t.Context(), instance))
	check(t, f.Remove(t.Context(), instance.ID))
	f.wantNothingLeft()

	check(t, os.Mkdir(source, 0o755))
	check(t, f.Create(t.Context(), instance))
	check(t, os.Remove(source))
	wantUnseen(f.Start(t.Context(), instance))
}

func TestRemoveAfterCancelledCreate(t *testing.T) {
	t.Parallel()
	engine, err := url.Parse(strings.Replace(enginetest.TCP(t), "tcp", "http", 1))
	check(t, err)
	for _, during := range []string{"-helper", "/archive", "DELETE"} {
		t.Run(during, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			proxy := httputil.NewSingleHostReverseProxy(engine)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if strings.Contains(r.Method+r.RequestURI, during) {
					cancel()
				}
				proxy.ServeHTTP(w, r)
			}))
			t.Cleanup(server.Close)
			f := connect(t, docker.Endpoint{Host: "tcp://" + server.Listener.Addr().String()})
			instance := f.instance()
			if err := f.Create(ctx, instance); !errors.Is(err, context.Canceled) {
				t.Fatalf("Create = %v", err)
			}
			f.wantState(instance.ID, "")
			check(t, f.Remove(t.Context(), instance.ID))
			f.wantNothingLeft()
		})
	}
}

func TestPrivilegesAndGPUsReachTheEngine(t *testing.T) {
	f := newFixture(t)
	instance := f.instance()
	instance.Privileged = true
	instance.Resources.GPU = "many"
	wantText(t, fmt.Sprint(f.Create(t.Context(), instance)), `"many" is not a number`)
	instance.Resources.GPU = "all"
	check(t, f.Create(t.Context(), instance))
	if host := f.inspectOnlyContainer().HostConfig; !host.Privileged || len(host.DeviceRequests) != 1 || host.DeviceRequests[0].Count != -1 {
		t.Errorf("host configuration = %+v", host)
	}
	instance.Generation, instance.Resources.GPU = 1, ""
	check(t, f.Create(t.Context(), instance))
	// Not every engine can run one.
	if err := f.Start(t.Context(), instance); err != nil {
		wantText(t, err.Error()+hint.Of(err), "could not start a privileged container", "security.privileged")
	} else {
		f.wantState(instance.Key(), sandbox.StateRunning)
	}
	instance.Generation, instance.Resources.GPU, instance.Privileged = 2, "4096", false
	check(t, f.Create(t.Context(), instance))
	if err := f.Start(t.Context(), instance); !errors.Is(err, sandbox.ErrNoGPU) {
		t.Errorf("Start with GPUs that no engine has = %v", err)
	}
}

func TestUnenforced(t *testing.T) {
	f := newFixture(t)
	instance := f.instance()
	instance.Volumes = []sandbox.Volume{{Path: "/disk", SizeBytes: 1 << 20}, {Path: "/memory", Tmpfs: true, SizeBytes: 1 << 20}, {Path: "/any"}}
	gaps := strings.Join(f.Unenforced(instance), "\n")
	if !strings.Contains(gaps, "/disk") || strings.Contains(gaps, "/memory") || strings.Contains(gaps, "/any") {
		t.Errorf("unenforced: %s", gaps)
	}
	f.LoseCgroups()
	instance.Resources = sandbox.Resources{CPUs: 1, MemoryBytes: 1 << 30}
	wantText(t, fmt.Sprint(f.Unenforced(instance)), "CPU limit", "memory limit", "processes")
	check(t, f.Create(t.Context(), instance))
	if cpus := f.inspectOnlyContainer().HostConfig.NanoCPUs; cpus != 0 {
		t.Errorf("an engine without CPU quotas was asked for %d", cpus)
	}
}

func TestCommitKeepsFilesAndNothingOfTheInstance(t *testing.T) {
	f := newFixture(t)
	base := f.removeImageAtEnd("sbx-test/" + unique())
	check(t, f.Import(t.Context(), rootFS(t), base))
	stored, err := f.Image(t.Context(), base)
	check(t, err)
	reference := f.removeImageAtEnd("sbx-test/" + unique() + ":1")
	instance := f.instanceOf(stored)
	check(t, f.Create(t.Context(), instance))
	f.start(instance)("write /kept")
	check(t, f.Stop(t.Context(), instance.ID))
	config := sandbox.ImageConfig{Env: []string{"A=b c"}, User: "agent", WorkingDir: "/work"}
	check(t, f.Commit(t.Context(), instance.ID, reference, config))

	committed, err := f.Image(t.Context(), reference)
	check(t, err)
	if !slices.Equal(committed.Env, config.Env) || committed.User != config.User || committed.WorkingDir != config.WorkingDir {
		t.Errorf("configuration = %+v, want %+v", committed.ImageConfig, config)
	}
	details, err := f.Client().ImageInspect(t.Context(), reference)
	check(t, err)
	if text := fmt.Sprint(*details.Config); strings.Contains(text, f.home) || strings.Contains(text, instance.ID) || strings.Contains(text, protocol.BinaryPath) {
		t.Errorf("the image keeps the instance's configuration: %s", text)
	}
	second := f.instanceOf(committed)
	check(t, f.Create(t.Context(), second))
	wantText(t, f.start(second)("read /kept"), "written")
}
