package e2e

import (
	"path/filepath"
	"strings"
	"testing"
	"time"
)

type lifetime struct {
	ExpiresAt time.Time `json:"expires_at"`
	Remaining int       `json:"remaining_seconds"`
	OnTimeout string    `json:"on_timeout"`
}

func (u *user) lifetime(args ...string) lifetime {
	u.t.Helper()
	return decode[lifetime](u.t, u.must(append([]string{"ttl", "--json"}, args...)...))
}

func TestLifetimeStopsAndDeletesButLeavesTheFolder(t *testing.T) {
	u := newUser(t)
	small := u.smallKit()
	u.refused([]string{"create", small, ".", "--on-timeout", "delete"}, "--ttl")
	u.must("create", small, ".", "--name", "box")
	equal(t, "the default", u.lifetime("box"), lifetime{})
	u.refused([]string{"ttl", "box", "+1h"}, "no lifetime to extend")

	set := u.lifetime("box", "1h")
	extended := u.lifetime("box", "+1d")
	equal(t, "the extension", extended.ExpiresAt.Sub(set.ExpiresAt), 24*time.Hour)
	u.killDaemon()
	equal(t, "the deadline under the next daemon", u.lifetime("box").ExpiresAt, extended.ExpiresAt)
	contains(t, u.must("ttl"), "box", "stop")
	equal(t, "lifted", u.lifetime("box", "off"), lifetime{})

	u.sh("box", "echo work > file")
	run := u.run("run", "--name", "box", "--ttl", "2s", "--", "-c", "sleep 600")
	contains(t, run.stderr, "the lifetime of sandbox box ended")
	eventually(t, "the clock to be put back", func() bool { return u.lifetime("box").ExpiresAt.IsZero() })
	equal(t, "the status", u.statusOf("box"), "stopped")
	u.must("ttl", "box", "+1h")
	u.must("start", "box")
	equal(t, "the next start has the whole time", u.lifetime("box").Remaining > 3500, true)

	id := u.sandboxes()[0].ID
	due := u.lifetime("box", "2s", "--on-timeout", "delete").ExpiresAt
	u.killDaemon()
	time.Sleep(time.Until(due) + time.Second) // the deadline was rounded down
	eventually(t, "the removal", func() bool { return strings.Contains(u.pastEvents(), `"removed"`) })
	u.nothingLeft(id)
	equal(t, "the user's file", readFile(t, filepath.Join(u.work, "file")), "work\n")
	contains(t, u.pastEvents(), "its lifetime ended")
}

func TestLifetimeKeepsWorkThatExistsNowhereElse(t *testing.T) {
	u := newUser(t)
	u.commitProject()
	u.create("clone", "--clone")
	u.sh("clone", "git commit -q --allow-empty -m work")
	writeFile(t, filepath.Join(u.root, "bucket", "a"), "a")
	u.declare("name: bucket\nmanifest:\n  entries: {a: {content: a}}\n  mounts: [{source: 'file://" + u.root + "/bucket', path: /data, readOnly: false}]")
	u.must("env", "create", "-f")
	u.sh("bucket", "echo work > /data/b")
	contains(t, u.sh("clone", "cat ../AGENTS.md"), "private clone")
	u.refused([]string{"mount", "bucket", u.work + ":/data/mine"}, "/data", "PATH:TARGET")

	for _, name := range []string{"clone", "bucket"} {
		u.must("ttl", name, "1s", "--on-timeout", "delete")
	}
	eventually(t, "both to be kept", func() bool { return u.lifetime("clone").ExpiresAt.IsZero() && u.lifetime("bucket").ExpiresAt.IsZero() })
	equal(t, "the states", u.statusOf("clone")+" "+u.statusOf("bucket"), "stopped stopped")
	equal(t, "events", strings.Count(u.pastEvents(), `"kept"`), 2)

	u.onHost("git fetch -q sandbox-clone")
	u.must("sync", "bucket", "-f")
	for _, name := range []string{"clone", "bucket"} {
		u.must("ttl", name, "1s")
	}
	eventually(t, "both to go", func() bool { return len(u.sandboxes()) == 0 })
	equal(t, "the saved work", u.onHost("git log --all --format=%s -1 --grep work; cat README ../../bucket/b"), "work\nfirst\nwork")
}
