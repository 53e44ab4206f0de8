package docker

import (
	"context"
	"slices"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/image"
)

// StoredImage is one of the engine's images.
type StoredImage struct {
	ID string
	// Tags and Digests are in their short form, without docker.io/library/.
	Tags, Digests []string
	// Below is the ID of the image that a sandbox's snapshot lies on.
	Below string
	// Flavor is the agent that its label names, if any.
	Flavor  string
	Created time.Time
	Bytes   int64
}

// Images lists the engine's images, whoever made them.
func (b *Backend) Images(ctx context.Context) ([]StoredImage, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	found, err := b.client.ImageList(ctx, image.ListOptions{})
	unnamed := func(name string) bool { return name == "<none>:<none>" || name == "<none>@<none>" }
	images := make([]StoredImage, len(found))
	for i, summary := range found {
		images[i] = StoredImage{
			ID: summary.ID, Tags: slices.DeleteFunc(summary.RepoTags, unnamed), Digests: slices.DeleteFunc(summary.RepoDigests, unnamed),
			Below: summary.Labels[labelParent], Flavor: summary.Labels[labelFlavor], Created: time.Unix(summary.Created, 0).UTC(), Bytes: summary.Size,
		}
	}
	return images, b.explain("list images", err)
}

// StoppedAt says when a container last stopped. It is zero if the engine does not know.
func (b *Backend) StoppedAt(ctx context.Context, key string) (time.Time, error) {
	containerID, err := b.find(ctx, key)
	if err != nil {
		return time.Time{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	found, err := b.client.ContainerInspect(ctx, containerID)
	if err != nil || found.State == nil {
		return time.Time{}, b.explainInstance("inspect the container", err)
	}
	at, _ := time.Parse(time.RFC3339Nano, found.State.FinishedAt) // zero is the answer for "unknown"
	return at, nil
}

// Usage is the disk space of one sandbox, in bytes.
type Usage struct {
	Name string
	// Files are what its containers and snapshots add to its template.
	Files, Volumes int64
}

// Usage measures this home's sandboxes, by ID. The engine has to read every
// volume that it holds, which may take minutes.
func (b *Backend) Usage(ctx context.Context) (map[string]Usage, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	disk, err := b.diskUsage(ctx)
	if err != nil {
		return nil, b.explain("measure the engine's disk use", err)
	}
	usage := map[string]Usage{}
	add := func(labels map[string]string, files, volumes int64) {
		if labels[labelHome] == b.options.HomeID {
			sum := usage[labels[labelSandbox]]
			usage[labels[labelSandbox]] = Usage{labels[labelName], sum.Files + max(files, 0), sum.Volumes + max(volumes, 0)}
		}
	}
	for _, found := range disk.Containers {
		if found.Labels[labelRole] != roleSnapshot {
			add(found.Labels, found.SizeRw, 0)
		}
	}
	for _, found := range disk.Volumes {
		if found.UsageData != nil {
			add(found.Labels, 0, found.UsageData.Size)
		}
	}
	sizes := map[string]int64{}
	for _, found := range disk.Images {
		sizes[found.ID] = found.Size
	}
	for _, found := range disk.Images {
		if below, known := sizes[found.Labels[labelParent]]; known && found.Labels[labelRole] == roleSnapshot && !isCached(found.RepoTags) {
			add(found.Labels, found.Size-below, 0)
		}
	}
	return usage, nil
}

// diskUsage tries again, since an engine refuses while another client is
// measuring, and fails if something is removed meanwhile.
func (b *Backend) diskUsage(ctx context.Context) (types.DiskUsage, error) {
	options := types.DiskUsageOptions{Types: []types.DiskUsageObject{types.ContainerObject, types.ImageObject, types.VolumeObject}}
	for attempt := 1; ; attempt++ {
		disk, err := b.client.DiskUsage(ctx, options)
		if err == nil || attempt == 10 || ctx.Err() != nil {
			return disk, err
		}
		time.Sleep(time.Duration(attempt) * 100 * time.Millisecond)
	}
}
