package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/sbx/sbx/sandbox"
)

const (
	// labelService is a service's name.
	labelService = "sbx.service"

	roleService = "service"
	// roleServiceFiles is a nameless image that carries a service into the next generation.
	roleServiceFiles = "service-files"
)

var _ sandbox.ServiceRunner = (*Backend)(nil)

// findService returns the service's newest container up to that generation.
func (b *Backend) findService(ctx context.Context, instance sandbox.Instance, name string) (container.Summary, error) {
	all, err := b.list(ctx, labelSandbox+"="+instance.ID, labelRole+"="+roleService, labelService+"="+name)
	if err != nil {
		return container.Summary{}, err
	}
	all = slices.DeleteFunc(all, func(c container.Summary) bool { return generation(c.Labels) > instance.Generation })
	if len(all) == 0 {
		return container.Summary{}, fmt.Errorf("service %s: %w", name, sandbox.ErrNoInstance)
	}
	return slices.MaxFunc(all, func(x, y container.Summary) int { return cmp.Compare(generation(x.Labels), generation(y.Labels)) }), nil
}

// StartService starts a service's container, and makes it if need be.
func (b *Backend) StartService(ctx context.Context, instance sandbox.Instance, service sandbox.Service, certificates []byte) error {
	found, err := b.findService(ctx, instance, service.Name)
	id := found.ID
	switch {
	case errors.Is(err, sandbox.ErrNoInstance):
		id, err = b.createService(ctx, instance, service)
	case err == nil && generation(found.Labels) < instance.Generation:
		// A container is tied for good to the one whose network it shares.
		if service.ImageID, err = b.storeServiceFiles(ctx, instance, found.ID); err == nil {
			id, err = b.createService(ctx, instance, service)
		}
	}
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	err = writer.WriteHeader(&tar.Header{Name: path.Base(sandbox.ServiceCertificates), Mode: 0o444, Size: int64(len(certificates))})
	if _, written := writer.Write(certificates); errors.Join(err, written, writer.Close()) != nil {
		return errors.New("the certificates do not fit an archive")
	}
	return uninterrupted(ctx, func(ctx context.Context) error {
		if err := b.client.CopyToContainer(ctx, id, path.Dir(sandbox.ServiceCertificates), &archive, container.CopyToContainerOptions{}); err != nil {
			return b.explain("copy the certificates", err)
		}
		return b.explain("start the container", b.client.ContainerStart(ctx, id, container.StartOptions{}))
	})
}

func (b *Backend) createService(ctx context.Context, instance sandbox.Instance, service sandbox.Service) (string, error) {
	owner, err := b.find(ctx, instance.Key())
	if err != nil {
		return "", err
	}
	image, err := b.Image(ctx, service.ImageID)
	if err != nil {
		return "", err
	}
	resources, err := b.resources(sandbox.Resources{CPUs: instance.Resources.CPUs, MemoryBytes: instance.Resources.MemoryBytes})
	if err != nil {
		return "", err
	}
	host := &container.HostConfig{
		NetworkMode:   container.NetworkMode("container:" + owner),
		IpcMode:       container.IPCModePrivate,
		CapDrop:       []string{"NET_ADMIN", "NET_RAW", "MKNOD"},
		RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyDisabled},
		LogConfig:     container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "5m", "max-file": "2"}},
		Resources:     resources,
		Runtime:       instance.Runtime,
	}
	for _, target := range image.Volumes {
		target = path.Join("/", target)
		volume := b.volumeMount(instance, target)
		volume.Source = b.volumeName(instance.ID+"-"+service.Name, target)
		volume.VolumeOptions.Labels[labelService] = service.Name
		if !slices.ContainsFunc(host.Mounts, func(other mount.Mount) bool { return other.Target == target }) {
			host.Mounts = append(host.Mounts, volume)
		}
	}
	config := &container.Config{Image: service.ImageID, Env: lastOfEach(service.Env), Labels: b.labels(instance, roleService)}
	config.Labels[labelService] = service.Name
	return b.createContainer(ctx, containerName(instance)+"-service-"+service.Name, config, host)
}

