package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/containerd/errdefs"
	distribution "github.com/distribution/reference"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// checkReference keeps anything but an image's name or ID out of a request's path.
func checkReference(reference string) error {
	if _, err := distribution.ParseAnyReference(reference); err != nil {
		return hint.With(fmt.Errorf("%.300q is not an image reference: %w", reference, err), "write it as [REGISTRY/]NAME[:TAG], with NAME in lower case")
	}
	return nil
}

// Image describes an image that the engine has, or wraps [sandbox.ErrNoImage].
func (b *Backend) Image(ctx context.Context, reference string) (sandbox.Image, error) {
	found, _, err := b.inspectImage(ctx, reference)
	return found, err
}

func (b *Backend) inspectImage(ctx context.Context, reference string) (result sandbox.Image, labels map[string]string, err error) {
	if err := checkReference(reference); err != nil {
		return result, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	found, err := b.client.ImageInspect(ctx, reference)
	if errdefs.IsNotFound(err) {
		return result, nil, fmt.Errorf("%w: %s", sandbox.ErrNoImage, reference)
	} else if err != nil {
		return result, nil, b.explain("inspect the image "+reference, err)
	}
	result = sandbox.Image{ID: found.ID, Architecture: found.Architecture, Digests: found.RepoDigests}
	if config := found.Config; config != nil {
		result.ImageConfig = withoutFillers(sandbox.ImageConfig{
			Env: config.Env, User: config.User, WorkingDir: config.WorkingDir, Command: slices.Concat(config.Entrypoint, config.Cmd),
		}, config.Labels[labelUnset])
		result.Volumes, labels = slices.Sorted(maps.Keys(config.Volumes)), config.Labels
	}
	return result, labels, nil
}

// Import stores a root file system as an image of the engine's architecture.
func (b *Backend) Import(ctx context.Context, rootFS io.Reader, reference string) error {
	if err := checkReference(reference); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	// The HTTP client would close a reader that belongs to the caller.
	source := image.ImportSource{Source: io.NopCloser(rootFS), SourceName: "-"}
	events, err := b.client.ImageImport(ctx, source, reference, image.ImportOptions{})
	if err == nil {
		defer events.Close()
		err = readEvents(events, func(event) {})
	}
	return b.explain("import the image "+reference, err)
}

// Commit stores a container's files as an image. The engine adds the variables
// of the container's own image that config does not set.
func (b *Backend) Commit(ctx context.Context, key, reference string, config sandbox.ImageConfig) error {
	containerID, err := b.find(ctx, key)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	nobodys := map[string]string{labelHome: "", labelSandbox: "", labelName: "", labelRole: "", labelGeneration: "", labelParent: "", labelUnset: ""}
	_, err = b.client.ContainerCommit(ctx, containerID, container.CommitOptions{Reference: reference, Config: storedConfig(config, nobodys)})
	return b.explainInstance("store the image "+reference, err)
}

const fillerCommand = "/bin/sh"

// storedConfig leaves no gap through which the guest's command could get into
// an image: the engine fills each from the container.
func storedConfig(config sandbox.ImageConfig, labels map[string]string) *container.Config {
	command := config.Command
	if len(command) == 0 {
		command = []string{fillerCommand}
	}
	return &container.Config{Env: config.Env, User: config.User, WorkingDir: config.WorkingDir, Entrypoint: []string{}, Cmd: command, Labels: labels}
}

// event is one line of the engine's answer to a pull, an import or a build.
type event struct {
	ID             string
	Stream         string
	Status         string
	Error          string
	ProgressDetail struct{ Current, Total int64 }
}

// readEvents reads to the end, and returns the failure that an event reports.
func readEvents(stream io.Reader, each func(event)) error {
	for decoder := json.NewDecoder(stream); ; {
		var next event
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if next.Error != "" {
			return errors.New(next.Error)
		}
		each(next)
	}
}
