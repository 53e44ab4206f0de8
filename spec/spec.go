// Package spec is the grammar of a kit's spec.yaml. It does no I/O.
//
// Start with [Parse]. The types mirror schema version 2 key for key, and hold
// what the file says: package kit fills in defaults when it composes a plan.
// A version 1 file folds into the same types, and [Migrate] rewrites it.
package spec

// The kinds of kit.
const (
	// KindSandbox is a whole agent. A sandbox has exactly one.
	KindSandbox = "sandbox"
	// KindMixin adds to an agent.
	KindMixin = "mixin"
)

// Spec is one spec.yaml. The JSON names are the YAML keys.
type Spec struct {
	SchemaVersion     string            `json:"schemaVersion"`
	Kind              string            `json:"kind"`
	Name              string            `json:"name"`
	Version           string            `json:"version,omitzero"`
	DisplayName       string            `json:"displayName,omitzero"`
	Description       string            `json:"description,omitzero"`
	SourceURL         string            `json:"sourceURL,omitzero"`
	Licenses          []string          `json:"licenses,omitzero"`
	Locked            []string          `json:"locked,omitzero"`
	Args              map[string]Arg    `json:"args,omitzero"`
	Extends           string            `json:"extends,omitzero"`
	Mixins            []string          `json:"mixins,omitzero"`
	Requires          Requires          `json:"requires,omitzero"`
	Security          Security          `json:"security,omitzero"`
	Sandbox           *Sandbox          `json:"sandbox,omitzero"`
	AgentInstructions AgentInstructions `json:"agentInstructions,omitzero"`
	Credentials       []Credential      `json:"credentials,omitzero"`
	Permissions       Permissions       `json:"permissions,omitzero"`
	Ports             []Port            `json:"ports,omitzero"`
	Environment       Environment       `json:"environment,omitzero"`
	Volumes           []Volume          `json:"volumes,omitzero"`
	Setup             Setup             `json:"setup,omitzero"`

	// ArgValues holds the value, given or default, of each of Args. The other
	// fields have them filled in already; [Substitute] does that for files.
	ArgValues map[string]string `json:"-"`

	v1     bool
	file   string
	places map[string]place
}

// FromV1 reports whether the file is written in schema version 1. The files of
// such a kit have no placeholders, and its mixin may have Extends, which means
// the same as Requires.Agent.
func (s *Spec) FromV1() bool { return s.v1 }

// Arg declares a value that the kit's user supplies.
type Arg struct {
	Default     *string  `json:"default,omitzero"`
	Required    bool     `json:"required,omitzero"`
	Description string   `json:"description,omitzero"`
	Enum        []string `json:"enum,omitzero"`
	Pattern     string   `json:"pattern,omitzero"`
}

// Requires ties a mixin to one agent.
type Requires struct {
	Agent string `json:"agent,omitzero"`
}

// Security holds what weakens the sandbox.
type Security struct {
	Privileged bool `json:"privileged,omitzero"`
}

// Sandbox is the image and command of an agent.
type Sandbox struct {
	Image      string    `json:"image,omitzero"`
	Build      *Build    `json:"build,omitzero"`
	Entrypoint []string  `json:"entrypoint,omitzero"`
	Command    Command   `json:"command,omitzero"`
	Resources  Resources `json:"resources,omitzero"`
}

// Build describes an image made from a Dockerfile in the kit.
type Build struct {
	Context    string            `json:"context,omitzero"`
	Dockerfile string            `json:"dockerfile,omitzero"`
	Args       map[string]string `json:"args,omitzero"`
	Target     string            `json:"target,omitzero"`
	Platforms  []string          `json:"platforms,omitzero"`
}

// Command holds the arguments that follow the entrypoint. A plain list in the
// file means Default.
type Command struct {
	Default []string `json:"default,omitzero"`
	// Interactive is used with a terminal. Nil means the same as Default; an
	// empty list means no arguments.
	Interactive []string `json:"interactive,omitzero"`
}

// Resources limits a sandbox. Zero values set no limit.
type Resources struct {
	CPU    float64 `json:"cpu,omitzero"`
	Memory Size    `json:"memory,omitzero"`
	GPU    string  `json:"gpu,omitzero"`
}

// AgentInstructions is Markdown for the agent to read.
type AgentInstructions struct {
	Filename string `json:"filename,omitzero"`
	Content  string `json:"content,omitzero"`
}

// Permissions holds what a kit may reach.
type Permissions struct {
	Network Network `json:"network,omitzero"`
}

// Network holds host patterns. Deny wins over Allow.
type Network struct {
	Allow []string `json:"allow,omitzero"`
	Deny  []string `json:"deny,omitzero"`
}

// Port is a sandbox port to publish on the host's loopback.
type Port struct {
	Container int    `json:"container"`
	Protocol  string `json:"protocol,omitzero"`
	Name      string `json:"name,omitzero"`
}

// Environment holds the sandbox's variables.
type Environment struct {
	Variables map[string]string `json:"variables,omitzero"`
}

// Volume is storage mounted in the sandbox.
type Volume struct {
	Path string `json:"path"`
	// Type is "tmpfs", or empty for storage that lasts.
	Type string `json:"type,omitzero"`
	Size Size   `json:"size,omitzero"`
	Mode Mode   `json:"mode,omitzero"`
}

// Setup holds what prepares a sandbox.
type Setup struct {
	Install []InstallStep `json:"install,omitzero"`
	Startup []StartupStep `json:"startup,omitzero"`
	Files   []SetupFile   `json:"files,omitzero"`
}

// InstallStep is a shell command that runs when the sandbox is created.
type InstallStep struct {
	Command     string `json:"command"`
	User        string `json:"user,omitzero"`
	Description string `json:"description,omitzero"`
}

// StartupStep is a program that runs at every start, with no shell.
type StartupStep struct {
	Command     []string `json:"command"`
	User        string   `json:"user,omitzero"`
	Background  bool     `json:"background,omitzero"`
	Description string   `json:"description,omitzero"`
}

// SetupFile is a file that is written at every start.
type SetupFile struct {
	Path          string `json:"path"`
	Content       string `json:"content,omitzero"`
	Mode          Mode   `json:"mode,omitzero"`
	OnlyIfMissing bool   `json:"onlyIfMissing,omitzero"`
	Description   string `json:"description,omitzero"`
}
