package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestCopySendsTheFoldersAndSharesNothing(t *testing.T) {
	u := newUser(t)
	u.commitProject()
	docs := t.TempDir()
	writeFile(t, filepath.Join(docs, "guide"), "read me")
	u.onHost(`echo key > tracked.pem; git add .; git commit -qm key; echo '*.pem' > .sbxignore; echo secret > .env
printf '#!/bin/sh\necho ran\n' > tool; chmod +x tool; ln -s /etc/hostname link`)
	u.refused([]string{"create", "shell", ".", docs + "/guide:ro", "--copy"}, "is not a folder", "sbx cp")
	u.refused([]string{"create", "shell", ".", "--copy", "--quota", "1k"}, "quota")
	created := u.run("create", "shell", ".", "--copy", "--hide", ".env", "--mount", docs+":/docs:ro", "--quota", "10m")
	contains(t, created.stderr, "left out of the copy: .env, tracked.pem", "committed to git", "works on a copy")
	name := u.sandboxes()[0].Name
	equal(t, "inside", u.sh(name, `pwd; ls -A | xargs; ./tool; readlink link; stat -c %U . README /docs/guide | xargs; echo more >> README; rm /docs/guide`),
		u.work+"\n.git .sbxignore README link tool\nran\n/etc/hostname\nagent agent agent")
	equal(t, "the host's files", readFile(t, filepath.Join(u.work, "README"))+readFile(t, filepath.Join(docs, "guide")), "first\nread me")
	equal(t, "the changes", u.must("diff", name, "--name-status"), "A\t.sbxignore\nM\tREADME\nA\tlink\nA\ttool")
	contains(t, u.must("ls"), u.work+" (copy)")
	contains(t, u.must("inspect", name), u.work+" --copy", ".env")
	u.refused([]string{"umount", name, docs}, "fixed at creation")

	u.onHost("mv README elsewhere")
	u.must("recreate", name, "--yes")
	equal(t, "found by its folder", u.must("run", "shell", ".", "--hide", ".env", "--", "-c", "cat README"), "first\nmore")
	u.refused([]string{"rm", name}, "not copied back are lost")
}

func TestCopyTravelsWithForksAndSnapshots(t *testing.T) {
	u := newUser(t)
	u.onHost("echo one > file")
	u.must("create", u.smallKit(), ".", "--copy", "--name", "box")
	u.sh("box", "echo two >> file")
	u.must("snapshot", "create", "box", "saved")
	u.sh("box", "echo three >> file")
	u.must("fork", "box", "twin")
	equal(t, "the fork", u.sh("twin", "cat file"), "one\ntwo\nthree")
	u.must("snapshot", "restore", "box", "saved", "-f")
	equal(t, "restored", u.sh("box", "cat file"), "one\ntwo")
	u.refused([]string{"create", "--from", "saved", ".", "--copy"}, "files of its own", "PATH:TARGET")
	u.must("create", "--from", "saved", ".:/mine", "--copy", "--name", "later")
	equal(t, "resumed", u.sh("later", "cat file /mine/file"), "one\ntwo\none")
}

func TestASentCloneIsFetchedAndJudgedByTheCommandLine(t *testing.T) {
	u := newUser(t)
	u.commitProject()
	u.onHost(`git remote add origin https://zoe:token@example.com/shop.git; echo secret > .env; echo true > .git/hooks/pre-push`)
	config := readFile(t, filepath.Join(u.work, ".git/config"))
	u.must("create", "shell", ".", "--name", "box", "--clone", "--copy")
	equal(t, "inside", u.sh("box", `ls -A . /run/sandbox/source | xargs; git remote get-url origin; grep -rl token .git/config /run/sandbox/source || :; git fetch -q host
echo done > feature; git add .; git commit -qm feature`), ".: .git README /run/sandbox/source: .git\nhttps://example.com/shop.git")
	equal(t, "the changes", u.must("diff", "box", "--name-status"), "A\tfeature")
	u.must("stop", "box")
	u.refused([]string{"rm", "box"}, "1 unfetched commit on main")
	equal(t, "fetched", u.onHost("git fetch -q sandbox-box; git log -1 --format=%s sandbox-box/main"), "feature")
	contains(t, u.must("prune", "-f"), "box")
	equal(t, "the sandbox", u.statusOf("box"), "gone")
	equal(t, "the host's configuration", readFile(t, filepath.Join(u.work, ".git/config")), config)
	equal(t, "kept", strings.Contains(u.onHost("git log --format=%s refs/sandboxes/box/main"), "feature"), true)
}
