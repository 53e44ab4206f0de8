// Package skills keeps the agent skills that sandboxes share. A skill is a
// folder with a SKILL.md.
package skills

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/textfile"
	"github.com/sbx/sbx/kit"
)

// The ways in which a sandbox can have the store.
const (
	Off       = "off"
	ReadOnly  = "readonly"
	ReadWrite = "readwrite"
)

const (
	manifest = "SKILL.md"
	// commonFolder is where agents look that have no folder of their own here.
	commonFolder = ".agents/skills"
	maxName      = 64
)

// Skill is a skill with its files, on its way into the store.
type Skill struct {
	Name  string
	Files []kit.File
	Origin
}

// Origin is where a skill came from.
type Origin struct {
	// Source is a git reference without credentials, or a folder on the host.
	Source string `json:"source"`
	// Commit is empty for a folder.
	Commit string `json:"commit,omitempty"`
}

// HostFolders lists where agents keep skills, below a home directory.
func HostFolders() []string {
	return []string{".claude/skills", commonFolder, ".copilot/skills", ".cursor/skills", ".factory/skills"}
}

// AgentFolder returns where, below its home directory, a plan's agent looks for skills.
func AgentFolder(plan *kit.Plan) string {
	own := map[string]string{"claude": ".claude/skills", "copilot": ".copilot/skills", "cursor": ".cursor/skills", "droid": ".factory/skills"}
	for _, info := range plan.Kits {
		if name, _, _ := strings.Cut(info.Name, " "); own[name] != "" && (info.Role == kit.RoleAgent || info.Role == kit.RoleParent) {
			return own[name]
		}
	}
	return commonFolder
}

func checkName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	if name == "" || len(name) > maxName || name[0] == '.' || name[0] == '-' || strings.Trim(name, allowed) != "" {
		return hint.With(fmt.Errorf("%.80q cannot be a skill's name", name), "use up to %d letters, digits, hyphens, dots and underscores", maxName)
	}
	return nil
}

// heading is the front matter of a SKILL.md. What cannot be read stays empty.
type heading struct{ Name, Description string }

func readHeading(content []byte) (h heading) {
	text, _ := textfile.Decode(content)
	if rest, found := strings.CutPrefix(strings.ReplaceAll(string(text), "\r\n", "\n"), "---\n"); found {
		matter, _, _ := strings.Cut(rest, "\n---")
		_ = yaml.Unmarshal([]byte(matter), &h)
	}
	return h
}

// folderOf returns the outermost of the folders that holds the file.
func folderOf(file string, folders map[string]bool) (outermost string) {
	for file != "." {
		if file = path.Dir(file); folders[file] {
			outermost = file
		}
	}
	return outermost
}

func skillFolders(paths []string) map[string]bool {
	folders := map[string]bool{}
	for _, name := range paths {
		if path.Base(name) == manifest {
			folders[path.Dir(name)] = true
		}
	}
	return folders
}

// SameFiles reports whether two skills have the same files.
func SameFiles(a, b []kit.File) bool {
	byPath := func(files []kit.File) []kit.File {
		return slices.SortedFunc(slices.Values(files), func(a, b kit.File) int { return strings.Compare(a.Path, b.Path) })
	}
	return slices.EqualFunc(byPath(a), byPath(b), func(a, b kit.File) bool {
		return a.Path == b.Path && a.Mode == b.Mode && slices.Equal(a.Content, b.Content)
	})
}