// lastOfEach leaves one entry for each name, since runtimes differ on which of two counts.
func lastOfEach(env []string) (kept []string) {
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		kept = append(slices.DeleteFunc(kept, func(earlier string) bool { return strings.HasPrefix(earlier, name+"=") }), entry)
	}
	return kept
}

// storeServiceFiles keeps what a service wrote outside its volumes.
func (b *Backend) storeServiceFiles(ctx context.Context, instance sandbox.Instance, containerID string) (imageID string, err error) {
	err = uninterruptedFor(ctx, storeTimeout, func(ctx context.Context) error {
		stored, err := b.client.ContainerCommit(ctx, containerID, container.CommitOptions{Config: &container.Config{Labels: b.labels(instance, roleServiceFiles)}})
		imageID = stored.ID
		return err
	})
	return imageID, b.explain("store the service's files", err)
}

// removeServiceFiles leaves it to the engine to refuse those that a container needs.
func (b *Backend) removeServiceFiles(ctx context.Context, id string) error {
	images, err := b.client.ImageList(ctx, image.ListOptions{All: true, Filters: b.owned(labelSandbox+"="+id, labelRole+"="+roleServiceFiles)})
	if err != nil {
		return b.explain("list the services' images", err)
	}
	slices.SortFunc(images, func(x, y image.Summary) int { return cmp.Compare(generation(y.Labels), generation(x.Labels)) })
	for _, stored := range images {
		// One with a name is the user's.
		if len(stored.RepoTags) == 0 || stored.RepoTags[0] == "<none>:<none>" {
			err = errors.Join(err, b.releaseImage(ctx, stored.ID))
		}
	}
	return err
}

// StopServices sends each service its image's stop signal, and SIGKILL ten seconds after.
func (b *Backend) StopServices(ctx context.Context, id string) error {
	all, err := b.list(ctx, labelSandbox+"="+id, labelRole+"="+roleService)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	failures := make([]error, len(all))
	var stopping sync.WaitGroup
	for i, found := range all {
		stopping.Go(func() {
			if err := b.client.ContainerStop(ctx, found.ID, container.StopOptions{Timeout: new(stopSeconds)}); !errdefs.IsNotFound(err) {
				failures[i] = b.explain("stop service "+found.Labels[labelService], err)
			}
		})
	}
	stopping.Wait()
	return errors.Join(failures...)
}

// ServiceState describes a service's container.
func (b *Backend) ServiceState(ctx context.Context, instance sandbox.Instance, name string) (state sandbox.ServiceState, err error) {
	found, err := b.findService(ctx, instance, name)
	if err != nil {
		return state, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	inspected, err := b.client.ContainerInspect(ctx, found.ID)
	if err != nil {
		return state, b.explainInstance("inspect service "+name, err)
	}
	for port := range inspected.Config.ExposedPorts {
		state.Listens = state.Listens || port.Proto() == "tcp"
	}
	if state.Running = inspected.State.Running; !state.Running {
		state.ExitCode, state.OutOfMemory, state.LastOutput = inspected.State.ExitCode, inspected.State.OOMKilled, b.lastOutput(ctx, found.ID)
		state.EndedAt, _ = time.Parse(time.RFC3339Nano, inspected.State.FinishedAt) // zero if it never ran
	}
	return state, nil
}

// ServiceLog copies the last 5 to 10 MB that a service wrote in this generation.
func (b *Backend) ServiceLog(ctx context.Context, instance sandbox.Instance, name string, tail int, follow bool, output io.Writer) error {
	found, err := b.findService(ctx, instance, name)
	if err != nil {
		return err
	}
	logs, err := b.client.ContainerLogs(ctx, found.ID, container.LogsOptions{ShowStdout: true, ShowStderr: true, Follow: follow, Timestamps: true, Tail: strconv.Itoa(max(tail, -1))})
	if err == nil {
		defer logs.Close()
		_, err = stdcopy.StdCopy(output, output, logs)
	}
	return b.explainInstance("read the log of service "+name, err)
}
