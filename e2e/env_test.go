package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/image"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sbx/sbx/internal/kittest"
)

// declare writes the project's environment, for a shell.
func (u *user) declare(body string) {
	writeFile(u.t, filepath.Join(u.work, "sbxenv.yaml"), "schemaVersion: \"1\"\nagent: shell\n"+body)
}

func (u *user) envShell(script string) string {
	u.t.Helper()
	return u.must("env", "exec", "--", "sh", "-ec", script)
}

func (u *user) wantNothingLeft() {
	u.t.Helper()
	equal(u.t, "sandboxes", len(u.sandboxes()), 0)
	eventually(u.t, "the uploads to go", func() bool {
		left, _ := filepath.Glob(filepath.Join(u.state, "tmp", "*"))
		return len(left) == 0
	})
}

func TestEnvRunsNothingOnTheHostWithoutApproval(t *testing.T) {
	u, key := newUser(t), newKey()
	acme := u.internet().https(hello, "api.acme.test")
	u.must("policy", "init", "deny-all")
	writeFile(t, filepath.Join(u.home, "key"), key)
	log := filepath.Join(u.home, "log")
	body := fmt.Sprintf(`name: box
workspace: .
env: {COLOUR: red}
kits: [{source: %q, args: {word: given}}]
secrets: {acme: {command: "echo secret >> log; cat key"}}
registries: {registry.test: {secret: {value: for-pulls}}}
bindings: {acme: {apiKey: {domains: [api.acme.test]}}}
lifecycle:
  initialize: [{command: &log "echo $SBX_LIFECYCLE_PHASE >> ~/log"}]
  postCreate: [{command: *log}]
  preRemove: [{command: *log}, {command: exit 3}]
`, u.mixin("acme", acmeKit+"\nargs: {word: {required: true}}\nenvironment: {variables: {WORD: '${{ kit.args.word }}'}}"))
	u.declare(body)
	u.must("settings", "set", "env.rememberHostCommands", "true")

	u.refused([]string{"env", "create"}, "--force")
	declined := u.terminal(40, 200, "env", "create")
	declined.expect("[y/N]")
	contains(t, string(declined.text()), "cat key", "api.acme.test")
	declined.send("n\r")
	if declined.wait() != 1 || exists(log) || exists(filepath.Join(u.state, "credentials.yaml")) {
		t.Fatalf("declining had an effect:\n%s", declined.text())
	}

	approved := u.terminal(40, 200, "env", "create")
	approved.expect("Approve this plan?")
	u.declare(strings.ReplaceAll(body, "$SBX_LIFECYCLE_PHASE", "swapped"))
	approved.send("y\r")
	approved.expect("Allow this?")
	approved.send("y\r")
	equal(t, "exit code", approved.wait(), 0)
	equal(t, "what ran", readFile(t, log), "initialize\nsecret\npostCreate\n")
	u.refused([]string{"env", "run"}, "swapped", "--force")

	u.declare(strings.Replace(body, "red", "blue", 1) + "sandboxOptions: {memory: 1g}")
	again := u.run("env", "run", "--", "-c", "echo $COLOUR $WORD; curl -sS "+acme.url("api.acme.test")+"; echo >> sbxenv.yaml || exit 7")
	equal(t, again.String(), again.stdout, "blue given\nhello")
	equal(t, "a write to the environment file", again.code, 7)
	contains(t, again.stderr, "approved this plan before", "do not apply: sandboxOptions;")
	equal(t, "the key", acme.lastHeader("Authorization"), "Bearer "+key)
	equal(t, "exec's exit code", u.run("env", "exec", "--", "sh", "-c", "exit 9").code, 9)
	equal(t, "the login is shared", strings.Contains(u.must("secret", "ls", "--json"), `"shared": true`), false)
	u.must("stop", "box")
	equal(t, "the lock", u.envShell("echo >> sbxenv.lock || echo read-only"), "read-only")
	u.must("settings", "set", "env.rememberHostCommands", "false")
	u.refused([]string{"env", "run"}, "--force")

	u.declare(strings.Replace(body, "workspace: .\n", "", 1))
	u.refused([]string{"env", "rm", "-f"}, "not this environment's")
	u.declare(body)
	u.refused([]string{"env", "rm"}, "-f")
	contains(t, u.run("env", "rm", "-f", "--prune-bindings").stderr, "Warning: the preRemove command")
	equal(t, "what ran", readFile(t, log), "initialize\nsecret\npostCreate\ninitialize\npreRemove\n")
	equal(t, "a binding is left", strings.Contains(readFile(t, filepath.Join(u.state, "credentials.yaml")), "acme"), false)
	u.wantNothingLeft()
}

