package kit_test

import (
	"encoding/json"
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

func TestBuiltinsAreOrdinaryKits(t *testing.T) {
	if names := kit.Builtins(); !slices.Contains(names, "claude") || !slices.Contains(names, "shell") {
		t.Fatalf("built-in kits: %v", names)
	}
	for _, name := range kit.Builtins() {
		source := load(t, name)
		_, problems := spec.Parse(source.Spec, spec.ParseOptions{File: name})
		for _, problem := range problems {
			if name != "shell" || !strings.Contains(problem.Message, "does not allow") {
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
	copied, edited, extended := load(t, "./builtin/claude"), load(t, "claude"), load(t, "claude")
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
			for _, name := range []string{interpreter, "mkdir"} {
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
				"projects": {"/old": {}, "/my \"café\"": {"hasTrustDialogAccepted": true}},
				"customApiKeyResponses": {"approved": ["mine", "proxy-managed"]}}`)
			if kept, _ := os.ReadFile(home + "/.claude/settings.json"); string(kept) != "{broken" {
				t.Errorf("an unreadable file became %q", kept)
			}
		})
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
