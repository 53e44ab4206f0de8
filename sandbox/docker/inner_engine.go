package docker

import (
	"context"
	"slices"
	"strconv"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/sandbox"
)

// initCommand lets the guest keep NET_ADMIN only where root could take it anyway.
func initCommand(instance sandbox.Instance) string {
	if instance.Docker != nil && instance.Privileged {
		return protocol.InitForEngine
	}
	return "init"
}

// addCompanions gives a container what its services and inner engine need.
func (b *Backend) addCompanions(ctx context.Context, host *container.HostConfig, instance sandbox.Instance) {
	for _, service := range instance.Services {
		host.ExtraHosts = append(host.ExtraHosts, service.Name+":127.0.0.1")
	}
	if instance.Docker == nil || slices.ContainsFunc(host.Mounts, func(m mount.Mount) bool { return m.Target == sandbox.InnerEngineData }) {
		return
	}
	data := b.volumeMount(instance, sandbox.InnerEngineData)
	host.Mounts = append(host.Mounts, data)
	if size := instance.Docker.VolumeBytes; size > 0 {
		// An engine without quotas refuses, and then makes a plain volume with the container.
		_ = uninterrupted(ctx, func(ctx context.Context) error {
			_, err := b.client.VolumeCreate(ctx, volume.CreateOptions{
				Name: data.Source, Labels: data.VolumeOptions.Labels, DriverOpts: map[string]string{"size": strconv.FormatInt(size, 10)},
			})
			return err
		})
	}
}
