package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFilesAreCopiedBothWays(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		u.create("box", "--kit", u.mixin("boots", "setup: {startup: [{command: [sh, -c, 'echo boot >> /home/agent/boots']}]}"))
		from, back := filepath.Join(u.home, "tools é"), filepath.Join(u.home, "back")
		large, err := io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{}), 5<<20))
		check(t, err)
		writeFile(t, filepath.Join(from, "sub", "large"), string(large))
		writeFile(t, filepath.Join(from, "run"), "#!/bin/sh\necho ran")
		check(t, os.Symlink("run", filepath.Join(from, "link")))

		u.must("cp", from, "box:/opt")
		equal(t, "what arrived", u.sh("box", `cd '/opt/tools é'; stat -c '%U %A %n' . run link; ./link; sha256sum < sub/large; mkfifo pipe`),
			fmt.Sprintf("agent drwxr-xr-x .\nagent -rwxr-xr-x run\nagent lrwxrwxrwx link\nran\n%x  -", sha256.Sum256(large)))
		u.must("cp", "-L", filepath.Join(from, "link"), "box:"+u.work)
		equal(t, "a copy into the workspace", readFile(t, filepath.Join(u.work, "link")), "#!/bin/sh\necho ran")
		// This one's destination holds the workspace, which is another file system.
		writeFile(t, filepath.Join(u.root, "over", filepath.Base(u.work), "deep", "note"), "across")
		u.must("cp", filepath.Join(u.root, "over")+"/.", "box:"+u.home)
		equal(t, "a copy across a mount", u.sh("box", "cat deep/note; stat -c ' %U %a' deep"), "across agent 755")

		u.refused([]string{"cp", "box:/nowhere", back}, "/nowhere", "no such file")
		u.refused([]string{"cp", from, "box:/nowhere/x"}, "/nowhere does not exist")
		u.refused([]string{"cp", from, "box:/etc/passwd"}, "is a file")
		u.refused([]string{"cp", from, "other:/tmp"}, "sandbox 'other' not found")

		// A link that the agent leaves in the workspace leads no copy out of it.
		u.sh("box", "ln -s '"+from+"' planted")
		u.refused([]string{"cp", "box:/etc/passwd", "planted"}, "symbolic link")
		u.refused([]string{"cp", "box:/etc/passwd", "planted/run"}, "out of the workspace")
		u.refused([]string{"cp", "planted/run", "box:/tmp"}, "out of the workspace")
		equal(t, "the file behind the link", readFile(t, filepath.Join(from, "run")), "#!/bin/sh\necho ran")

		u.must("stop", "box")
		copied := u.run("cp", "box:/opt/tools é", back)
		equal(t, "the exit code", copied.code, 0)
		contains(t, copied.stderr, "left out 1", "pipe")
		equal(t, "the large file came back", readFile(t, filepath.Join(back, "sub", "large")) == string(large), true)
		target, err := os.Readlink(filepath.Join(back, "link"))
		check(t, err)
		equal(t, "the link", target, "run")
		u.must("cp", filepath.Join(from, "run"), "box:/home/agent/late")
		equal(t, "the status after copying", u.sandboxes()[0].Status, "stopped")
		u.must("start", "box")
		equal(t, "the boots and the late file", u.sh("box", "cat ~/boots; ~/late"), "boot\nboot\nran")
	})
}

