package settings

// The keys for what outlasts a run.
const (
	ArtifactMaxCount        = "artifact.maxCount"
	ArtifactMaxSizeMB       = "artifact.maxSizeMB"
	ArtifactRetentionDays   = "artifact.retentionDays"
	CheckpointMaxCount      = "checkpoint.maxCount"
	CheckpointMaxSizeMB     = "checkpoint.maxSizeMB"
	SnapshotMaxSizeMB       = "snapshot.maxSizeMB"
	EnvRememberHostCommands = "env.rememberHostCommands"
)

func lastingDefinitions() []definition {
	const mostMegabytes = 100 << 20
	number := func(key string, fallback, least, most int, description string) definition {
		return definition{key: key, kind: kindInt, fallback: fallback, check: between(least, most), description: description}
	}
	return []definition{
		number(ArtifactMaxCount, 100, 0, 10_000, "How many artifacts one sandbox may have"),
		number(ArtifactMaxSizeMB, 1024, 0, mostMegabytes, "Size in megabytes of all the artifacts of one sandbox"),
		number(ArtifactRetentionDays, 30, 1, 36500, "Days for which a new artifact or checkpoint is kept"),
		number(CheckpointMaxCount, 10, 0, 1000, "How many checkpoints one sandbox may have"),
		number(CheckpointMaxSizeMB, 10<<10, 1, mostMegabytes, "Size in megabytes of the files in one checkpoint, the image's included"),
		number(SnapshotMaxSizeMB, 200<<10, 1, mostMegabytes, "Size in megabytes of the files in one snapshot, taken or pulled"),
		{
			key: EnvRememberHostCommands, kind: kindBool, fallback: false,
			description: "Ask about an environment's host commands only when they have changed",
		},
	}
}
