package trust

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/internal/org"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/kit"
)

func TestSourcesMatchOnWholeSegments(t *testing.T) {
	for _, c := range []struct {
		prefix, reference string
		allowed           bool
	}{
		{"docker.io/", "team/kit:1", true},
		{"docker.io/team", "oci://docker.io/team/kit:1", true},
		{"docker.io/team", "team-evil/kit:1", false},
		{"docker.io/team/kit", "team/kit:1", true},
		{"docker.io/team/kit", "team/kit2:1", false},
		{"docker.io", "docker.io.example.test/team/kit:1", false},
		{"docker.io/", "example.test/docker.io/kit:1", false},
		{"example.test", "example.test:5000/kit:1", false},
		{"Example.Test:5000/", "example.test:5000/kit:1", true},
		{"example.test/team/", "git+https://EXAMPLE.test:443/team/kits.git#dir=a", true},
		{"example.test/team/", "git+ssh://git@example.test/team/kits.git", true},
		{"example.test/team/", "git+https://example.test/Team/kits.git", false},
		{"git+ssh://git@example.test/team/kits.git", "git+https://example.test/team/kits", true},
		{"example.test/", "git+https://example.test@other.test/kits.git", false},
		{"example.test/", "git+https://other.test/kits.git#dir=example.test/", false},
		{"*", "git+https://other.test/kits.git", true},
	} {
		origin := kit.OriginOf(c.reference)
		if origin.Location == "" {
			t.Fatalf("%s is no reference", c.reference)
		}
		if err := policyWith(t, settings.KitAllowedSources, asJSON([]string{c.prefix})).Admit(origin); (err == nil) != c.allowed {
			t.Errorf("%s under %s: %v", c.reference, c.prefix, err)
		}
	}
	for _, location := range []string{"docker.io/../x", "docker.io/a/..", "docker.io/%2e%2e/x"} {
		refused(t, policyWith(t).Admit(kit.Origin{Kind: kit.OriginOCI, Location: location}))
	}
}

func TestLocalKitsAreAllThatComeFromThisMachine(t *testing.T) {
	folder, repository := writeKit(t, mixinSpec("tools")), kittest.NewRepository(t)
	repository.Commit(map[string]string{"spec.yaml": mixinSpec("tools")})
	closed := policyWith(t, settings.KitAllowLocalKits, "false", settings.KitAllowedSources, `["*"]`)
	open := policyWith(t, settings.KitAllowedSources, "[]")
	for _, reference := range []string{folder, "file://" + folder, pack(t, folder), "git+file://" + repository.Dir} {
		_, err := kit.Load(t.Context(), reference, kit.LoadOptions{Admit: closed.Admit})
		refused(t, err, "sbx settings set kit.allowLocalKits true")
		refused(t, closed.Check(t.Context(), load(t, reference)), "is a local kit")
		check(t, open.Check(t.Context(), load(t, reference)))
	}
	unlabelled := load(t, folder)
	unlabelled.Origin = kit.Origin{Kind: kit.OriginOCI}
	refused(t, closed.Check(t.Context(), unlabelled), "is a local kit")
}

func pack(t *testing.T, folder string) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "kit.zip"))
	check(t, err)
	check(t, kit.Pack(load(t, folder), file))
	check(t, file.Close())
	return file.Name()
}

func TestEmbeddedKitComesFromWhereItsCarrierDoes(t *testing.T) {
	host, folder := kittest.Referrers(t).Host, writeKit(t, agentSpec("agent", "shell", "./tools"))
	kittest.WriteFiles(t, folder, map[string]string{"tools/spec.yaml": mixinSpec("tools")})
	policy := policyWith(t, settings.KitAllowLocalKits, "false", settings.KitAllowedSources, asJSON([]string{host + "/team"}))
	source, err := kit.Load(t.Context(), push(t, folder, host+"/team/agent:1"), kit.LoadOptions{Admit: policy.Admit})
	if err != nil || len(source.Mixins) != 1 {
		t.Fatalf("%d mixins, %v", len(source.Mixins), err)
	}
	check(t, policy.Check(t.Context(), source))
}

func TestOnlyTheBytesOfABuiltinAreAlwaysTrusted(t *testing.T) {
	policy := policyWith(t, settings.KitAllowLocalKits, "false", settings.KitAllowedSources, "[]",
		settings.KitRequireSignature, "true", settings.KitTrustedSigners, "[]")
	for _, name := range kit.Builtins() {
		check(t, policy.Check(t.Context(), load(t, name)))
	}
	edited := load(t, "shell")
	edited.Spec = []byte(string(edited.Spec) + "# edited\n")
	refused(t, policy.Check(t.Context(), edited))
}

func TestRefusalSaysHowToChangeTheSettingWhereItIsDecided(t *testing.T) {
	origin := kit.OriginOf("example.test/team/kit:1")
	refused(t, policyWith(t).Admit(origin), `sbx settings set kit.allowedSources '["docker.io/","example.test/team/kit"]'`)

	byVariable := policyUnder(t, t.TempDir(), map[string]string{"DOCKER_SANDBOXES_KIT_ALLOWED_SOURCES": `["a.test"]`})
	advice := refused(t, byVariable.Admit(origin), `export DOCKER_SANDBOXES_KIT_ALLOWED_SOURCES='["a.test","example.test/team/kit"]'`)

	folder, name := t.TempDir(), filepath.Base(org.Path())
	kittest.WriteFiles(t, folder, map[string]string{name: "version: 1\nsettings:\n  kit.allowedSources: [a.test]\n"})
	advice += refused(t, policyUnder(t, folder, nil).Admit(origin), "kit.allowedSources is fixed by your organisation", filepath.Join(folder, name))
	if strings.Contains(advice, "settings set") {
		t.Errorf("advises a command that would change nothing:\n%s", advice)
	}
}