func TestEnvInterruptEndsAHostCommandWithItsChildren(t *testing.T) {
	u := newUser(t)
	u.declare(`lifecycle: {initialize: [{command: "mkfifo held; (trap '' TERM; exec sleep 600 > held) & wait"}]}`)
	creating, held := u.command("env", "create", "-f"), filepath.Join(u.work, "held")
	check(t, creating.Start())
	eventually(t, "the command", func() bool { return exists(held) })
	pipe, err := os.Open(held)
	check(t, err)
	defer pipe.Close()
	check(t, creating.Process.Signal(syscall.SIGINT))
	_, _ = pipe.Read(make([]byte, 1)) // until the child has gone
	_ = creating.Wait()
	equal(t, "exit code", creating.ProcessState.ExitCode(), 130)
}

func TestEnvMakesAManifestAndPinsIt(t *testing.T) {
	u := newUser(t)
	u.commitProject()
	first := u.onHost("git rev-parse HEAD")
	writeFile(t, filepath.Join(u.work, "fixtures", "run.sh"), "#!/bin/sh\n")
	writeFile(t, filepath.Join(u.work, "kit", "spec.yaml"), "schemaVersion: \"2\"\nkind: mixin\nname: tools\n")
	const body = `kits: [./kit]
manifest:
  groups: [{name: team, gid: 3000}]
  users: [{name: alice, uid: 2000, groups: [team]}, bob]
  runAs: alice
  entries:
    TASK.md: {content: Do it.}
    empty: {folder: true}
    private:
      owner: bob
      group: team
      mode: "0750"
      entries: {note: {content: x, mode: "0640"}}
    data: {local: ./fixtures}
    app: {git: ., ref: main}
`
	u.declare(body + "    broken: {git: ., ref: absent}\n")
	u.refused([]string{"env", "create", "-f"}, `"broken"`, "absent")
	u.wantNothingLeft()
	lock := filepath.Join(u.work, "sbxenv.lock")
	equal(t, "a lock after a failure", exists(lock), false)

	u.declare(body)
	u.must("env", "create", "-f")
	equal(t, "the workspace", u.envShell(`id -un; id -u; cat TASK.md private/note; echo; git -C app rev-parse HEAD
stat -c '%n %U %a' TASK.md empty data/run.sh; stat -c '%n %U:%G %a' private private/note`),
		"alice\n2000\nDo it.x\n"+first+"\nTASK.md alice 644\nempty alice 755\ndata/run.sh alice 755\nprivate bob:team 750\nprivate/note bob:team 640")
	pinned := readFile(t, lock)
	contains(t, pinned, first, `"./kit"`, `"shell"`, `"id": "sha256:`)

	// The same name, agent and lack of a workspace, from another project.
	other := filepath.Join(u.root, filepath.Base(u.work))
	writeFile(t, filepath.Join(other, "sbxenv.yaml"), "schemaVersion: \"1\"\nagent: shell\n")
	u.refused([]string{"env", "rm", other, "-f"}, "belongs to the project in "+u.work)
	u.must("env", "rm", "--yes")

	u.declare(body + "    more: {git: .}\n")
	u.refused([]string{"env", "plan", "--frozen"}, "is not in the lock")
	u.declare(body)
	writeFile(t, filepath.Join(u.work, "kit", "files", "home", "new"), "")
	u.refused([]string{"env", "create", "--frozen", "-f"}, "drifted", "kit changed from")
	check(t, os.RemoveAll(filepath.Join(u.work, "kit", "files")))
	_, id, _ := strings.Cut(pinned, `"id": "sha256:`)
	writeFile(t, lock, strings.Replace(pinned, id[:64], strings.Repeat("0", 64), 1))
	u.refused([]string{"env", "create", "--frozen", "-f"}, "image", "drifted")
	u.wantNothingLeft()

	writeFile(t, lock, pinned)
	u.onHost("git commit -qm second --allow-empty")
	u.must("env", "plan", "--frozen")
	equal(t, "the pinned commit", u.must("env", "run", "--frozen", "-f", "--", "-c", "git -C app rev-parse HEAD"), first)
	equal(t, "the frozen lock", readFile(t, lock), pinned)
	u.must("env", "rm", "-f")
	updated := u.run("env", "run", "-d", "--update-lock", "-f")
	contains(t, updated.stderr, "changed from "+first)
	contains(t, readFile(t, lock), u.onHost("git rev-parse HEAD"))
}

