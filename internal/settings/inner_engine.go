package settings

import (
	"errors"

	"github.com/docker/go-units"
)

// SandboxDockerVolume is a size that units.RAMInBytes reads.
const SandboxDockerVolume = "sandbox.disk.dockerVolume"

func innerEngineDefinitions() []definition {
	return []definition{{
		key: SandboxDockerVolume, kind: kindString, fallback: "10g", variable: "DOCKER_SANDBOXES_DOCKER_SIZE",
		description: "Size of the volume for a Docker engine inside, or 0 for no limit",
		caveat:      "holds only where the engine keeps its data on XFS with project quotas",
		check: func(value any) (any, error) {
			text, _ := value.(string)
			if size, err := units.RAMInBytes(text); err != nil || size != 0 && size < 100*units.MiB {
				return nil, errors.New("must be a size of 100m or more, such as 10g, or 0")
			}
			return text, nil
		},
	}}
}
