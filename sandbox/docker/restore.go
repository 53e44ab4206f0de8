package docker

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// StartingImage prefers the image that the sandbox was saved from, whose files
// need no copy. Failing that, it makes an empty one.
func (b *Backend) StartingImage(ctx context.Context, instance sandbox.Instance, like sandbox.Image) (sandbox.Image, error) {
	for id := like.ID; ; {
		found, labels, err := b.inspectImage(ctx, id)
		if err != nil || found.ID != id {
			break
		}
		if id = labels[labelParent]; labels[labelRole] == roleSnapshot {
			continue // it goes with another sandbox
		}
		if found.Architecture == like.Architecture && slices.Equal(found.Env, like.Env) && slices.Equal(found.Volumes, like.Volumes) {
			return found, nil
		}
		break
	}
	return b.emptyImage(ctx, instance, like)
}

func (b *Backend) emptyImage(ctx context.Context, instance sandbox.Instance, like sandbox.Image) (sandbox.Image, error) {
	asking, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	engine, err := b.client.ServerVersion(asking)
	if err != nil {
		return sandbox.Image{}, b.explain("ask for the engine's architecture", err)
	}
	if engine.Arch != like.Architecture {
		return sandbox.Image{}, hint.With(fmt.Errorf("the snapshot holds programs for %.20q, and this engine runs %s", like.Architecture, engine.Arch),
			"resume it on a machine of that kind")
	}
	volumes := map[string]struct{}{}
	for _, path := range like.Volumes {
		volumes[path] = struct{}{}
	}
	settings := map[string]any{"architecture": like.Architecture, "config": map[string]any{
		"Env": like.Env, "User": like.User, "WorkingDir": like.WorkingDir, "Cmd": like.Command,
		"Volumes": volumes, "Labels": b.labels(instance, roleSnapshot),
	}}
	const emptyArchive = 1024
	reference := b.newSnapshotTag(instance)
	if err := b.loadLayer(ctx, bytes.NewReader(make([]byte, emptyArchive)), emptyArchive, settings, reference); err != nil {
		return sandbox.Image{}, err
	}
	return b.Image(ctx, reference)
}

// Fill unpacks an archive in one of the instance's volumes.
func (b *Backend) Fill(ctx context.Context, instance sandbox.Instance, volume string, archive io.Reader) error {
	mounted := b.volumeMount(instance, volume)
	mounted.VolumeOptions.NoCopy = true
	return b.fillVolume(ctx, instance, mounted, archive)
}
