package kit

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/spec"
)

// managerOf names the agent whose own set-up writes a path below the agent's
// home, and says what a kit can do instead.
func managerOf(name string) (agent, instead string) {
	instead = "add your values to it in setup.install"
	switch name {
	case ".claude.json", ".claude/.config.json":
		agent = "claude"
	case ".claude/settings.json":
		agent, instead = "claude", "write another file, and pass it with --settings"
	case ".codex/config.toml":
		agent = "codex"
	case ".copilot/config.json":
		agent = "copilot"
	case ".cursor/cli-config.json":
		agent = "cursor"
	case ".config/devin/config.json", ".config/devin/mcp_config.json":
		agent = "devin"
	case ".gemini/settings.json":
		agent = "gemini"
	case ".kiro/settings/mcp.json":
		agent = "kiro"
	case ".config/opencode/opencode.json":
		agent, instead = "opencode", "write another file, and name it in the variable OPENCODE_CONFIG"
	}
	return agent, instead
}

// checkManagedPaths warns of writes to what one of agents manages. With no
// agents, any agent counts.
func checkManagedPaths(kit *Kit, agents []string) (warnings spec.Problems) {
	if kit.Info.Builtin {
		return nil
	}
	check := func(full, home string) string {
		name, inHome := strings.CutPrefix(full, home)
		agent, instead := managerOf(name)
		if !inHome || agent == "" || (len(agents) > 0 && !slices.Contains(agents, agent)) {
			return ""
		}
		return fmt.Sprintf("the agent %s manages ~/%s, so one may overwrite the other; %s", agent, name, instead)
	}
	for _, file := range kit.Files {
		if message := check(file.Path, homePrefix); message != "" {
			warnings = append(warnings, spec.Problem{File: kit.Source.locate(file.Path), Message: message, Warning: true})
		}
	}
	for i, file := range kit.Spec.Setup.Files {
		if message := check(path.Clean(file.Path), "/home/agent/"); message != "" {
			warnings = append(warnings, asWarning(kit.Spec.ProblemAt(fmt.Sprintf("setup.files[%d].path", i), "%s", message)))
		}
	}
	return warnings
}
