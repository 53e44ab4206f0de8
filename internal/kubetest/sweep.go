package kubetest

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"
)

// clusterLabel marks a container with its cluster's folder.
const clusterLabel = "sbx.kubetest"

const sweeperName = "sbx-kubetest-sweeper"

// The sweeper is the test binary run again. It waits for its input to close,
// which happens however the tests end.
func init() {
	if len(os.Args) == 3 && os.Args[0] == sweeperName {
		_, _ = io.Copy(io.Discard, os.Stdin)
		sweep(os.Args[1], os.Args[2])
		os.Exit(0)
	}
}

func startSweeper(folder, engineHost string) (sweepNow func(), err error) {
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{sweeperName, folder, engineHost}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	// The race detector would otherwise wait a second at exit.
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() { _ = input.Close(); _ = cmd.Wait() }, cmd.Start()
}

func sweep(folder, engineHost string) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	if engine, err := connectEngine(engineHost); err == nil {
		// A container that was being created shows up late, so look twice.
		for range 2 {
			_ = eventually(ctx, func() error { return removeContainers(ctx, engine, clusterLabel+"="+folder) })
			sleep(ctx, 100*time.Millisecond)
		}
	}
	pods, _ := filepath.Glob(filepath.Join(folder, "pods", "*"))
	for _, pod := range pods {
		removePodFolder(pod)
	}
	_ = eventually(ctx, func() error { return os.RemoveAll(folder) })
}

func connectEngine(host string) (*client.Client, error) {
	return client.NewClientWithOpts(client.WithHost(host), client.WithAPIVersionNegotiation())
}

func removeContainers(ctx context.Context, engine *client.Client, label string) error {
	found, err := engine.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", label))})
	for _, one := range found {
		if failed := engine.ContainerRemove(ctx, one.ID, container.RemoveOptions{Force: true, RemoveVolumes: true}); failed != nil {
			err = failed
		}
	}
	return err
}

func removePodFolder(folder string) {
	volumes, _ := filepath.Glob(filepath.Join(folder, "volumes", "*"))
	for _, volume := range volumes {
		unmount(volume)
	}
	_ = os.RemoveAll(folder)
}
