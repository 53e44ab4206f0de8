package docker

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/versions"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

const (
	labelHome    = "sbx.home"
	labelSandbox = "sbx.sandbox"
	labelName    = "sbx.name"
	labelRole    = "sbx.role"
	// labelGeneration is that of the instance that made the thing.
	labelGeneration = "sbx.generation"
	// labelPath is where a volume is mounted.
	labelPath = "sbx.path"

	roleInstance = "instance"
	roleHelper   = "helper"
	roleVolume   = "volume"
	roleGuest    = "guest" // a volume that delivers the guest to one instance
	roleSnapshot = "snapshot"

	guestUser   = "0:0"
	guestFolder = "/"

	// pidsLimit stops a fork bomb and is far above a parallel build's threads.
	pidsLimit = 16384
	// minNanoCPUs is the smallest share that the kernel can give.
	minNanoCPUs = 1e7
	// stopSeconds is how long the guest has between SIGTERM and SIGKILL.
	stopSeconds = 10
)

func (b *Backend) labels(instance sandbox.Instance, role string) map[string]string {
	return map[string]string{
		labelHome: b.options.HomeID, labelSandbox: instance.ID, labelName: instance.Name,
		labelRole: role, labelGeneration: strconv.Itoa(instance.Generation),
	}
}

// slug keeps at most limit ASCII letters, digits and inner hyphens of text.
func slug(text string, limit int) string {
	text = strings.Trim(strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, text), "-")
	return cmp.Or(strings.TrimRight(text[:min(len(text), limit)], "-"), "sandbox")
}

func containerName(instance sandbox.Instance) string {
	return "sbx-" + slug(instance.Name, 63) + "-" + slug(instance.ID, 12) + strings.TrimPrefix(instance.Key(), instance.ID)
}

// volumeName is the same for every container of a sandbox, until the volume is renewed.
func (b *Backend) volumeName(id, target string) string {
	sum := sha256.Sum256([]byte(b.options.HomeID + "\x00" + id + "\x00" + path.Clean(target)))
	return fmt.Sprintf("sbx-%s-%s-%x", slug(id, 40), slug(target, 40), sum[:6])
}

// volumeMount names a volume that the engine makes, with its labels, when it
// creates the first container that mounts it.
func (b *Backend) volumeMount(instance sandbox.Instance, target string) mount.Mount {
	labels, since := b.labels(instance, roleVolume), sandbox.Instance{ID: instance.ID, Generation: instance.Renewed[path.Clean(target)]}
	labels[labelPath] = path.Clean(target)
	return mount.Mount{Type: mount.TypeVolume, Source: b.volumeName(since.Key(), target), Target: target, VolumeOptions: &mount.VolumeOptions{Labels: labels}}
}

func (b *Backend) guestVolume(instance sandbox.Instance, target string) mount.Mount {
	return mount.Mount{
		Type: mount.TypeVolume, Source: b.volumeName(instance.Key(), target), Target: target,
		VolumeOptions: &mount.VolumeOptions{Labels: b.labels(instance, roleGuest), NoCopy: true},
	}
}

func (b *Backend) bindMount(share sandbox.Mount) mount.Mount {
	bind := mount.Mount{Type: mount.TypeBind, Source: share.Source, Target: share.Target, ReadOnly: share.ReadOnly}
	// Before API 1.44, mounts below a read-only one stay writable, so leave them out.
	if share.ReadOnly && versions.LessThan(b.client.ClientVersion(), "1.44") {
		bind.BindOptions = &mount.BindOptions{NonRecursive: true}
	}
	return bind
}

// containerConfig holds nothing secret: anyone who can inspect it reads it.
func (b *Backend) containerConfig(instance sandbox.Instance, role string) *container.Config {
	transport := "socket"
	if instance.SocketFolder == "" {
		transport = "relay"
	}
	return &container.Config{
		Image:      instance.Image,
		Hostname:   hostname(instance),
		Labels:     b.labels(instance, role),
		User:       guestUser,
		WorkingDir: guestFolder,
		Entrypoint: []string{protocol.BinaryPath},
		Cmd:        []string{initCommand(instance), transport},
		StopSignal: "SIGTERM",
		// A health check would run the image's code with NET_ADMIN.
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
	}
}

// needsNoNetworkSetUp spares a start the engine's network hook, a process of its
// own. The container still has only a loopback device, and the guest writes the
// resolver's files. Services share those through the engine, and other runtimes
// copy the device that the hook prepares.
func needsNoNetworkSetUp(instance sandbox.Instance) bool {
	return instance.SocketFolder != "" && instance.Runtime == "" && len(instance.Services) == 0
}

