package kit_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/spec"
)

type builtinAgent struct {
	variant, command, profile string
	// services may give a variable, as in google=GOOGLE_API_KEY.
	services string
}

func builtinAgents() map[string]builtinAgent {
	return map[string]builtinAgent{
		"claude":  {"claude-code", "claude --dangerously-skip-permissions", "CLAUDE.md", "anthropic"},
		"codex":   {"codex", "codex --dangerously-bypass-approvals-and-sandbox", "AGENTS.md", "openai"},
		"copilot": {"copilot", "copilot --yolo", "AGENTS.md", "github copilot"},
		"cursor":  {"cursor-agent", "/home/agent/.local/bin/cursor-agent --yolo", "AGENTS.md", "cursor"},
		"devin":   {"devin", "devin --permission-mode dangerous --respect-workspace-trust=false", "AGENTS.md", "devin"},
		"docker-agent": {
			"docker-agent", "docker-agent run --yolo --agent-picker", "AGENTS.md",
			"anthropic github google=GOOGLE_API_KEY mistral nebius openai openrouter xai",
		},
		"droid":    {"droid", "droid", "AGENTS.md", "droid"},
		"gemini":   {"gemini", "gemini --yolo", "GEMINI.md", "google"},
		"kiro":     {"kiro", "kiro chat --trust-all-tools", "KIRO.md", ""},
		"opencode": {"opencode", "opencode", "AGENTS.md", "anthropic github google=GOOGLE_GENERATIVE_AI_API_KEY groq openai openrouter xai"},
		"shell":    {"shell", "bash -l", "AGENTS.md", "anthropic openai github google groq mistral nebius openrouter xai copilot cursor devin droid"},
	}
}

// serviceRoutes returns one line for each domain that gets a service's key.
func serviceRoutes(entry string) (lines []string) {
	const bearer = "Authorization: Bearer %s"
	name, variable, _ := strings.Cut(entry, "=")
	service := map[string]struct{ variable, header, domains string }{
		"anthropic":  {"ANTHROPIC_API_KEY", "x-api-key: %s", "api.anthropic.com console.anthropic.com mcp-proxy.anthropic.com claude.ai"},
		"copilot":    {"COPILOT_GITHUB_TOKEN", bearer, "api.githubcopilot.com api.business.githubcopilot.com api.enterprise.githubcopilot.com api.individual.githubcopilot.com copilot.github.com"},
		"cursor":     {"CURSOR_API_KEY", bearer, "api2.cursor.sh api3.cursor.sh repo42.cursor.sh cursor.com"},
		"devin":      {"", bearer, "api.devin.ai server.codeium.com"},
		"droid":      {"FACTORY_API_KEY", bearer, "api.factory.ai app.factory.ai relay.factory.ai"},
		"github":     {"GH_TOKEN", bearer, "api.github.com github.com raw.githubusercontent.com"},
		"google":     {"GEMINI_API_KEY", "x-goog-api-key: %s", "generativelanguage.googleapis.com aiplatform.googleapis.com vertexai.googleapis.com oauth2.googleapis.com"},
		"groq":       {"GROQ_API_KEY", bearer, "api.groq.com"},
		"mistral":    {"MISTRAL_API_KEY", bearer, "api.mistral.ai"},
		"nebius":     {"NEBIUS_API_KEY", bearer, "api.studio.nebius.com api.tokenfactory.nebius.com"},
		"openai":     {"OPENAI_API_KEY", bearer, "api.openai.com openai.com"},
		"openrouter": {"OPENROUTER_API_KEY", bearer, "openrouter.ai"},
		"xai":        {"XAI_API_KEY", bearer, "api.x.ai"},
	}[name]
	if variable == "" {
		variable = service.variable
	}
	for domain := range strings.FieldsSeq(service.domains) {
		header := service.header
		if domain == "github.com" {
			header = "Basic x-access-token"
		}
		lines = append(lines, strings.Join([]string{name, variable, domain, header}, " "))
	}
	return lines
}

