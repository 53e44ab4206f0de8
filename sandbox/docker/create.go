package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// Create makes a stopped container. It wraps [sandbox.ErrMountUnseen] if the
// engine lacks a mount's source, and never creates one.
//
// An engine finishes a request whose client has left. So a cancelled Create
// returns only once its current request is answered, and a Remove or
// Prune that follows finds all that was made.
func (b *Backend) Create(ctx context.Context, instance sandbox.Instance) error {
	if instance.ID == "" {
		return errors.New("create a container: the sandbox has no ID")
	}
	image, err := b.Image(ctx, instance.Image)
	if err != nil {
		return err
	}
	guestPath, err := b.guestFor(ctx, image)
	if err != nil {
		return err
	}
	host, err := b.hostConfig(instance, guestPath)
	if err != nil {
		return err
	}
	b.addCompanions(ctx, host, instance)
	b.adoptImageVolumes(host, instance, image.Volumes)
	if instance.SocketFolder == "" {
		if err := b.fillGuestVolume(ctx, instance, guestPath); err != nil {
			return err
		}
	}
	config := b.containerConfig(instance, roleInstance)
	config.NetworkDisabled = needsNoNetworkSetUp(instance)
	_, err = b.createContainer(ctx, containerName(instance), config, host)
	return err
}

func (b *Backend) guestFor(ctx context.Context, image sandbox.Image) (string, error) {
	if b.options.Guest == nil {
		return "", errors.New("create a container: the back end was given no guest")
	}
	return b.options.Guest(ctx, image.Architecture)
}

// uninterrupted runs one request to its end, unless ctx has already ended.
func uninterrupted(ctx context.Context, request func(context.Context) error) error {
	return uninterruptedFor(ctx, changeTimeout, request)
}

func uninterruptedFor(ctx context.Context, limit time.Duration, request func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	return request(ctx)
}

func (b *Backend) createContainer(ctx context.Context, name string, config *container.Config, host *container.HostConfig) (id string, err error) {
	err = uninterrupted(ctx, func(ctx context.Context) error {
		created, err := b.client.ContainerCreate(ctx, config, host, nil, nil, name)
		id = created.ID
		return err
	})
	if unseen := b.unseenMount(err); unseen != nil {
		return "", unseen
	}
	return id, b.explain("create the container", err)
}

// unseenMount recognises a mount's missing source, which engines report only in words.
func (b *Backend) unseenMount(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	if _, source, found := strings.Cut(text, "bind source path does not exist: "); found {
		text = source
	} else if !strings.Contains(strings.ToLower(text), "mounts denied") &&
		(!strings.Contains(text, "mount") || !strings.Contains(text, "no such file or directory")) {
		return nil
	}
	return hint.With(fmt.Errorf("%w: %s", sandbox.ErrMountUnseen, text),
		"check that it exists, and that the engine at %s shares it at the same path (Docker Desktop: Settings, Resources, File sharing)", b.engine.Address)
}

// fillGuestVolume sends the guest through the API, since the engine may not
// see this host's files.
func (b *Backend) fillGuestVolume(ctx context.Context, instance sandbox.Instance, guestPath string) error {
	archive, err := guestArchive(guestPath)
	if err != nil {
		return fmt.Errorf("read the guest: %w", err)
	}
	return b.fillVolume(ctx, instance, b.guestVolume(instance, protocol.BinaryFolder), archive)
}

// fillVolume unpacks an archive in a volume by way of a helper container, which never runs.
func (b *Backend) fillVolume(ctx context.Context, instance sandbox.Instance, volume mount.Mount, archive io.Reader) error {
	name := containerName(instance) + "-helper-" + strings.ToLower(rand.Text()[:6])
	helper, err := b.createContainer(ctx, name, b.containerConfig(instance, roleHelper), &container.HostConfig{
		NetworkMode: network.NetworkNone, Mounts: []mount.Mount{volume},
	})
	if err != nil {
		return err
	}
	return uninterruptedFor(ctx, storeTimeout, func(ctx context.Context) error {
		if err := b.client.CopyToContainer(ctx, helper, volume.Target, archive, container.CopyToContainerOptions{}); err != nil {
			return b.explain("copy the files of "+volume.Target+" to the engine", err)
		}
		return b.removeContainer(ctx, helper)
	})
}

func guestArchive(guestPath string) (*bytes.Buffer, error) {
	guest, err := os.ReadFile(guestPath)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := writer.WriteHeader(&tar.Header{Name: path.Base(protocol.BinaryPath), Mode: 0o555, Size: int64(len(guest))}); err != nil {
		return nil, err
	}
	if _, err := writer.Write(guest); err != nil {
		return nil, err
	}
	return &archive, writer.Close()
}