func hostname(instance sandbox.Instance) string { return strings.ToLower(slug(instance.Name, 63)) }

func (b *Backend) hostConfig(instance sandbox.Instance, guestPath string) (*container.HostConfig, error) {
	resources, err := b.resources(instance.Resources)
	if err != nil {
		return nil, err
	}
	host := &container.HostConfig{
		NetworkMode:   network.NetworkNone,
		IpcMode:       container.IPCModePrivate,
		DNS:           []string{protocol.DNSAddress},
		ExtraHosts:    []string{protocol.GatewayHost + ":127.0.0.1", hostname(instance) + ":127.0.0.1"},
		CapAdd:        []string{"NET_ADMIN"},
		CapDrop:       []string{"NET_RAW", "MKNOD"},
		Privileged:    instance.Privileged,
		Runtime:       instance.Runtime,
		Init:          new(false),
		RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyDisabled},
		LogConfig:     container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "1m", "max-file": "2"}},
		Resources:     resources,
		Tmpfs:         map[string]string{},
	}
	if instance.SocketFolder != "" {
		host.Mounts = append(host.Mounts,
			b.bindMount(sandbox.Mount{Source: guestPath, Target: protocol.BinaryPath, ReadOnly: true}),
			b.bindMount(sandbox.Mount{Source: instance.SocketFolder, Target: protocol.SocketFolder, ReadOnly: true}))
	} else {
		guest := b.guestVolume(instance, protocol.BinaryFolder)
		guest.ReadOnly = true
		// Each relay runs the guest by its path, with NET_ADMIN. A mount point
		// cannot be renamed, so a volume above keeps that path leading to it.
		host.Mounts = append(host.Mounts, b.guestVolume(instance, path.Dir(protocol.BinaryFolder)), guest)
	}
	for _, share := range instance.Mounts {
		host.Mounts = append(host.Mounts, b.bindMount(share))
	}
	for _, volume := range instance.Volumes {
		if volume.Tmpfs {
			host.Tmpfs[volume.Path] = tmpfsOptions(volume)
		} else {
			mounted := b.volumeMount(instance, volume.Path)
			mounted.ReadOnly, mounted.VolumeOptions.NoCopy = volume.ReadOnly, volume.Apart
			host.Mounts = append(host.Mounts, mounted)
		}
	}
	return host, nil
}

// adoptImageVolumes makes the volumes that an image declares the sandbox's own.
// Anonymous ones would go with the container, and no snapshot holds their files.
func (b *Backend) adoptImageVolumes(host *container.HostConfig, instance sandbox.Instance, declared []string) {
	taken := map[string]bool{}
	for target := range host.Tmpfs {
		taken[path.Clean(target)] = true
	}
	for _, existing := range host.Mounts {
		taken[path.Clean(existing.Target)] = true
	}
	for _, target := range declared {
		if target = path.Clean(target); path.IsAbs(target) && !taken[target] {
			taken[target] = true
			host.Mounts = append(host.Mounts, b.volumeMount(instance, target))
		}
	}
}

// tmpfsOptions lifts the engine's default of noexec, which breaks builds.
func tmpfsOptions(volume sandbox.Volume) string {
	options := "rw,exec,nosuid,nodev"
	if volume.SizeBytes > 0 {
		options += fmt.Sprintf(",size=%d", volume.SizeBytes)
	}
	if volume.Mode != 0 {
		options += fmt.Sprintf(",mode=%o", volume.Mode)
	}
	return options
}

func (b *Backend) resources(limits sandbox.Resources) (container.Resources, error) {
	resources := container.Resources{
		PidsLimit: new(int64(pidsLimit)),
		// The engine refuses a limit above its CPUs, though that limit would hold.
		NanoCPUs:   int64(min(limits.CPUs, float64(b.cpus)) * 1e9),
		Memory:     limits.MemoryBytes,
		MemorySwap: limits.MemoryBytes,
	}
	if !b.controls.cpu {
		resources.NanoCPUs = 0 // the engine would refuse it; Unenforced tells the user
	} else if limits.CPUs > 0 {
		resources.NanoCPUs = max(resources.NanoCPUs, minNanoCPUs)
	}
	count, err := strconv.Atoi(cmp.Or(limits.GPU, "0"))
	if limits.GPU == "all" {
		count = -1
	} else if err != nil || count < 0 {
		return resources, hint.With(fmt.Errorf("%q is not a number of GPUs", limits.GPU), `give a count, or "all"`)
	}
	if count != 0 {
		resources.DeviceRequests = []container.DeviceRequest{{Count: count, Capabilities: [][]string{{"gpu"}}}}
	}
	return resources, nil
}