func TestBuiltinsAreAsDocumented(t *testing.T) {
	if diff := cmp.Diff(slices.Sorted(maps.Keys(builtinAgents())), kit.Builtins()); diff != "" {
		t.Fatal(diff)
	}
	manual, err := os.ReadFile("../docs/agents.md")
	must(t, err)
	for name, want := range builtinAgents() {
		t.Run(name, func(t *testing.T) {
			source := load(t, name)
			parsed, _ := spec.Parse(source.Spec, spec.ParseOptions{File: name})
			plan := compose(t, source)
			got := builtinAgent{
				strings.TrimPrefix(parsed.Sandbox.Image, "docker/sandbox-templates:"), strings.Join(plan.Command(true, nil), " "),
				parsed.AgentInstructions.Filename, want.services,
			}
			if got != want || len(parsed.Volumes) == 0 || !strings.HasPrefix(parsed.AgentInstructions.Content, "# Your sandbox\n") {
				t.Errorf("got %+v, volumes %v, instructions %q", got, parsed.Volumes, parsed.AgentInstructions.Content)
			}
			var gotRoutes, wantRoutes []string
			for service := range strings.FieldsSeq(want.services) {
				wantRoutes = append(wantRoutes, serviceRoutes(service)...)
			}
			for _, credential := range parsed.Credentials {
				for _, inject := range credential.APIKey.Inject {
					inject = inject.Resolved()
					header := inject.Header + ": " + inject.Format
					if inject.Username != "" {
						header = "Basic " + inject.Username
					}
					gotRoutes = append(gotRoutes, strings.Join([]string{credential.Service, credential.APIKey.Name, inject.Domain, header}, " "))
				}
			}
			if diff := cmp.Diff(wantRoutes, gotRoutes); diff != "" {
				t.Errorf("routes (-want +got):\n%s", diff)
			}
			documented := []string{want.command}
			for _, host := range parsed.Permissions.Network.Allow {
				documented = append(documented, strings.TrimSuffix(host, ":443"))
			}
			for _, volume := range parsed.Volumes {
				documented = append(documented, strings.Replace(volume.Path, "/home/agent", "~", 1))
			}
			for _, text := range documented {
				if !strings.Contains(string(manual), "`"+text+"`") {
					t.Errorf("the manual does not mention %s", text)
				}
			}
		})
	}
}

func TestBuiltinsAreOrdinaryKits(t *testing.T) {
	for _, name := range kit.Builtins() {
		source := load(t, name)
		_, problems := spec.Parse(source.Spec, spec.ParseOptions{File: name})
		for _, problem := range problems {
			// An agent needs the first host of each model service. The rest are the user's to open.
			needed := name != "shell" && strings.Contains(fmt.Sprint(problem), "inject[0]") && !strings.Contains(problem.Message, "api.github.com")
			if needed || !problem.Warning || !strings.Contains(problem.Message, "does not allow") {
				t.Error(problem)
			}
		}
		plan := compose(t, source, load(t, "../examples/team-config"))
		if plan.Agent != name || len(plan.Warnings) > 0 {
			t.Errorf("%s: agent %s, warnings %q", name, plan.Agent, plan.Warnings)
		}
	}
	if allow := compose(t, load(t, "shell")).Allow; len(allow) > 0 {
		t.Errorf("shell opens %v", allow)
	}
}

func TestOnlyEmbeddedBytesAreBuiltIn(t *testing.T) {
	copied, edited, extended := load(t, "claude"), load(t, "claude"), load(t, "claude")
	copied.Reference = "/my/copy"
	edited.Spec = append(edited.Spec, "\n# edited\n"...)
	extended.Files = append(extended.Files, kit.File{Path: "files/home/x", Mode: 0o644})
	mixin := kit.Source{Reference: "claude", SpecName: "spec.yaml", Spec: []byte(mixinSpec +
		"credentials: [{service: anthropic, apiKey: {inject: [{domain: example.test, scheme: bearer}]}}]\n")}
	for i, agent := range []kit.Source{copied, edited, extended} {
		plan := compose(t, agent, mixin)
		if plan.Kits[0].Builtin != (i == 0) || plan.Kits[1].Builtin {
			t.Errorf("case %d: %+v", i, plan.Kits)
		}
		for _, route := range plan.Credentials[0].Routes {
			if route.Builtin != (i == 0 && route.Domain != "example.test") {
				t.Errorf("case %d: %+v", i, route)
			}
		}
	}
}

func TestClaudeMergesItsSettings(t *testing.T) {
	script := compose(t, load(t, "claude")).Install[0].Command
	for _, interpreter := range []string{"node", "python3"} {
		t.Run(interpreter, func(t *testing.T) {
			home, bin := t.TempDir(), t.TempDir()
			for _, name := range []string{interpreter, "mkdir", "dirname"} {
				path, err := exec.LookPath(name)
				if err != nil && os.Getenv("CI") != "true" {
					t.Skip(err)
				}
				must(t, err)
				// A version manager's shim needs the host's PATH to find the real program.
				write(t, bin, name, "#!/bin/sh\nPATH=$HOST_PATH exec '"+path+"' \"$@\"\n")
				must(t, os.Chmod(filepath.Join(bin, name), 0o755))
			}
			install := func() {
				command := exec.CommandContext(t.Context(), "sh", "-c", script)
				command.Env = []string{"HOME=" + home, "PATH=" + bin, "HOST_PATH=" + os.Getenv("PATH"), `WORKSPACE_DIR=/my "café"`}
				if output, err := command.CombinedOutput(); err != nil {
					t.Fatalf("%v: %s", err, output)
				}
			}
			write(t, home, ".claude.json", `{"theme": "light", "projects": {"/old": {}}, "customApiKeyResponses": {"approved": ["mine"]}}`)
			install()
			checkJSON(t, home+"/.claude/settings.json", `{"skipDangerousModePermissionPrompt": true}`)

			write(t, home, ".claude/settings.json", "{broken")
			install()
			checkJSON(t, home+"/.claude.json", `{"theme": "light", "hasCompletedOnboarding": true,
				"mcpServers": {"mcp-gateway": {"type": "http", "url": "http://mcp-gateway.docker.internal/mcp"}},
				"projects": {"/old": {}, "/my \"café\"": {"hasTrustDialogAccepted": true}},
				"customApiKeyResponses": {"approved": ["mine", "proxy-managed"]}}`)
			if kept, _ := os.ReadFile(home + "/.claude/settings.json"); string(kept) != "{broken" {
				t.Errorf("an unreadable file became %q", kept)
			}
		})
	}
}

