package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/secret"
)

func TestInspectShowsEachOptionAndOnlyTheSecretsThatApply(t *testing.T) {
	box := api.SandboxDetail{
		Sandbox: api.Sandbox{Name: "box", Status: "stopped", Clone: true},
		Plan: &kit.Plan{
			Kits:        []kit.Info{{Name: "claude", Role: kit.RoleAgent, Builtin: true}, {Name: "lint", Role: kit.RoleMixin, Reference: "./lint"}},
			Credentials: []kit.Credential{{Service: "anthropic"}, {Service: "github"}},
		},
		Mounts:   []sandbox.Mount{{Source: "/shop", Target: sandbox.CloneSource, CloneAt: "/shop"}, {Source: "/d", Target: "/data", ReadOnly: true}},
		Shield:   sandbox.Shield{Hidden: []string{"/shop/.env"}, Private: []string{"/shop/node_modules"}},
		Services: []api.Service{{Name: "db", Image: "postgres:17"}}, Docker: true, Runtime: "runsc", Published: []string{"8080:80"},
	}
	view := inspect(box)
	view.addSecrets(box, []api.Secret{
		{Service: "anthropic", Kind: secret.KindLogin}, {Service: "github"}, {Service: "openai"},
		{Service: "github", Sandbox: "box"}, {Service: "anthropic", Sandbox: "other"},
	})
	if got, want := fmt.Sprint(view.AuthMode, view.Secrets, view.Kits), "oauth[{github sandbox} {anthropic global}] [./lint]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	shown := fmt.Sprint(view.rows())
	for _, want := range []string{
		"[Workspaces: /shop (a clone; git fetch sandbox-box)] [ /d:/data:ro]", "[Hidden: /shop/.env]", "[Private: /shop/node_modules]",
		"[Services: db (postgres:17)]", "Docker engine inside", "[Runtime: runsc]", "[Ports: 8080:80 (closed now)]",
	} {
		if !strings.Contains(shown, want) {
			t.Errorf("no %q in %s", want, shown)
		}
	}
}
