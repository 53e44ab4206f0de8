package docker

import (
	"context"

	"github.com/docker/docker/api/types/volume"
)

// Survey is what an engine is, and what it holds for one home.
type Survey struct {
	Version string
	// DataFolder is where the engine keeps images and containers, on its own machine.
	DataFolder string
	// Sandboxes maps the ID of each sandbox that has a container or a volume to its name.
	Sandboxes map[string]string
}

// Survey asks the engine afresh, and changes nothing.
func (b *Backend) Survey(ctx context.Context) (Survey, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	info, err := b.client.Info(ctx)
	if err != nil {
		return Survey{}, b.explain("describe the engine", err)
	}
	containers, err := b.list(ctx, labelSandbox)
	if err != nil {
		return Survey{}, err
	}
	volumes, err := b.client.VolumeList(ctx, volume.ListOptions{Filters: b.owned(labelSandbox)})
	if err != nil {
		return Survey{}, b.explain("list volumes", err)
	}
	survey := Survey{Version: info.ServerVersion, DataFolder: info.DockerRootDir, Sandboxes: map[string]string{}}
	for _, found := range volumes.Volumes {
		survey.Sandboxes[found.Labels[labelSandbox]] = found.Labels[labelName]
	}
	for _, found := range containers {
		// A user who runs a snapshot gets a container with its labels.
		if found.Labels[labelRole] != roleSnapshot {
			survey.Sandboxes[found.Labels[labelSandbox]] = found.Labels[labelName]
		}
	}
	return survey, nil
}

// Holdings returns the sandboxes of a [Survey].
func (b *Backend) Holdings(ctx context.Context) (map[string]string, error) {
	survey, err := b.Survey(ctx)
	return survey.Sandboxes, err
}
