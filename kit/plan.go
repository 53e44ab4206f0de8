package kit

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Plan is everything that a set of kits asks of a sandbox, with defaults
// filled in. Each item names the kit that it came from. Its text is the kit
// authors' own: escape it before showing it in a terminal.
type Plan struct {
	// Agent is the name of the sandbox kit. It is empty in a mixin's [Preview].
	Agent string `json:"agent"`
	// Kits are in the order in which they apply: the agent's parents from the
	// root, the agent, the mixins that those name, and the mixins given.
	Kits     []Info    `json:"kits"`
	Licenses []License `json:"licenses"`

	// Build, when set, makes the sandbox's image. Image may then be empty.
	Build           *Build    `json:"build,omitempty"`
	Image           string    `json:"image"`
	Entrypoint      []string  `json:"entrypoint"`
	DefaultArgs     []string  `json:"default_args"`
	InteractiveArgs []string  `json:"interactive_args"`
	Privileged      bool      `json:"privileged"`
	Resources       Resources `json:"resources"`
	Origins         Origins   `json:"origins"`

	// Variables are sorted by name.
	Variables   []Variable    `json:"variables"`
	Allow       []NetworkRule `json:"allow"`
	Deny        []NetworkRule `json:"deny"`
	Credentials []Credential  `json:"credentials"`
	Ports       []Port        `json:"ports"`
	// Volumes are sorted by path, so a parent precedes what is inside it.
	Volumes []Volume `json:"volumes"`

	// HomeFiles have paths relative to the agent's home, and are sorted.
	HomeFiles []File `json:"home_files"`
	// WorkspaceFiles have paths relative to the workspace, and are sorted.
	WorkspaceFiles []File `json:"workspace_files"`

	Install      []InstallStep `json:"install"`
	SetupFiles   []SetupFile   `json:"setup_files"`
	Startup      []StartupStep `json:"startup"`
	Instructions Instructions  `json:"instructions"`

	// Warnings are single lines that are safe to print.
	Warnings []string `json:"warnings"`
}

// The parts that a kit can play in a plan. The sources given to [Compose] are
// those with RoleAgent and RoleMixin, in the same order.
const (
	// RoleAgent is the sandbox kit that the caller gave.
	RoleAgent = "agent"
	// RoleMixin is a mixin that the caller gave.
	RoleMixin = "mixin"
	// RoleParent is a kit that the agent extends, directly or not.
	RoleParent = "parent"
	// RoleIncluded is a mixin that the agent or one of its parents names.
	RoleIncluded = "included"
)

// Info identifies one kit of a plan.
type Info struct {
	// Name is unique in a plan, and is what its items call the kit. A parent
	// that shares a descendant's name is called "NAME (parent)".
	Name      string `json:"name"`
	Role      string `json:"role"`
	Kind      string `json:"kind"`
	Version   string `json:"version"`
	Reference string `json:"reference"`
	Digest    string `json:"digest"`
	// Pinned is [Origin.Pinned]: the commit or manifest that a fetched kit came from.
	Pinned string `json:"pinned,omitempty"`
	// Builtin is true when the kit's bytes are those of an embedded kit.
	Builtin bool `json:"builtin"`
	// Privileged is true when this kit asks for privileged mode.
	Privileged bool `json:"privileged"`
	// Args holds the value in effect of each argument that the kit declares.
	Args map[string]string `json:"args,omitempty"`
	// Given names, in sorted order, the Args that are not left to their default.
	Given []string `json:"given,omitempty"`
}

// License is an SPDX identifier, with the first kit that lists it.
type License struct {
	ID  string `json:"id"`
	Kit string `json:"kit"`
}

// Origins names the kit that decided each of a plan's single values. A name is
// empty where no kit sets the value.
type Origins struct {
	Image   string `json:"image"`
	Command string `json:"command"`
	CPU     string `json:"cpu"`
	Memory  string `json:"memory"`
	GPU     string `json:"gpu"`
	// Privileged is the first kit that asks; [Info] marks every one.
	Privileged string `json:"privileged"`
}

// Resources limits a sandbox. Zero values set no limit.
type Resources struct {
	CPU         float64 `json:"cpu"`
	MemoryBytes int64   `json:"memory_bytes"`
	GPU         string  `json:"gpu"`
}

// Variable is an environment variable.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Kit   string `json:"kit"`
}

// NetworkRule holds a host pattern that package policy accepts.
type NetworkRule struct {
	Pattern string `json:"pattern"`
	Kit     string `json:"kit"`
}