func TestEnvGivesItsSandboxWhatItDeclares(t *testing.T) {
	u, bucket := newUser(t), t.TempDir()
	writeFile(t, filepath.Join(bucket, "in", "data.csv"), "a,b")
	u.declare(fmt.Sprintf(`name: box
ports: [{sandbox: 8123}]
memoryStores: ["lessons:rw"]
sandboxOptions: {ttl: 2h, onTimeout: delete, quota: 1m}
manifest:
  mounts: [{source: "file://%s/in", path: /data}]
`, bucket))
	u.must("env", "create", "-f")
	contains(t, u.must("ports", "box"), "8123")
	contains(t, u.must("ttl", "box"), "delete")
	equal(t, "the bucket", u.envShell("cat /data/data.csv; echo learnt >/mnt/memory/lessons/a.md; touch /data/new 2>/dev/null || echo , read-only"), "a,b, read-only")
	large := filepath.Join(u.root, "large")
	writeFile(t, large, strings.Repeat("x", 2<<20))
	u.refused([]string{"cp", large, "box:" + u.envShell("pwd")}, "quota")
	u.must("env", "rm", "-f")
	contains(t, u.storedNotes("lessons"), "a.md")
}

func TestEnvPullsWithItsOwnLogin(t *testing.T) {
	u, private := newAuthor(t), kittest.Distribution(t)
	kit, template := private.Host+"/team/tools:1", private.Host+"/team/image:1"
	tag, err := name.NewTag(template)
	check(t, err)
	content, err := random.Image(64, 1)
	check(t, err)
	check(t, remote.Write(tag, content, remote.WithAuth(&authn.Basic{Username: kittest.Username, Password: kittest.Password})))
	u.storeLogin(kittest.Password, "secret", "set", "--registry", private.Host, "--username", kittest.Username)
	u.must("kit", "push", u.mixin("tools", ""), kit)
	u.must("secret", "rm", "--registry", private.Host, "-f")
	u.must("settings", "set", "kit.allowedSources", `["`+private.Host+`/"]`)

	body := fmt.Sprintf("kits: [%q]\nsandboxOptions: {template: %q}\n", kit, template)
	u.declare(body)
	u.refused([]string{"env", "create", "-f"}, "team/tools")
	u.declare(body + fmt.Sprintf("registries: {%q: {username: %s, secret: {command: echo %s}}}", private.Host, kittest.Username, kittest.Password))
	// Random bytes make no sandbox, so it is the engine that says whether they came.
	created := u.run("env", "create", "-f")
	if _, err := openEngine(t).ImageRemove(t.Context(), template, image.RemoveOptions{PruneChildren: true}); err != nil {
		t.Errorf("%v after %s", err, created)
	}
}
