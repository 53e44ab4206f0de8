package cli

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
)

func TestSlipsInAServicesName(t *testing.T) {
	for name, want := range map[string]string{
		"ANTHROPIC_API_KEY": "anthropic", "claude": "anthropic", "CLAUDE_CODE_OAUTH_TOKEN": "anthropic", "antropic": "anthropic",
		"OpenAI": "openai", "open-ai": "openai", "GH_TOKEN": "github", "grok": "xai", "XAI_API_KEY": "xai",
		"anthropic": "", "groq": "", "gitlab": "", "git": "", "acme": "", "ACME_KEY": "", "zai": "", "go": "",
	} {
		if got := meantService(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestRefreshIsShownAsItIsTyped(t *testing.T) {
	for refresh, want := range map[time.Duration]string{
		0: "on-demand", 30 * time.Second: "30s", 50 * time.Minute: "50m", 10 * time.Hour: "10h", 90 * time.Minute: "1h30m",
	} {
		if got := masked(api.Secret{Source: "ref", Refresh: refresh}); got != "(ref, "+want+")" {
			t.Errorf("%s: %s", refresh, got)
		}
	}
}

func TestSecretMistakesAreRefusedBeforeTheDaemonIsAsked(t *testing.T) {
	t.Setenv("SBX_HOME", "/dev/null/no home")
	for line, want := range map[string]string{
		"set":                                    "anthropic, copilot",
		"set openai --oauth":                     "sbx run codex",
		"set anthropic hunter2":                  "cannot be an argument",
		"set acme -t hunter2 --command x":        "exclude each other",
		"set acme --refresh 5m":                  "needs --command or --ref",
		"set acme --command x --refresh hunter2": "like 55m",
		"set acme --command x --refresh -1s":     "negative",
		"set acme --ref hunter2":                 "op://",
		"set acme --command=":                    "some text",
		"set acme --all-sandboxes":               "needs --registry",
		"set --registry= --password-stdin":       "is empty",
		"set --registry a:hunter2@r.test":        "HOST:PORT",
		"set --registry r.test --command x":      "exclude each other",
		"set --proxy http://a:hunter2@p.test:1":  "no password",
		"set-custom --value hunter2":             "--host",
		"set-custom --host a.test --env=":        "is empty",
		"rm":                                     "name a service",
		"rm acme --all":                          "too many arguments",
		"rm --all --host a.test":                 "exclude each other",
		"ls --service=":                          "is empty",
	} {
		cmd := newSecretCommand(&app{stdin: strings.NewReader(""), stdout: io.Discard, stderr: io.Discard})
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetArgs(strings.Fields(line))
		err := cmd.Execute()
		if err == nil {
			t.Fatalf("%s passed", line)
		}
		if text := err.Error() + hint.Of(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%s: %s", line, text)
		}
	}
}