// installAgent runs the first install step of a built-in kit twice, as a
// recreation does, with programs in home/bin.
func installAgent(t *testing.T, name, home string, env ...string) {
	t.Helper()
	for range 2 {
		command := exec.CommandContext(t.Context(), "sh", "-c", compose(t, load(t, name)).Install[0].Command)
		command.Env = append([]string{"HOME=" + home, "PATH=" + home + "/bin:" + os.Getenv("PATH"), `WORKSPACE_DIR=/code/my "café"`}, env...)
		if output, err := command.CombinedOutput(); err != nil || len(output) > 0 {
			t.Fatalf("%s: %v: %s", name, err, output)
		}
	}
}

func TestAgentsKeepTheirUsersSettings(t *testing.T) {
	for _, c := range []struct{ agent, file, before, after string }{
		{"codex", ".codex/config.toml", "model = \"mine\"", "model = \"mine\"\n[projects.\"/code/my \\\"café\\\"\"]\ntrust_level = \"trusted\"\n"},
		{"codex", ".codex/auth.json", `{"tokens": {}}`, `{"tokens": {}}`},
		{"codex", ".codex/AGENTS.md", "mine", "mine"},
		{"copilot", ".copilot/config.json", `{"trustedFolders": ["/old"]}`, `{"trustedFolders": ["/old", "/code/my \"café\""]}`},
		{"cursor", ".cursor/cli-config.json", `{"version": 1}`, `{"version": 1, "network": {"useHttp1ForAgent": true}}`},
		{"devin", ".local/share/devin/credentials.toml", "mine", "mine"},
		{"droid", ".factory/AGENTS.md", "mine", "mine"},
		{"gemini", ".gemini/settings.json", `{"general": 1, "privacy": 2, "security": {"auth": {"selectedType": "mine"}}}`,
			`{"general": 1, "privacy": 2, "security": {"auth": {"selectedType": "mine"}, "folderTrust": {"enabled": false}},
			"mcpServers": {"mcp-gateway": {"httpUrl": "http://mcp-gateway.docker.internal/mcp"}}}`},
		{"kiro", ".kiro/settings/cli.json", `{"app.disableAutoupdates": false}`, `{"app.disableAutoupdates": false, "chat.disableTrustAllConfirmation": true}`},
		{"opencode", ".config/opencode/opencode.json", `{"model": "mine"}`,
			`{"model": "mine", "autoupdate": false, "mcp": {"mcp-gateway": {"type": "remote", "url": "http://mcp-gateway.docker.internal/mcp"}}}`},
	} {
		t.Run(c.file, func(t *testing.T) {
			home := t.TempDir()
			write(t, home, c.file, c.before)
			installAgent(t, c.agent, home, "SBX_CRED_DEVIN_MODE=apikey")
			if path := filepath.Join(home, c.file); strings.HasSuffix(path, ".json") {
				checkJSON(t, path, c.after)
			} else if got, _ := os.ReadFile(path); string(got) != c.after {
				t.Errorf("got %q, want %q", got, c.after)
			}
		})
	}
}

func TestLauncherDropsOnlyPlaceholdersWithoutAKey(t *testing.T) {
	for _, name := range []string{"opencode", "docker-agent"} {
		home := t.TempDir()
		write(t, home, "bin/"+name, "#!/bin/sh\necho \"$1,${ANTHROPIC_API_KEY-unset},${OPENAI_API_KEY-unset},${XAI_API_KEY-unset}\"\n")
		must(t, os.Chmod(filepath.Join(home, "bin", name), 0o755))
		installAgent(t, name, home)
		launch := exec.CommandContext(t.Context(), filepath.Join(home, ".local/bin", name), "two words")
		launch.Env = []string{
			"SBX_CRED_ANTHROPIC_MODE=none", "ANTHROPIC_API_KEY=proxy-managed",
			"SBX_CRED_OPENAI_MODE=apikey", "OPENAI_API_KEY=proxy-managed",
			"SBX_CRED_XAI_MODE=none", "XAI_API_KEY=mine",
		}
		if output, err := launch.CombinedOutput(); string(output) != "two words,unset,proxy-managed,mine\n" {
			t.Errorf("%s: %v: %s", name, err, output)
		}
	}
}

func checkJSON(t *testing.T, path, expected string) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	var got, want any
	must(t, json.Unmarshal(data, &got))
	must(t, json.Unmarshal([]byte(expected), &want))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", path, diff)
	}
}
