package protocol

// Links to [BinaryPath], which under these names hands out a file and asks for a checkpoint.
const (
	PublishPath    = "/usr/local/bin/sbx-publish"
	CheckpointPath = "/usr/local/bin/sbx-checkpoint"
)

// Where, at [GatewayHost], those two post. The query's name says what the result is called.
const (
	ArtifactsRoute   = "/artifacts"
	CheckpointsRoute = "/checkpoints"
)
