package docker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// owned selects what belongs to this home and has the given label values.
func (b *Backend) owned(labels ...string) filters.Args {
	selection := filters.NewArgs(filters.Arg("label", labelHome+"="+b.options.HomeID))
	for _, label := range labels {
		selection.Add("label", label)
	}
	return selection
}

func (b *Backend) list(ctx context.Context, labels ...string) ([]container.Summary, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	containers, err := b.client.ContainerList(ctx, container.ListOptions{All: true, Filters: b.owned(labels...)})
	return containers, b.explain("list containers", err)
}

// find returns the ID of an instance's container.
func (b *Backend) find(ctx context.Context, key string) (string, error) {
	containers, err := b.list(ctx, labelRole+"="+roleInstance)
	if err != nil {
		return "", err
	}
	for _, found := range containers {
		if keyOf(found) == key {
			return found.ID, nil
		}
	}
	return "", fmt.Errorf("%w from the Docker engine at %s", sandbox.ErrNoInstance, b.engine.Address)
}

func keyOf(found container.Summary) string {
	return sandbox.Instance{ID: found.Labels[labelSandbox], Generation: generation(found.Labels)}.Key()
}

// explainInstance is explain for a request about a container that find found.
func (b *Backend) explainInstance(action string, err error) error {
	if errdefs.IsNotFound(err) {
		return fmt.Errorf("%s: %w", action, sandbox.ErrNoInstance)
	}
	return b.explain(action, err)
}

// Start starts a sandbox's container, and does nothing to a running one.
func (b *Backend) Start(ctx context.Context, instance sandbox.Instance) error {
	id, err := b.find(ctx, instance.Key())
	if err != nil {
		return err
	}
	start := func(ctx context.Context) error { return b.client.ContainerStart(ctx, id, container.StartOptions{}) }
	err = uninterrupted(ctx, start)
	if b.unseenMount(err) != nil && instance.SocketFolder != "" {
		// The mounted guest lives in a cache, which asking for it fills again.
		if image, missing := b.Image(ctx, instance.Image); missing == nil {
			if _, missing = b.guestFor(ctx, image); missing == nil {
				err = uninterrupted(ctx, start)
			}
		}
	}
	if unseen := b.unseenMount(err); unseen != nil {
		return unseen
	}
	refused := err != nil && ctx.Err() == nil
	err = b.explainInstance("start the container", err)
	switch {
	case !refused || hint.Of(err) != "":
		return err
	case instance.Resources.GPU != "" && mentions(err, "could not select device driver", "nvidia-container", "gpu vendor"):
		return hint.With(fmt.Errorf("%w: %w", sandbox.ErrNoGPU, err), "install the GPU's container toolkit on the engine's machine, or ask for no GPU")
	case instance.Privileged:
		return hint.With(fmt.Errorf("the engine could not start a privileged container: %w", err),
			"use an engine that allows them (try `docker run --privileged`), or go without: pass --docker=false, and leave out any kit that sets security.privileged")
	}
	return err
}

// Stop sends the guest SIGTERM, and SIGKILL ten seconds after.
func (b *Backend) Stop(ctx context.Context, key string) error {
	containerID, err := b.find(ctx, key)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	err = b.client.ContainerStop(ctx, containerID, container.StopOptions{Timeout: new(stopSeconds)})
	if err == nil {
		// The engine answers before its list shows the change. An inspection
		// waits for the container's lock, and so for that.
		_, err = b.client.ContainerInspect(ctx, containerID)
	}
	return b.explainInstance("stop the container", err)
}

// Remove deletes a sandbox's containers, volumes and snapshots. Finding none is a success.
func (b *Backend) Remove(ctx context.Context, id string) error {
	return b.sweep(ctx, id, "", func(map[string]string) bool { return false })
}

// sweep deletes what a sandbox has, but for the containers and volumes whose
// labels spare accepts, and the snapshots that make up the image keepImage.
func (b *Backend) sweep(ctx context.Context, id, keepImage string, spare func(labels map[string]string) bool) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	containers, err := b.list(ctx, labelSandbox+"="+id)
	if err != nil {
		return err
	}
	for _, found := range containers {
		// A user who runs a snapshot gets a container with its labels.
		if found.Labels[labelRole] == roleSnapshot || spare(found.Labels) {
			continue
		}
		if err := b.removeContainer(ctx, found.ID); err != nil {
			return err
		}
	}
	listing, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	volumes, err := b.client.VolumeList(listing, volume.ListOptions{Filters: b.owned(labelSandbox + "=" + id)})
	if err != nil {
		return b.explain("list volumes", err)
	}
	var failures []error
	for _, found := range volumes.Volumes {
		if spare(found.Labels) {
			continue
		}
		if err := b.client.VolumeRemove(ctx, found.Name, false); !errdefs.IsNotFound(err) {
			failures = append(failures, b.explain("remove the volume "+found.Name, err))
		}
	}
	return errors.Join(append(failures, b.removeSnapshots(ctx, id, keepImage), b.removeServiceFiles(ctx, id))...)
}

// removeContainer also takes the container's anonymous volumes.
func (b *Backend) removeContainer(ctx context.Context, containerID string) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	for {
		err := b.client.ContainerRemove(ctx, containerID, container.RemoveOptions{Force: true, RemoveVolumes: true})
		if errdefs.IsNotFound(err) {
			return nil
		}
		// With force, a conflict means that another removal is under way.
		if !errdefs.IsConflict(err) {
			return b.explain("remove the container", err)
		}
		select {
		case <-ctx.Done():
			return b.explain("remove the container", err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// States reports this home's containers by key.
func (b *Backend) States(ctx context.Context) (map[string]sandbox.State, error) {
	containers, err := b.list(ctx, labelRole+"="+roleInstance)
	if err != nil {
		return nil, err
	}
	states := make(map[string]sandbox.State, len(containers))
	for _, found := range containers {
		state := sandbox.StateStopped
		if found.State == container.StateRunning || found.State == container.StatePaused {
			state = sandbox.StateRunning
		}
		states[keyOf(found)] = state
	}
	return states, nil
}

// Wait returns once the container is not running, with the last lines that
// the guest printed. They are untrusted.
func (b *Backend) Wait(ctx context.Context, key string) (string, error) {
	containerID, err := b.find(ctx, key)
	if err != nil {
		return "", err
	}
	ended, failed := b.client.ContainerWait(ctx, containerID, container.WaitConditionNotRunning)
	select {
	case <-ended:
		return b.lastOutput(ctx, containerID), nil
	case err := <-failed:
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		return "", b.explainInstance("wait for the container", err)
	}
}

// lastOutput returns what it can: the container may be gone already.
func (b *Backend) lastOutput(ctx context.Context, containerID string) string {
	const limit = 16 << 10
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	logs, err := b.client.ContainerLogs(ctx, containerID, container.LogsOptions{ShowStdout: true, ShowStderr: true, Tail: "40"})
	if err != nil {
		return ""
	}
	defer logs.Close()
	var output bytes.Buffer
	_, _ = stdcopy.StdCopy(&output, &output, io.LimitReader(logs, 2<<20))
	output.Next(max(0, output.Len()-limit))
	return strings.TrimSpace(output.String())
}
