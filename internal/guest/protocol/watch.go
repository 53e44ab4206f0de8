package protocol

// ToolWatch takes a text that no new file may hold, then the folders that must
// not be read. It watches every mount until its input ends, and writes a
// [Watched] as JSON when it is ready, and another at the end.
const ToolWatch = "watch-install"

// Watched is a report of [ToolWatch].
type Watched struct {
	// Mounts are the mount points, whose files no snapshot holds.
	Mounts []string `json:"mounts,omitempty"`
	// Objection says why a snapshot cannot stand in for what happened.
	Objection string `json:"objection,omitempty"`
}
