package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
)

func TestFaultContainerIsRemovedWhileTheDaemonIsDown(t *testing.T) {
	s := newFaultScene(newUser(t), &tripwire{})
	id := s.sandboxes()[0].ID
	s.killDaemon()
	check(t, s.docker.ContainerRemove(t.Context(), s.docker.container(id), container.RemoveOptions{Force: true, RemoveVolumes: true}))
	contains(t, s.run("exec", "box", "true").stderr, "removed outside sbx", "sbx recreate box")
	s.must("recreate", "box", "--yes")
	s.audit()
}

func TestFaultStateDiskFills(t *testing.T) {
	t.Parallel()
	needTemplate(t, "shell")
	disk := newSmallDisk(t, 64)
	u := newBareUser(t, os.Getuid())
	u.state = filepath.Join(disk.folder, "state")
	u.env = append(u.env, "SBX_HOME="+u.state)
	u.must("settings", "set", "secret.store", "file")
	s := newFaultScene(u, &tripwire{})
	for _, daemon := range []string{"running", "stopped"} {
		s.create("doomed")
		eventually(t, "the reserve", func() bool { return exists(filepath.Join(u.state, "reserve")) })
		if daemon == "stopped" {
			s.must("daemon", "stop")
		}
		free, freeMore := disk.fill(), func() {}
		if daemon == "running" {
			time.Sleep(3 * time.Second) // a copy of the state that was under way frees the last one's room
			freeMore = disk.fill()
			s.refuseAllOnAFullDisk()
		}
		s.must("rm", "-f", "doomed")
		free()
		freeMore()
		s.audit()
	}
}

func (s *faultScene) refuseAllOnAFullDisk() {
	s.t.Helper()
	for _, command := range [][]string{
		{"secret", "set", "acme", "--sandbox", "box", "--force"},
		{"settings", "set", "sandbox.idleStop", "1h"},
		{"policy", "deny", "network", "own-rule.test"},
		{"kit", "add", "box", s.mixin("more", ""), "--yes"},
		{"create", "shell", ".", "--name", "other"},
	} {
		done := s.pipe(s.newSecret(), command...)
		if done.code != 1 || !strings.Contains(done.stderr, "room") {
			s.t.Error(done)
		}
		s.noSecretIn("an error", done.stderr)
	}
	equal(s.t, "the secret on a full disk", s.sentKey("box"), s.key)
}

func TestFaultStateIsDamaged(t *testing.T) {
	s, dice := newFaultScene(newUser(t), &tripwire{}), faultDice(t)
	const page = 4096
	harms := []struct {
		name string
		to   func(content []byte) []byte
	}{
		{"deleted", func([]byte) []byte { return nil }},
		{"emptied", func(content []byte) []byte { return content[:0] }},
		{"cut short", func(content []byte) []byte { return content[:100+dice.IntN(len(content)-2*page)] }},
		{"overwritten from a page on", func(content []byte) []byte {
			for i := page * dice.IntN(4); i < len(content); i++ {
				content[i] = byte(dice.Uint32())
			}
			return content
		}},
	}
	damage := func(name string, harm func([]byte) []byte) {
		s.must("daemon", "stop")
		path := filepath.Join(s.state, name)
		left := harm([]byte(readFile(t, path)))
		if check(t, os.Remove(path)); left != nil {
			writeFile(t, path, string(left))
		}
		s.refused([]string{"ls"}, name, "damaged", "sbx daemon recover")
		s.must("daemon", "recover")
		if aside, _ := filepath.Glob(path + ".damaged-*[0-9]"); left != nil && readFile(t, aside[len(aside)-1]) != string(left) {
			t.Error("the damaged file was not kept as it was")
		}
		s.audit()
	}
	for i, harm := range harms {
		t.Log("the state is", harm.name)
		lastRule := fmt.Sprint("last-", i, ".test")
		s.must("policy", "deny", "network", lastRule)
		damage("state.db", harm.to)
		contains(t, s.must("policy", "ls"), lastRule)
	}
	damage("audit.db", harms[3].to)
	contains(t, s.must("daemon", "recover"), "The state, the egress log and the audit timeline are sound")

	id := s.sandboxes()[0].ID
	s.must("daemon", "stop")
	state, layout := filepath.Join(s.state, "state.db"), filepath.Join(s.state, "layout-version")
	writeFile(t, state, "in a layout of the future")
	writeFile(t, layout, "99")
	s.refused([]string{"daemon", "recover"}, "layout-version", "newer")
	equal(t, "a newer release's file", readFile(t, state), "in a layout of the future")

	check(t, os.Remove(layout))
	check(t, os.RemoveAll(filepath.Join(s.state, "spare")))
	contains(t, s.run("daemon", "recover").stderr, "no spare copy")
	contains(t, s.run("diagnose").stdout, "holds sandbox box")
	s.must("reset", "--force")
	equal(t, "containers after a reset", len(s.docker.containers(id)), 0)
}
