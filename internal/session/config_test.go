package session

import (
	"fmt"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	for _, test := range []struct {
		config      Config
		codex, text string
	}{
		{Config{}, "<nil>", "<nil>"},
		{Config{Builtin: map[string]Policy{"bash": Ask}}, "approval for bash", "approval for bash"},
		{Config{Builtin: map[string]Policy{"bash": Allow}}, "switching off edit", "switching off edit"},
		{Config{Custom: []CustomTool{{}}}, "custom tools", "custom tools"},
		{Config{System: strings.Repeat("x", maxArgumentBytes)}, "120 KiB", "120 KiB"},
		{Config{Servers: []Server{{Default: Allow}}}, "<nil>", "MCP servers"},
		{Config{Servers: []Server{{Default: Allow, Tools: map[string]Policy{"a": Ask}}}}, "approval", "MCP servers"},
	} {
		for adapter, want := range map[Adapter]string{Claude: "<nil>", Codex: test.codex, Text: test.text} {
			if got := fmt.Sprint(test.config.Check(adapter)); !strings.Contains(got, want) {
				t.Errorf("%s: %q lacks %q", adapter, got, want)
			}
		}
	}
}

func TestCommands(t *testing.T) {
	config := Config{Model: "m", System: "a\"\x7f", Builtin: map[string]Policy{"bash": Ask, "read": Allow}}
	for program, wanted := range map[string][]string{
		"/bin/claude --dangerously-skip-permissions": {"/bin/claude --print ", " --tools=Bash,Read ", `"allow":["Read"],"ask":["Bash"]`, " --model=m --resume=c "},
		"codex":    {`codex exec --json --skip-git-repo-check -c model="m" -c developer_instructions="a\"\u007f" -c mcp_servers={mcp-gateway={enabled=false,`, ` resume c -`},
		"other -x": {"other -x SBX_MODEL=m SBX_SYSTEM_PROMPT=a"},
	} {
		setup := Setup{Command: strings.Fields(program), Config: config}
		command, env := AdapterFor(setup.Command).speaker().command(setup, "c")
		for _, want := range wanted {
			if got := strings.Join(append(command, env...), " "); !strings.Contains(got, want) {
				t.Errorf("%s lacks %s", got, want)
			}
		}
	}
}

func TestStrictestOfLikeNamesStands(t *testing.T) {
	config := Config{Servers: []Server{{Name: "s", Default: Allow, Tools: map[string]Policy{"a b": Allow, "a.b": Ask, "a_b": Allow}}}}
	if got := config.claudeTool("mcp__s__a_b", nil); got.policy != Ask {
		t.Errorf("%+v", got)
	}
}
