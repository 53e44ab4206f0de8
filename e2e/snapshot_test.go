package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/enginetest"
)

// countingKit leaves a line each time that it is installed.
func (u *user) countingKit(name, body string) string {
	return u.mixin(name, body+"\nsetup: {install: [{command: 'echo "+name+" >> /installed'}]}")
}

func TestSnapshotRestoreIsWholeOrNothing(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"socket", "relay"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			tiny, _ := tinyImage(t)
			engine := enginetest.Host(t)
			if transport == "relay" {
				engine = enginetest.TCP(t)
			}
			u := newBareUser(t, os.Getuid()).with("DOCKER_HOST=" + engine)
			u.must("create", "shell", "--name", "box", "--template", tiny, "--kit", u.countingKit("first", "volumes: [{path: /data}]"), "--yes")
			u.asRoot("box", "echo volume > /data/file; echo history > /home/agent/.history/file; rm /of-the-image; "+oddFiles)
			const paths = ". /data /home/agent/.history /installed"
			saved := u.fingerprint("box", paths)
			u.must("stop", "box")
			u.must("snapshot", "create", "box", "one")
			equal(t, "the status after a snapshot", u.statusOf("box"), "stopped")
			u.refused([]string{"snapshot", "create", "box", "one"}, "already exists", "--force")
			u.refused([]string{"snapshot", "create", "box", "../one"}, "cannot be the name")

			u.must("recreate", "box", "--kit", u.countingKit("second", "volumes: [{path: /later}]"), "--yes")
			u.asRoot("box", "rm -r odd/empty odd/link; echo new | tee -a odd/file /data/new /later/new /new")
			u.refused([]string{"snapshot", "restore", "box", "one"}, "--force", "nothing was changed")
			u.must("stop", "box")
			u.must("snapshot", "restore", "box", "one", "--force")
			equal(t, "the restored files", u.fingerprint("box", paths), saved)
			equal(t, "what came later, or had been deleted", u.sh("box", "ls /new /later/new /of-the-image 2>/dev/null || true"), "")

			u.asRoot("box", "echo new > odd/file; sleep 1000 >/dev/null 2>&1 &")
			changed := u.fingerprint("box", paths)
			damageLargest(t, u.chunkFiles())
			u.refused([]string{"snapshot", "restore", "box", "one", "--force"}, "damaged", "sbx snapshot rm one")
			equal(t, "the files after a refusal", u.fingerprint("box", paths), changed)
			contains(t, u.sh("box", "cat /proc/[0-9]*/cmdline"), "sleep\x001000")

			u.must("snapshot", "rm", "one")
			u.wantNoSnapshot()
		})
	}
}

func TestSnapshotResumesWithoutItsImage(t *testing.T) {
	t.Parallel()
	tiny, removeImage := tinyImage(t)
	another, _ := tinyImage(t)
	u := newBareUser(t, os.Getuid())
	u.must("create", "shell", "--name", "box", "--template", tiny, "--kit", u.countingKit("first", ""), "--yes", "-e", "MINE=value")
	u.asRoot("box", oddFiles)
	const paths = ". /bin /of-the-image /etc/passwd"
	saved := u.fingerprint("box", paths)
	u.must("snapshot", "create", "box", "one")
	u.must("rm", "-f", "box")
	removeImage()
	if _, err := openEngine(t).ImageInspect(t.Context(), tiny); err == nil {
		t.Fatal("the image is still there")
	}

	u.must("create", "--from", "one", "--kit", u.countingKit("second", ""), "--yes")
	equal(t, "the files", u.fingerprint("box", paths), saved)
	u.must("kit", "add", "box", u.countingKit("third", ""), "--yes")
	u.must("snapshot", "create", "box", "two")
	u.must("snapshot", "restore", "box", "two", "--force")
	u.must("kit", "add", "box", u.countingKit("fourth", ""), "--yes")
	u.must("stop", "box")
	equal(t, "the installs and variables", u.sh("box", "echo $(cat /installed) $MINE $FROM_IMAGE"), "first second third fourth value yes")
	workspace := u.fingerprint("box", ".")
	u.refused([]string{"recreate", "box", "--yes", "--pull", "never"}, tiny)
	u.must("fork", "box", "other")
	u.must("recreate", "other", "--yes", "--template", another)
	equal(t, "the workspace on another image", u.sh("other", "cat odd/hard"), "text")
	equal(t, "the workspace", u.fingerprint("box", "."), workspace)
	boxes := u.sandboxes()
	u.must("rm", "--all", "--force")
	for _, box := range boxes {
		u.nothingLeft(box.ID)
	}
}

