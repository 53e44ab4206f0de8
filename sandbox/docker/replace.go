package docker

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// Labels of a snapshot.
const (
	// labelParent is the ID of the image that it lies on.
	labelParent = "sbx.parent"
	// labelUnset lists the settings that its image left empty, and that the
	// engine filled in from the container.
	labelUnset = "sbx.unset"
)

// snapshotRepository tells a sandbox's snapshots from images that users made
// of them, which inherit the labels.
func (b *Backend) snapshotRepository(id string) string {
	sum := sha256.Sum256([]byte(b.options.HomeID + "\x00" + id))
	return fmt.Sprintf("sbx-snapshot/%s-%x", strings.ToLower(slug(id, 40)), sum[:6])
}

// newSnapshotTag never repeats: a tag that moved would leave its image nameless, and so nobody's.
func (b *Backend) newSnapshotTag(instance sandbox.Instance) string {
	return fmt.Sprintf("%s:%d-%s", b.snapshotRepository(instance.ID), instance.Generation, strings.ToLower(rand.Text()[:8]))
}

// Snapshot stores a stopped container's files, without its volumes and mounts,
// as one more layer on its image. Like Create, a cancelled one returns only
// once the engine has answered, so that Prune finds what it made.
func (b *Backend) Snapshot(ctx context.Context, instance sandbox.Instance) (sandbox.Image, error) {
	containerID, err := b.find(ctx, instance.Key())
	if err != nil {
		return sandbox.Image{}, err
	}
	parent, err := b.Image(ctx, instance.Image)
	if err != nil {
		return sandbox.Image{}, err
	}
	config := storedConfig(parent.ImageConfig, b.labels(instance, roleSnapshot))
	config.Labels[labelParent], config.Labels[labelUnset] = parent.ID, unsetSettings(parent.ImageConfig)
	reference := b.newSnapshotTag(instance)
	err = uninterruptedFor(ctx, storeTimeout, func(ctx context.Context) error {
		_, err := b.client.ContainerCommit(ctx, containerID, container.CommitOptions{Reference: reference, Config: config})
		return err
	})
	if err = b.explainInstance("store the container's files", err); err != nil {
		if mentions(err, "max depth exceeded") {
			err = hint.With(err, "the image has too many layers; start again from the template with `sbx recreate %s`", instance.Name)
		}
		return sandbox.Image{}, err
	}
	return b.Image(ctx, reference)
}

func unsetSettings(config sandbox.ImageConfig) string {
	var unset []string
	if config.User == "" {
		unset = append(unset, "user")
	}
	if config.WorkingDir == "" {
		unset = append(unset, "workdir")
	}
	if len(config.Command) == 0 {
		unset = append(unset, "command")
	}
	return strings.Join(unset, ",")
}

// withoutFillers empties each unset setting that still holds its filler.
func withoutFillers(config sandbox.ImageConfig, unset string) sandbox.ImageConfig {
	if strings.Contains(unset, "user") && config.User == guestUser {
		config.User = ""
	}
	if strings.Contains(unset, "workdir") && config.WorkingDir == guestFolder {
		config.WorkingDir = ""
	}
	if strings.Contains(unset, "command") && slices.Equal(config.Command, []string{fillerCommand}) {
		config.Command = nil
	}
	return config
}

// Prune deletes a sandbox's containers other than keep's with their guests, the
// volumes that a later generation made or that keep has renewed, and the
// snapshots that keep does not lie on.
func (b *Backend) Prune(ctx context.Context, keep sandbox.Instance) error {
	return b.sweep(ctx, keep.ID, keep.Image, func(labels map[string]string) bool {
		switch labels[labelRole] {
		case roleInstance, roleGuest, roleService:
			return generation(labels) == keep.Generation
		case roleVolume:
			return keep.Renewed[labels[labelPath]] <= generation(labels) && generation(labels) <= keep.Generation
		}
		return false
	})
}

// generation is 0 for what has no such label.
func generation(labels map[string]string) int {
	number, _ := strconv.Atoi(labels[labelGeneration])
	return number
}

// removeSnapshots spares the image with the ID needed, and those below it.
func (b *Backend) removeSnapshots(ctx context.Context, id, needed string) error {
	snapshots, err := b.client.ImageList(ctx, image.ListOptions{Filters: b.owned(labelSandbox+"="+id, labelRole+"="+roleSnapshot)})
	if err != nil {
		return b.explain("list snapshots", err)
	}
	// Each snapshot comes before the one that it lies on. An empty image has no
	// parent, and shares its generation with the first that lies on it.
	slices.SortFunc(snapshots, func(x, y image.Summary) int {
		return cmp.Or(cmp.Compare(generation(y.Labels), generation(x.Labels)), cmp.Compare(y.Labels[labelParent], x.Labels[labelParent]))
	})
	var failures []error
	for _, snapshot := range snapshots {
		if snapshot.ID == needed {
			needed = snapshot.Labels[labelParent]
			continue
		}
		for _, tag := range snapshot.RepoTags {
			if strings.HasPrefix(tag, b.snapshotRepository(id)+":") {
				failures = append(failures, b.releaseImage(ctx, tag))
			}
		}
	}
	return errors.Join(failures...)
}

// releaseImage removes an image unless something else has a use for it. It
// never takes the images below, since a nameless one may be a user's.
func (b *Backend) releaseImage(ctx context.Context, reference string) error {
	_, err := b.client.ImageRemove(ctx, reference, image.RemoveOptions{PruneChildren: false})
	if errdefs.IsNotFound(err) || errdefs.IsConflict(err) {
		return nil
	}
	return b.explain("remove the image "+reference, err)
}