// Credential is one service's secret, merged over every kit that declares it.
type Credential struct {
	Service     string `json:"service"`
	Description string `json:"description"`
	// Variable is where programs look for the key. It may be empty.
	Variable string `json:"variable"`
	// Kit is the first kit that declares the service.
	Kit      string `json:"kit"`
	Required bool   `json:"required"`
	// ProxyManaged asks for Variable to be set to a placeholder.
	ProxyManaged bool    `json:"proxy_managed"`
	Routes       []Route `json:"routes"`
	// OAuth is nil for a service that has no sign-in.
	OAuth *OAuth `json:"oauth,omitempty"`
}

// Route says how a secret is sent to the hosts that match Domain.
type Route struct {
	// Domain is a host pattern in its canonical form.
	Domain string `json:"domain"`
	// Header is never empty.
	Header string `json:"header"`
	// Format holds one "%s" for the secret; any other "%" is plain text. It is
	// empty when Username is set.
	Format string `json:"format"`
	// Username selects HTTP Basic, with the secret as the password.
	Username string `json:"username"`
	Kit      string `json:"kit"`
	// Builtin is true when a built-in kit itself declares the route, so that it
	// needs no binding.
	Builtin bool `json:"builtin"`
}

// Port is a sandbox port to publish.
type Port struct {
	Container int `json:"container"`
	// Protocol is "tcp", "udp", or empty for TCP over IPv4 alone.
	Protocol string `json:"protocol"`
	Name     string `json:"name"`
	Kit      string `json:"kit"`
}

// Volume is storage mounted in the sandbox. A zero size or mode is unset.
type Volume struct {
	Path      string `json:"path"`
	Tmpfs     bool   `json:"tmpfs"`
	SizeBytes int64  `json:"size_bytes"`
	// Mode holds Unix bits, such as 0o1777, and is no fs.FileMode.
	Mode uint32 `json:"mode"`
	Kit  string `json:"kit"`
}

// InstallStep is a command for "sh -c" that runs at creation.
type InstallStep struct {
	Command     string `json:"command"`
	User        string `json:"user"`
	Description string `json:"description"`
	Kit         string `json:"kit"`
}

// SetupFile is a file written at every start. Its Content still holds any
// ${WORKDIR}.
type SetupFile struct {
	Path    string `json:"path"`
	Content string `json:"content"`
	// Mode holds Unix bits, and is no fs.FileMode.
	Mode          uint32 `json:"mode"`
	OnlyIfMissing bool   `json:"only_if_missing"`
	Description   string `json:"description"`
	Kit           string `json:"kit"`
}

// StartupStep is a program that runs at every start.
type StartupStep struct {
	Command     []string `json:"command"`
	User        string   `json:"user"`
	Background  bool     `json:"background"`
	Description string   `json:"description"`
	Kit         string   `json:"kit"`
}

// Instructions is Markdown for the agent. Without a Filename, Content is empty.
type Instructions struct {
	Filename string `json:"filename"`
	Content  string `json:"content"`
	// Kit gave the Content, or the Filename when there is no Content.
	Kit    string              `json:"kit"`
	Mixins []MixinInstructions `json:"mixins"`
}

// MixinInstructions is one mixin's part of the [Instructions].
type MixinInstructions struct {
	Kit     string `json:"kit"`
	Content string `json:"content"`
}

// Digest identifies the kits' bytes, their arguments' values and everything
// that takes effect, but not where the kits came from. It survives a trip
// through JSON.
func (p *Plan) Digest() string {
	portable := *p
	portable.Warnings = nil
	portable.Kits = slices.Clone(p.Kits)
	for i := range portable.Kits {
		portable.Kits[i].Reference, portable.Kits[i].Pinned, portable.Kits[i].Given = "", "", nil
	}
	hash := sha256.New()
	hash.Write([]byte("sbx-plan-v1\n"))
	if err := json.NewEncoder(hash).Encode(portable); err != nil {
		// Only a CPU count that is not finite fails, and neither a spec nor
		// JSON can give one.
		panic(fmt.Sprintf("kit: encode plan: %v", err))
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

// GivenArgs returns the arguments that were given or remembered, with keys of
// the form KIT.name, as [ComposeOptions.Remembered] takes them.
func (p *Plan) GivenArgs() map[string]string {
	given := map[string]string{}
	for _, kit := range p.Kits {
		for _, name := range kit.Given {
			given[kit.specName()+"."+name] = kit.Args[name]
		}
	}
	return given
}

// specName is the name in the kit's spec, without the mark of a parent.
func (i Info) specName() string {
	name, _, _ := strings.Cut(i.Name, " ")
	return name
}

// Command returns the agent's command line, with userArgs at its end. It is
// empty when the kit names no program and there are no userArgs.
func (p *Plan) Command(terminal bool, userArgs []string) []string {
	if terminal {
		return slices.Concat(p.Entrypoint, p.InteractiveArgs, userArgs)
	}
	return slices.Concat(p.Entrypoint, p.DefaultArgs, userArgs)
}