func TestSnapshotInstallsAKitWhoseArgumentsChanged(t *testing.T) {
	t.Parallel()
	tiny, _ := tinyImage(t)
	u := newBareUser(t, os.Getuid())
	kit := u.mixin("tool", "args: {version: {default: one}}\nsetup: {install: [{command: 'echo ${{ kit.args.version }} >> /installed'}]}")
	u.must("create", "shell", "--name", "box", "--template", tiny, "--kit", kit, "--yes")
	u.must("snapshot", "create", "box", "one")
	u.must("create", "--from", "one", "--name", "other", "--kit-arg", "version=two", "--yes")
	equal(t, "the installs", u.sh("other", "cat /installed"), "one\ntwo")
}

func TestSnapshotLeavesOutWhatIsNotTheSandboxes(t *testing.T) {
	t.Parallel()
	tiny, _ := tinyImage(t)
	u, key, variable, own := newBareUser(t, os.Getuid()), newKey(), newKey(), newKey()
	onHost, inBucket, readOnly, note := newKey(), newKey(), newKey(), newKey()
	site := u.internet().http(hello, "own-rule.test")
	writeFile(t, filepath.Join(u.root, "results", "object"), inBucket)
	writeFile(t, filepath.Join(u.root, "input", "folder", "object"), readOnly)
	writeFile(t, filepath.Join(u.root, "project", "file"), onHost)
	u.declare("name: box\nworkspace: " + u.root + "/project\nkits: [" + u.mixin("acme", acmeKit) + "]\nmemoryStores: [notes:rw]\n" +
		"env: {MINE: " + variable + "}\nsecrets: {acme: {value: " + key + "}}\nsandboxOptions: {template: " + tiny + "}\nmanifest:\n  mounts:\n" +
		"  - {source: file://" + u.root + "/results, path: /results, readOnly: false}\n  - {source: file://" + u.root + "/input, path: /input}\n")
	u.must("env", "create", "--yes")
	u.must("policy", "allow", "network", "--sandbox", "box", "own-rule.test")
	// A kit that asks for a bucket's path does not make it the sandbox's own.
	u.must("recreate", "box", "--kit", u.mixin("acme", acmeKit+"volumes: [{path: /results}]"), "--yes")
	u.sh("box", "echo "+note+" > /mnt/memory/notes/note.md; echo "+own+" > ~/own; echo unsynced > /results/new")
	contains(t, u.run("snapshot", "create", "box", "one").stderr, "not in the snapshot", "/project", "the bucket at /results")
	equal(t, "what the snapshot holds", u.inChunks(key, variable, onHost, inBucket, readOnly, note, own), own)

	const apart = "cat file /results/object /results/new /input/folder/object /mnt/memory/notes/note.md"
	u.sh("box", "echo later | tee -a file /results/new /mnt/memory/notes/note.md ~/own")
	later := u.sh("box", apart)
	u.must("snapshot", "restore", "box", "one", "--force")
	equal(t, "its own file", u.sh("box", "cat ~/own"), own)
	equal(t, "what is apart, after a restore", u.sh("box", apart), later)

	u.must("stop", "box")
	u.must("fork", "box", "twin")
	equal(t, "the source's status", u.statusOf("box"), "stopped")
	equal(t, "the fork's files", u.sh("twin", apart), later)
	contains(t, u.must("sync", "twin", "--dry-run"), "+unsynced")
	u.must("rm", "-f", "box")
	equal(t, "the fork's rule and variable", u.sh("twin", "echo $MINE $ACME_KEY; wget -qO- http://own-rule.test:"+site.port), variable+" proxy-managed\nhello")
	contains(t, u.must("secret", "ls", "--json"), `"acme"`, `"scope": "twin"`)

	u.must("create", "shell", "--name", "plain", "--template", tiny, "--kit", u.mixin("notes", "volumes: [{path: /mnt/memory}]"), "--yes", ".")
	u.must("snapshot", "create", "plain", "two")
	u.refused([]string{"snapshot", "restore", "twin", "two", "--yes"}, "/mnt/memory", "memory stores")
}

