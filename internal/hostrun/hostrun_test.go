package hostrun

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const repository = `
mkdir -p .git/hooks .vscode tools/hooks app
printf '[core]\nhooksPath = tools/hooks\n[include]\npath = ../shared.cfg\npath = config\n' > .git/config
echo one | tee .envrc .sbxignore shared.cfg .vscode/tasks.json tools/hooks/pre-push target >/dev/null
ln -s ../target app/.envrc`

func workspace(t *testing.T) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	shell(t, root, repository)
	return root
}

func shell(t *testing.T, folder, script string) {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = folder
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

func changed(root string, before, now Snapshot) string {
	return strings.ReplaceAll(strings.Join(now.ChangedSince(before), " "), root+"/", "")
}

func TestChangesAreNamed(t *testing.T) {
	for _, c := range []struct{ script, want string }{
		{"echo x > main.go; touch .envrc .vscode/extensions.json .git/index .git/hooks/x.sample; rm .vscode/tasks.json", ""},
		{"mkdir node_modules private; touch node_modules/.envrc private/.envrc", ""},
		{"cp -p .envrc old; echo two > .envrc; touch -r old .envrc", ".envrc"},
		{"echo '# x' >> .git/config; touch .git/hooks/pre-commit", ".git/config .git/hooks/pre-commit"},
		{"chmod +x tools/hooks/pre-push; echo two > shared.cfg", "shared.cfg tools/hooks/pre-push"},
		{"echo two > target", "app/.envrc"},
		{"touch .sbxenv.lock .sbxenv.yaml my.sbxenv.yaml sbxenv.lock sbxenv.yaml yarn.lock", ".sbxenv.lock .sbxenv.yaml my.sbxenv.yaml sbxenv.lock sbxenv.yaml"},
		{"rm .sbxignore", ".sbxignore"},
		{"mkdir -p a/b/.git; touch a/b/.git/config a/.ENVRC a/x.code-workspace", "a/.ENVRC a/b/.git/config a/x.code-workspace"},
		{"mkdir -p bare/objects bare/refs; touch bare/HEAD bare/config", "bare/config"},
		{"mkdir e; touch e/config; echo ../e > .git/commondir", ".git/commondir e/config"},
		{"mkdir -p .git/modules/m; touch .git/modules/m/config; echo 'gitdir: ../.git/modules/m' > app/.git", ".git/modules/m/config app/.git"},
		{"mkdir e; touch e/tasks.json; ln -s ../e app/.vscode", "app/.vscode app/.vscode/tasks.json"},
		{"mkfifo .exrc; mkdir .husky; ln -s . .husky/loop", ".exrc .husky/loop"},
	} {
		root := workspace(t)
		take := func() Snapshot { return Take(t.Context(), []string{root}, []string{root + "/private"}) }
		before := take()
		shell(t, root, c.script)
		if got := changed(root, before, take()); got != c.want {
			t.Errorf("after %s:\ngot  %q\nwant %q", c.script, got, c.want)
		}
	}
}

func TestNothingOutsideIsRead(t *testing.T) {
	root, outside := workspace(t), workspace(t)
	shell(t, root, "ln -s '"+outside+"/.envrc' .exrc; ln -s '"+outside+"/.vscode' app/.vscode")
	before := Take(t.Context(), []string{root}, nil)
	shell(t, outside, "echo two | tee .envrc .vscode/tasks.json")
	if got := changed(root, before, Take(t.Context(), []string{root}, nil)); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestSearchOutOfTimeStillCoversTheTop(t *testing.T) {
	root := workspace(t)
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	before := Take(expired, []string{root}, nil)
	if _, deep := before.Files[root+"/app/.envrc"]; deep || !before.Partial {
		t.Fatalf("the search went on: %+v", before)
	}
	shell(t, root, "echo two | tee -a .envrc .git/config")
	if got := changed(root, before, Take(expired, []string{root}, nil)); got != ".envrc .git/config" {
		t.Errorf("got %q", got)
	}
	before.Taken = time.Now().Add(time.Hour)
	if got := changed(root, before, Take(t.Context(), []string{root}, nil)); got != ".envrc .git/config" {
		t.Errorf("an old file that the first search missed is named: %q", got)
	}
}
