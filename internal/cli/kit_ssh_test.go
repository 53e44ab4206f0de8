package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/kittest"
)

func TestKitsOverSSH(t *testing.T) {
	t.Parallel()
	repository, folder := kittest.NewRepository(t), t.TempDir()
	commit := repository.Commit(map[string]string{"tools/spec.yaml": "schemaVersion: \"2\"\nkind: mixin\nname: tools\nenvironment: {variables: {FROM: ssh}}\n"})
	server := repository.ServeSSH()
	at := func(ref string) string { return server.Reference + "#ref=" + ref + "&dir=tools" }
	env := slices.Concat([]string{"PATH=" + os.Getenv("PATH")}, isolated(folder), server.Env)
	expect := func(succeeds bool, want string, args ...string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), "sbx", args...)
		command.Dir, command.Env = folder, env
		if printed, err := command.CombinedOutput(); (err == nil) != succeeds || !strings.Contains(string(printed), want) {
			t.Fatalf("sbx %q: %v, want %q in:\n%s", args, err, want, printed)
		}
	}

	expect(false, "kit.allowedSources", "kit", "inspect", at("main"))
	env = append(env, `DOCKER_SANDBOXES_KIT_ALLOWED_SOURCES=["127.0.0.1:`+server.Port+`"]`)
	expect(true, at(commit), "kit", "pull", at("main"))
	if err := os.Remove(filepath.Join(server.Home, ".ssh/known_hosts")); err != nil {
		t.Fatal(err)
	}
	expect(false, "the host's key is unknown", "kit", "inspect", at("main"))
	expect(true, "FROM: ssh", "kit", "inspect", at(commit), "--offline")
}