func TestSnapshotFollowsAFolderToAnotherUser(t *testing.T) {
	t.Parallel()
	tiny, _ := tinyImage(t)
	first, second := newBareUser(t, 1234), newBareUser(t, 2345)
	first.onHost("git config --global user.name First")
	first.create("box", "--template", tiny)
	first.sh("box", "echo history > ~/.history/file; echo home > ~/file; echo host > file")
	first.must("snapshot", "create", "box", "one")
	place := filepath.Join(shared, filepath.Base(first.root)+"-place")
	check(t, os.Mkdir(place, 0o777))
	check(t, os.Chmod(place, 0o777))
	first.must("snapshot", "push", "one", place)
	first.onHost("chmod -R a+rX '" + place + "'/*")

	second.must("snapshot", "pull", place, "one")
	writeFile(t, filepath.Join(second.work, "mine"), "second's")
	resumed := second.run("create", "--from", "one", ".", "--yes")
	contains(t, resumed.stderr, "your folder "+second.work+" is at "+first.work)
	equal(t, "inside", second.sh("box", "pwd; id -un; ls; stat -c %u:%g ~ ~/file ~/.history/file; touch new; cat /etc/gitconfig"),
		first.work+"\nagent\nmine"+strings.Repeat("\n2345:2345", 3))
	equal(t, "the new file's owner", owner(t, filepath.Join(second.work, "new")), owner(t, second.work))
	equal(t, "the old file's owner", owner(t, filepath.Join(second.work, "mine")), "0:0")

	contains(t, second.run("create", "--from", "one", "--name", "bare").stderr, "the workspace is empty")
	equal(t, "without a folder", second.sh("bare", "pwd; touch new ~/file ~/.history/file; id -u"), first.work+"\n1000")
}

func TestSnapshotHoldsAClone(t *testing.T) {
	t.Parallel()
	tiny, _ := tinyImage(t, "git", "git-upload-pack")
	u := newBareUser(t, os.Getuid())
	u.commitProject()
	u.create("box", "--clone", "--template", tiny)
	u.sh("box", "git commit -qm saved --allow-empty; echo draft > draft")
	u.must("snapshot", "create", "box", "one")
	u.sh("box", "git commit -qm lost --allow-empty; rm draft")
	u.must("snapshot", "restore", "box", "one", "--force")
	u.must("fork", "box", "twin")
	u.refused([]string{"create", "--from", "one", "."}, "files of its own at", "PATH:TARGET")
	u.must("create", "--from", "one", "--name", "apart")
	for _, name := range []string{"box", "twin", "apart"} {
		equal(t, name+"'s work", u.sh(name, "pwd; git log --format=%s; cat draft"), u.work+"\nsaved\nfirst\ndraft")
		contains(t, u.must("diff", name), "+draft")
	}
	u.sh("twin", "git commit -qm twin --allow-empty")
	equal(t, "on the host", u.onHost("git fetch -q sandbox-twin; git log -1 --format=%s FETCH_HEAD; ls"), "twin\nREADME")
}
