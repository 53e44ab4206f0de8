// Package event names the changes that the daemon records. An event holds
// only names, a rule's hosts among them: no value of a secret, and no free text from a sandbox.
package event

import "time"

// Event is one change. Its JSON is what `sbx events --json` prints.
type Event struct {
	// ID grows with each event of a home, so a reader can resume after one.
	ID   int64     `json:"id"`
	Time time.Time `json:"time"`
	// Type is the kind of thing that changed, and Name says which.
	Type   Type   `json:"type"`
	Action Action `json:"action"`
	Name   string `json:"name"`
	// Sandbox and SandboxID are those of the sandbox concerned, if one is.
	Sandbox   string `json:"sandbox,omitempty"`
	SandboxID string `json:"sandbox_id,omitempty"`
	// Detail is a rule's effect, and the hosts that it gained or lost.
	Detail string `json:"detail,omitempty"`
	// Reason is set where no command asked for the change.
	Reason string `json:"reason,omitempty"`
}

// Type is a kind of thing.
type Type string

// The kinds of thing.
const (
	Sandbox  Type = "sandbox"
	Template Type = "template"
	Secret   Type = "secret"
	Rule     Type = "rule"
	Snapshot Type = "snapshot"
	// Artifact is named by its ID, since its name is a sandbox's text.
	Artifact Type = "artifact"
)

// Action is what happened to a thing.
type Action string

// The actions.
const (
	Created   Action = "created"
	Started   Action = "started"
	Stopped   Action = "stopped"
	Recreated Action = "recreated"
	Saved     Action = "saved"
	Loaded    Action = "loaded"
	Restored  Action = "restored"
	Removed   Action = "removed"
	// Kept is a sandbox that was due to be removed, and is only stopped.
	Kept Action = "kept"
)