func TestExecFlagsMountsAndInspection(t *testing.T) {
	u := newUser(t)
	data, docs := filepath.Join(u.home, "data"), filepath.Join(u.home, "docs\x1b[2J\u009b")
	writeFile(t, filepath.Join(data, "rows"), "1,2")
	writeFile(t, filepath.Join(data, "key"), "private")
	writeFile(t, filepath.Join(data, ".sbxignore"), "key\n")
	writeFile(t, filepath.Join(docs, "page"), "text")
	u.create("box", "--mount", docs+":/docs:ro", "-m", "256m")

	t.Run("exec", func(t *testing.T) {
		variables := filepath.Join(u.home, "app.env")
		writeFile(t, variables, "\ufeff# settings\r\nexport A=file\r\nB='two words' # note\r\nC=lost\r\n")
		equal(t, "variables, user and folder",
			u.with("D=host").must("exec", "--env-file", variables, "-e", "C=flag", "-e", "D", "-u", "root", "-w", "/docs", "box", "--", "sh", "-c", `echo "$A|$B|$C|$D|$(id -u)|$(cat page)"`),
			"file|two words|flag|host|0|text")
		for command, code := range map[string]int{
			"box no-such-program": 127, "box /etc/passwd": 126, "other true": 125, "-u nobody-here box true": 125, "-w /nowhere box true": 125,
			"--env-file missing box true": 125, "--unknown box true": 125, "box false": 1, "-d box no-such-program": 127, "--privileged --detach-keys ctrl-x box true": 0,
		} {
			equal(t, "the exit code of exec "+command, u.run(strings.Fields("exec "+command)...).code, code)
		}
		// It prints more than is kept for a reader, and must not wait for one.
		equal(t, "the output of -d", u.must("exec", "-d", "box", "sh", "-c", "until [ -e go ]; do sleep 0.05; done; head -c 8000000 /dev/zero; touch done"), "")
		writeFile(t, filepath.Join(u.work, "go"), "")
		eventually(t, "the detached command", func() bool { return exists(filepath.Join(u.work, "done")) })
	})

	t.Run("mount", func(t *testing.T) {
		u.sh("box", "echo kept > ~/own")
		u.sh("box", "ln -s '"+data+"' planted; ln -s '"+data+"/key' planted-file")
		u.refused([]string{"mount", "box", "planted:/data"}, "out of the workspace")
		u.refused([]string{"mount", "box", "planted-file:/key:ro"}, "a link out of its folder")
		u.must("mount", "box", data+":/data")
		equal(t, "the mount, less what it hides", u.sh("box", "cat ~/own /data/rows /data/key; touch /data/new; ! touch /docs/new"), "kept\n1,2")
		equal(t, "the new file is on the host", exists(filepath.Join(data, "new")), true)
		u.refused([]string{"mount", "box", u.home + ":/h"}, "your home directory")
		u.refused([]string{"umount", "box", "."}, "working directory")
		u.sh("box", "touch /data/.envrc")
		named := u.run("umount", "box", data).stderr
		contains(t, named, "these files changed", data+"/.envrc")
		equal(t, "a file that came with the mount is named", strings.Contains(named, ".sbxignore"), false)
		equal(t, "what is left", u.sh("box", "cat ~/own; ls -A /data"), "kept")
		u.refused([]string{"umount", "box", data}, "no such mount")
	})

	t.Run("mount without a workspace", func(t *testing.T) {
		u.must("create", "shell", "--name", "bare")
		defer u.must("rm", "-f", "bare")
		if os.Getuid() != 0 && (os.Getuid() != 1000 || os.Getgid() != 1000) {
			u.refused([]string{"mount", "bare", data}, "no folder shared", "--mount")
			return
		}
		u.must("mount", "bare", data+":/data")
		equal(t, "inside", u.sh("bare", "pwd; touch own /data/bare; cat /data/rows"), "/home/agent/workspace\n1,2")
		equal(t, "the new file's owner", owner(t, filepath.Join(data, "bare")), owner(t, data))
	})

	t.Run("inspect", func(t *testing.T) {
		encoded := u.must("inspect", "box", "--json")
		got := decode[struct {
			Name, Agent, State, Workspace, Uptime string
			ImageDigest                           string `json:"image_digest"`
			DaemonUptime                          string `json:"daemon_uptime"`
			MemoryBytes                           int    `json:"memory_bytes"`
			Mounts                                []struct{ Source, Target string }
		}](t, encoded)
		equal(t, "the sandbox", fmt.Sprint(got.Name, got.Agent, got.State, got.Workspace, got.MemoryBytes, got.Mounts[1:]),
			fmt.Sprint("boxshellrunning", u.work, 256<<20, " [{", docs, " /docs}]"))
		equal(t, "it has times and a digest", got.Uptime != "" && got.DaemonUptime != "" && strings.HasPrefix(got.ImageDigest, "sha256:"), true)
		for _, shown := range []string{encoded, u.must("inspect", "box"), u.must("ls")} {
			contains(t, shown, `[2J\u009b`)
			equal(t, "it has a control character", strings.ContainsAny(shown, "\x1b\u009b"), false)
		}
	})
}
