// Package envfile reads sbxenv.yaml, which declares a sandbox. Start with [Load].
// It runs nothing that a file names. docs/environment-reference.md describes the format.
package envfile

import (
	"time"

	"github.com/sbx/sbx/internal/argument"
)

// File is the merged and checked content of some environment files. Its host
// paths are absolute. The JSON tags name the keys; since it holds literal
// secrets, it is not for printing or storing whole.
type File struct {
	SchemaVersion string `json:"schemaVersion"`
	// Name is empty if the sandbox takes its default name.
	Name string `json:"name"`
	// Agent is a built-in agent, a kit reference, or the name of one of Kits.
	Agent string `json:"agent"`
	// Entrypoint and Cmd are nil to keep the agent's, and empty to clear it.
	Entrypoint []string                        `json:"entrypoint"`
	Cmd        []string                        `json:"cmd"`
	Env        map[string]string               `json:"env"`
	Kits       []Kit                           `json:"kits"`
	Args       map[string]argument.Declaration `json:"args"`
	// Workspace is nil if no host folder is mounted.
	Workspace            *Workspace            `json:"workspace"`
	AdditionalWorkspaces []AdditionalWorkspace `json:"additionalWorkspaces"`
	SandboxOptions       SandboxOptions        `json:"sandboxOptions"`
	// Secrets and Bindings are keyed by service, and Registries by host.
	Secrets      map[string]Secret   `json:"secrets"`
	Bindings     map[string]Binding  `json:"bindings"`
	Registries   map[string]Registry `json:"registries"`
	MCP          MCP                 `json:"mcp"`
	Ports        []Port              `json:"ports"`
	Lifecycle    Lifecycle           `json:"lifecycle"`
	MemoryStores []MemoryStore       `json:"memoryStores"`
	Remember     bool                `json:"remember"`
	Manifest     Manifest            `json:"manifest"`

	// Files are those that were read, in merge order.
	Files []string `json:"-"`
	// ProjectFile is the first of them that is not the user's base layer, and
	// ProjectDir is its folder.
	ProjectFile string `json:"-"`
	ProjectDir  string `json:"-"`
	// Warnings name the keys that have no effect here, each on a line that is safe to print.
	Warnings []string `json:"-"`
}

// Kit is a kit reference with values for its arguments.
type Kit struct {
	Source string            `json:"source"`
	Args   map[string]string `json:"args"`
}

// Workspace is the host folder in which the agent works. It may not exist yet,
// since a lifecycle command can make it.
type Workspace struct {
	Path  string `json:"path"`
	Clone bool   `json:"clone"`
}

// AdditionalWorkspace is another host path to mount, at Target or else at its own path.
type AdditionalWorkspace struct {
	Path     string `json:"path"`
	ReadOnly bool   `json:"readOnly"`
	Target   string `json:"target"`
}

// Size is a number of bytes.
type Size int64

// SandboxOptions are the flags of sbx create. A zero value leaves the default.
type SandboxOptions struct {
	Template   string `json:"template"`
	Memory     Size   `json:"memory"`
	CPUs       int    `json:"cpus"`
	PullPolicy string `json:"pullPolicy"`
	// Skills is also "off" if the older ShareSkills is false.
	Skills           string        `json:"skills"`
	ShareSkills      *bool         `json:"shareSkills"`
	GPU              bool          `json:"gpu"`
	WritableEnvFiles bool          `json:"writableEnvFiles"`
	TTL              time.Duration `json:"ttl"`
	OnTimeout        string        `json:"onTimeout"`
	Quota            Size          `json:"quota"`

	// These have no effect.
	Profile             string   `json:"profile"`
	Display             bool     `json:"display"`
	USB                 []string `json:"usb"`
	FUSE                bool     `json:"fuse"`
	Nested              bool     `json:"nested"`
	RootSize            Size     `json:"rootSize"`
	DockerSize          Size     `json:"dockerSize"`
	ClonedWorkspaceSize Size     `json:"clonedWorkspaceSize"`
}

// MCP lists the servers to register.
type MCP struct {
	Servers []Server `json:"servers"`
}

// Server has a URL, or a Command that runs on the host.
type Server struct {
	Name    string   `json:"name"`
	URL     string   `json:"url"`
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

// Lifecycle holds the commands that run on the host.
type Lifecycle struct {
	Initialize []Command `json:"initialize"`
	PostCreate []Command `json:"postCreate"`
	PreRemove  []Command `json:"preRemove"`
}

// Command is a line for the host's shell. Workdir is always set, and a zero
// Timeout is no limit.
type Command struct {
	Command string        `json:"command"`
	Name    string        `json:"name"`
	Workdir string        `json:"workdir"`
	Timeout time.Duration `json:"timeout"`
}

// MemoryStore is a store of notes. Mode is ro, review, rw or write-only.
type MemoryStore struct{ Name, Mode string }

// String gives NAME:MODE.
func (s MemoryStore) String() string { return s.Name + ":" + s.Mode }
