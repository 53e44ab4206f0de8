package personal

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/kit"
)

// bring returns what a sandbox would get, by way of the written kit.
func bring(t *testing.T, agent string, files map[string]string, environ ...string) (home map[string]string, plan *kit.Plan, leftOut string) {
	t.Helper()
	source, folder := t.TempDir(), filepath.Join(t.TempDir(), "mixin")
	kittest.WriteFiles(t, source, files)
	kittest.WriteFiles(t, folder, map[string]string{"files/home/stale": "from last time"})
	mixin, err := Read(agent, source, environ)
	if err == nil {
		err = mixin.Write(folder)
	}
	kits := make([]kit.Source, 2)
	for i, reference := range []string{agent, folder} {
		if err == nil {
			kits[i], err = kit.Load(t.Context(), reference, kit.LoadOptions{})
		}
	}
	if err == nil {
		plan, err = kit.Compose(kits, kit.ComposeOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}
	home = map[string]string{}
	for _, file := range plan.HomeFiles {
		home[file.Path] = string(file.Content)
	}
	if leftOut = strings.Join(mixin.LeftOut, "\n"); strings.Contains(fmt.Sprint(home, leftOut), "HIDDEN") {
		t.Errorf("a credential got through: %q\n%s", home, leftOut)
	}
	return home, plan, leftOut
}

func TestClaude(t *testing.T) {
	home, _, leftOut := bring(t, "claude", map[string]string{
		".credentials.json": `{"claudeAiOauth": {"accessToken": "HIDDEN-of-no-known-shape"}}`,
		"settings.json": "\ufeff{\r\n" + `"model": "opus", "env": {"MY_TOKEN": "HIDDEN-in-the-settings"}, "apiKeyHelper": "echo HIDDEN",
			"future": "HIDDEN", "outputStyle": "sk-ant-HIDDEN00000000000000000",
			"permissions": {"allow": ["Bash(curl -u HIDDEN)"], "deny": ["Read(.env)"]}}`,
		"CLAUDE.md":            "Write British English. Read the token from $GH_TOKEN; the password: ask me.",
		"commands/git/ship.md": "Ship it.",
		"commands/login.md":    "first\nuse HIDDEN-of-no-known-shape",
		"commands/setting.md":  "HIDDEN-in-the-settings",
		"commands/shell.md":    "HIDDEN-in-the-shell",
		"commands/.env":        "HIDDEN",
		"agents/key.pem":       "HIDDEN",
		"projects/a/log.jsonl": "HIDDEN",
	}, "DEPLOY_KEY=HIDDEN-in-the-shell", "LANGUAGE=British English")
	if got, want := slices.Sorted(maps.Keys(home)), []string{".claude/CLAUDE.md", ".claude/commands/git/ship.md", ".claude/settings.json"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := strings.Join(strings.Fields(home[".claude/settings.json"]), ""); got != `{"model":"opus","permissions":{"deny":["Read(.env)"]}}` {
		t.Errorf("got the settings %s", got)
	}
	for _, want := range []string{"apiKeyHelper, env, future, outputStyle, permissions.allow", "commands/login.md: line 2", "agents/key.pem"} {
		if !strings.Contains(leftOut, want) {
			t.Errorf("no %q in:\n%s", want, leftOut)
		}
	}
}

func TestCodex(t *testing.T) {
	home, plan, _ := bring(t, "codex", map[string]string{
		"auth.json":   `{"OPENAI_API_KEY": "HIDDEN"}`,
		"config.toml": "model = 'o3'\r\n[mcp_servers.a.env]\r\nX = 'HIDDEN'\r\n[model_providers.b]\r\nexperimental_bearer_token = 'HIDDEN'\r\n",
		"AGENTS.md":   "Be brief.",
	})
	if want := map[string]string{".codex/config.toml": "model = 'o3'\n", ".codex/AGENTS.personal.md": "Be brief."}; !maps.Equal(home, want) {
		t.Errorf("got %q", home)
	}
	if !strings.Contains(fmt.Sprint(plan.Instructions.Mixins), "/home/agent/.codex/AGENTS.personal.md") {
		t.Errorf("the agent is not told of the instructions: %v", plan.Instructions.Mixins)
	}
}

func TestShapesOfCredentials(t *testing.T) {
	filler := strings.Repeat("a1", 16)
	for _, text := range []string{
		"ghp_" + filler, "key sk-proj-" + filler, "-----BEGIN OPENSSH PRIVATE KEY-----", "AKIA" + strings.Repeat("A", 16),
		"postgres://me:hunter22@db.example.com", "Authorization: Bearer " + filler, `"api_key": "` + filler + `"`, "eyJ" + filler + "." + filler + ".x",
	} {
		if new(detector).line("\n"+text) != 2 {
			t.Errorf("missed %q", text)
		}
	}
	for _, text := range []string{"a task-oriented-and-very-long-name", "TOKEN=$GITHUB_TOKEN", "https://me:${PASSWORD}@example.com", "Basic internationalisation"} {
		if new(detector).line(text) != 0 {
			t.Errorf("mistook %q", text)
		}
	}
}

func TestBrokenSettingsAreNamed(t *testing.T) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "settings.json"), []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Read("claude", folder, nil); err == nil || !strings.Contains(err.Error(), "settings.json") {
		t.Errorf("got %v", err)
	}
}
