package planview

import (
	"crypto/sha256"
	"fmt"

	"github.com/sbx/sbx/kit"
)

// Flags is what the command line adds to a plan. It has no place for the value
// of a variable, which may be a secret.
type Flags struct {
	Companions
	Workspaces  []string `json:"workspaces,omitempty"`
	Hidden      []string `json:"hidden,omitempty"`
	Private     []string `json:"private,omitempty"`
	Template    string   `json:"template,omitempty"`
	Runtime     string   `json:"runtime,omitempty"`
	CPUs        float64  `json:"cpus,omitempty"`
	MemoryBytes int64    `json:"memory_bytes,omitempty"`
	GPU         bool     `json:"gpu,omitempty"`
	DenyNetwork []string `json:"deny_network,omitempty"`
	Publish     []string `json:"publish,omitempty"`
	EnvNames    []string `json:"env_names,omitempty"`
	AgentArgs   []string `json:"agent_args,omitempty"`
}

// File describes a static file without its content.
type File struct {
	Path   string `json:"path"`
	Mode   uint32 `json:"mode"`
	Size   int    `json:"size"`
	Digest string `json:"digest"`
	Kit    string `json:"kit,omitempty"`
}

// Files describes files, with a prefix before each path. It never returns nil.
func Files(prefix string, files []kit.File) []File {
	described := make([]File, len(files))
	for i, file := range files {
		described[i] = File{prefix + file.Path, file.Mode, len(file.Content), fmt.Sprintf("sha256:%x", sha256.Sum256(file.Content)), file.Kit}
	}
	return described
}

func (f File) String() string { return fmt.Sprintf("%s, mode %04o, %d bytes", f.Path, f.Mode, f.Size) }

// Structured returns a plan for encoding as JSON, with sizes and digests in
// place of its static files' content.
func Structured(plan *kit.Plan, flags Flags, signed func(kit.Info) string) any {
	// Each outer field hides the embedded one of the same name.
	type build struct {
		*kit.Build
		Files []File `json:"files"`
	}
	view := struct {
		Digest string `json:"digest"`
		*kit.Plan
		Build          *build            `json:"build,omitempty"`
		HomeFiles      []File            `json:"home_files"`
		WorkspaceFiles []File            `json:"workspace_files"`
		Flags          Flags             `json:"flags"`
		Signed         map[string]string `json:"signed"`
	}{Digest: plan.Digest(), Plan: plan, HomeFiles: Files("", plan.HomeFiles), WorkspaceFiles: Files("", plan.WorkspaceFiles), Flags: flags, Signed: map[string]string{}}
	for _, info := range plan.Kits {
		if verdict := signed(info); verdict != "" {
			view.Signed[info.Name] = verdict
		}
	}
	if plan.Build != nil {
		view.Build = &build{plan.Build, Files("", plan.Build.Files)}
	}
	return view
}
