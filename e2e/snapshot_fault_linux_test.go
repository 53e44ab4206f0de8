package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The image is gone, so that each restore also makes an image that it could leave behind.
func TestSnapshotRestoreSurvivesFaults(t *testing.T) {
	t.Parallel()
	tiny, removeImage := tinyImage(t)
	wire := &tripwire{}
	relay := relayEngine(t, wire)
	u := newBareUser(t, os.Getuid()).with("DOCKER_HOST=" + relay.host)
	kit := u.mixin("files", "volumes: [{path: /data}]\nsetup: {files: [{path: /shared/written, content: text}]}")
	folder := filepath.Join(u.root, "shared")
	check(t, os.Mkdir(folder, 0o755))
	u.must("create", "shell", "--name", "box", "--template", tiny, "--kit", kit, "--mount", folder+":/shared", "--yes")
	const files = "file /data/file ~/file"
	u.sh("box", "echo saved | tee "+files)
	u.must("snapshot", "create", "box", "one")
	u.must("rm", "-f", "box")
	removeImage()
	u.must("create", "--from", "one", "--mount", folder+":/shared", "--yes")
	s := &faultScene{user: u, docker: openEngine(t)}
	s.learnHomeID()
	live := map[string]bool{u.sandboxes()[0].ID: true}
	want := func(after, content string) {
		t.Helper()
		equal(t, "the files after "+after, u.sh("box", "echo $(cat "+files+")"), strings.TrimSpace(strings.Repeat(content+" ", 3)))
		eventually(t, "the leftovers of "+after+" to go", func() bool { return len(s.leftInEngine(live)) == 0 })
	}
	restore := []string{"snapshot", "restore", "box", "one", "--force"}

	u.sh("box", "echo later | tee "+files+"; rm /shared/written; mkdir /shared/written")
	u.refused(restore, "/shared/written", "rolled back")
	u.sh("box", "rmdir /shared/written")
	want("a failure at the last step", "later")

	for _, fault := range []struct{ victim, step, content string }{
		{"CLI", "after POST /containers/ID/start #1", "later"},
		{"daemon", "after POST /images/load #1", "later"},
		{"daemon", "after POST /containers/ID/start #1", "later"},
		{"daemon", "before DELETE /volumes/ID #1", "saved"},
	} {
		running, err := s.client().Daemon(t.Context())
		check(t, err)
		command, started := u.command(restore...), make(chan struct{})
		wire.arm(fault.step, func() bool {
			<-started
			victim := command.Process
			if fault.victim == "daemon" {
				victim, _ = os.FindProcess(running.PID)
			}
			_ = victim.Kill()
			eventually(t, "its death", func() bool { return slices.Contains([]string{"", "Z"}, processState(victim.Pid)) })
			return fault.victim == "daemon"
		})
		check(t, command.Start())
		close(started)
		_ = command.Wait() // it fails
		if passed := wire.disarm(); !slices.Contains(passed, fault.step) {
			t.Fatalf("no step %q among %q", fault.step, passed)
		}
		u.must("ls")
		_, err = s.client().Settle(t.Context(), "box")
		check(t, err)
		want("killing the "+fault.victim+" "+fault.step, fault.content)
	}
}
