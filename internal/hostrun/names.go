package hostrun

import (
	"path"
	"slices"
	"strings"
)

const ignoreFile = ".sbxignore"

// toolFiles are read by a shell, an editor or an agent that merely opens the
// folder, or by git's hook managers, and can name a command. Names are in
// lower case, since some file systems ignore it.
func toolFiles() []string {
	return []string{
		".envrc", ".mise.toml", "mise.toml", ".mise.local.toml", "mise.local.toml",
		".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml", "lefthook-local.yml", ".gitmodules",
		".nvim.lua", ".nvimrc", ".exrc", ".lvimrc", ".dir-locals.el", ".devcontainer.json",
		".npmrc", ".yarnrc", ".yarnrc.yml", ".pnpmfile.cjs",
		".mcp.json", "opencode.json", ignoreFile,
	}
}

// toolFolders maps a folder's name to patterns for such files in it. A pattern
// that matches a folder takes in all below it.
func toolFolders() map[string][]string {
	return map[string][]string{
		".vscode":       {"tasks.json", "settings.json", "launch.json", "mcp.json"},
		".idea":         {"workspace.xml", "watchertasks.xml", "startuptasks.xml", "runconfigurations", "tools"},
		".run":          {"*.xml"},
		".zed":          {"*.json"},
		".devcontainer": {"*"},
		".husky":        {"*"},
		".githooks":     {"*"},
		".cargo":        {"config", "config.toml"},
		".claude":       {"settings*.json", "hooks"},
		".cursor":       {"mcp.json", "hooks.json"},
		".codex":        {"config.toml", "hooks.json"},
		".gemini":       {"settings.json"},
	}
}

func (s *scanner) isToolFile(name string) bool {
	name = strings.ToLower(name)
	// By the ending, to take in .sbxenv.yaml and layers such as local.sbxenv.yaml.
	return slices.Contains(s.toolFiles, name) || strings.HasSuffix(name, ".code-workspace") ||
		strings.HasSuffix(name, "sbxenv.yaml") || strings.HasSuffix(name, "sbxenv.lock")
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, strings.ToLower(name)) // the patterns are ours
		return matched
	})
}

// holdsPackages names folders that are large, and that nobody opens as a project.
func holdsPackages(name string) bool {
	return name == "node_modules" || name == ".venv" || name == "__pycache__"
}
