package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// labelFlavor names the agent that an image is for, as Docker's templates do.
const labelFlavor = "com.docker.sandboxes.flavor"

// Export reads out a container's files, without its volumes and mounts, as a tar archive.
func (b *Backend) Export(ctx context.Context, key string) (io.ReadCloser, error) {
	containerID, err := b.find(ctx, key)
	if err != nil {
		return nil, err
	}
	files, err := b.client.ContainerExport(ctx, containerID)
	return files, b.explainInstance("read the container's files", err)
}

// Flatten stores a tar archive as the only layer of an image, with the settings
// of the image like. flavor is used if that has none.
func (b *Backend) Flatten(ctx context.Context, layer *os.File, like, reference, flavor string) error {
	info, err := layer.Stat()
	if err != nil {
		return err
	}
	config, err := b.flatConfig(ctx, like, flavor)
	if err != nil {
		return err
	}
	return b.loadLayer(ctx, layer, info.Size(), config, reference)
}

// loadLayer stores an image of one layer. settings lacks what follows from that.
func (b *Backend) loadLayer(ctx context.Context, layer io.ReaderAt, size int64, settings map[string]any, reference string) error {
	digest := sha256.New()
	if _, err := io.Copy(digest, io.NewSectionReader(layer, 0, size)); err != nil {
		return err
	}
	now := time.Now().UTC()
	maps.Copy(settings, map[string]any{
		"os": "linux", "created": now, "history": []map[string]any{{"created": now, "created_by": "sbx"}},
		"rootfs": map[string]any{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", digest.Sum(nil))}},
	})
	config, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	manifest, err := json.Marshal([]map[string]any{{"Config": "config.json", "RepoTags": []string{reference}, "Layers": []string{"layer.tar"}}})
	if err != nil {
		return err
	}
	archive, writer := io.Pipe()
	defer archive.Close()
	go func() {
		out := tar.NewWriter(writer)
		add := func(name string, content io.Reader, size int64) error {
			err := out.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size})
			if err == nil {
				_, err = io.Copy(out, content)
			}
			return err
		}
		_ = writer.CloseWithError(errors.Join(
			add("manifest.json", bytes.NewReader(manifest), int64(len(manifest))),
			add("config.json", bytes.NewReader(config), int64(len(config))),
			add("layer.tar", io.NewSectionReader(layer, 0, size), size), out.Close()))
	}()
	return uninterruptedFor(ctx, storeTimeout, func(ctx context.Context) error {
		_, err := b.Load(ctx, archive)
		return err
	})
}

func (b *Backend) flatConfig(ctx context.Context, like, flavor string) (map[string]any, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	source, err := b.client.ImageInspect(ctx, like)
	if err != nil {
		return nil, b.explain("inspect the sandbox's image", err)
	}
	settings := map[string]any{}
	labels := map[string]string{labelFlavor: flavor}
	if c := source.Config; c != nil {
		maps.Copy(labels, c.Labels)
		maps.DeleteFunc(labels, func(name, _ string) bool { return strings.HasPrefix(name, "sbx.") && name != labelUnset })
		settings = map[string]any{
			"Env": c.Env, "User": c.User, "WorkingDir": c.WorkingDir, "Entrypoint": c.Entrypoint, "Cmd": c.Cmd,
			"Volumes": c.Volumes, "ExposedPorts": c.ExposedPorts,
		}
	}
	settings["Labels"] = labels
	return map[string]any{"architecture": source.Architecture, "variant": source.Variant, "config": settings}, nil
}

// Load stores the images of an archive such as `docker save` writes, and
// returns their names, or the IDs of those that have none.
func (b *Backend) Load(ctx context.Context, archive io.Reader) (loaded []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	response, err := b.client.ImageLoad(ctx, io.NopCloser(archive), client.ImageLoadWithQuiet(true))
	if err == nil {
		defer response.Body.Close()
		err = readEvents(response.Body, func(e event) {
			if rest, found := strings.CutPrefix(e.Stream, "Loaded image"); found {
				_, name, _ := strings.Cut(rest, ": ")
				loaded = append(loaded, strings.TrimSpace(name))
			}
		})
	}
	if err == nil && len(loaded) == 0 {
		err = errors.New("the archive holds no image")
	}
	return loaded, b.explain("load the image", err)
}

// Save reads out an image as an archive for [Backend.Load].
func (b *Backend) Save(ctx context.Context, reference string) (io.ReadCloser, error) {
	if _, err := b.Image(ctx, reference); err != nil {
		return nil, err
	}
	archive, err := b.client.ImageSave(ctx, []string{reference})
	return archive, b.explain("read the image "+reference, err)
}

// RemoveImage takes a name from an image, and deletes the image if that was its
// last. Without force, it refuses the last name of one that a container uses.
func (b *Backend) RemoveImage(ctx context.Context, reference string, force bool) error {
	if err := checkReference(reference); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	_, err := b.client.ImageRemove(ctx, reference, image.RemoveOptions{Force: force})
	switch {
	case errdefs.IsNotFound(err):
		return fmt.Errorf("%w: %s", sandbox.ErrNoImage, reference)
	case errdefs.IsConflict(err):
		return hint.With(fmt.Errorf("%s is in use: %w", reference, err), "remove the sandboxes that were made from it, or add -f to remove only its name")
	}
	return b.explain("remove the image "+reference, err)
}
