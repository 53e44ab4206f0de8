package e2e

import (
	"bufio"
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/timeline"
)

func TestAuditTellsARemovedSandboxsStoryAndFindsAnEdit(t *testing.T) {
	u := newUser(t)
	site := u.internet().https(hello, "allowed.test", "denied.test")
	key := newKey()
	u.create("box", "--yes", "--kit", u.mixin("open", "permissions: {network: {allow: [allowed.test]}}"))

	follower := u.command("audit", "box", "--follow", "--tail", "1")
	followed, err := follower.StdoutPipe()
	check(t, err)
	check(t, follower.Start())
	defer time.AfterFunc(2*time.Minute, func() { _ = follower.Process.Kill() }).Stop()
	lines := bufio.NewScanner(followed)
	lines.Scan()
	u.must("exec", "box", "echo", "live\x1b[2J")
	for lines.Scan() && !strings.Contains(lines.Text(), "live") {
	}
	_, _ = follower.Process.Kill(), follower.Wait()
	equal(t, "a followed command, as text", strings.Contains(lines.Text(), "ran echo 'live") && !strings.Contains(lines.Text(), "\x1b"), true)

	u.must("policy", "deny", "network", "denied.test", "--sandbox", "box")
	u.sh("box", strings.Repeat("curl -s "+site.url("allowed.test")+";", 3)+"curl -s "+site.url("denied.test")+"; true")
	u.must("cp", "box:/etc/hostname", filepath.Join(u.root, "copied"))
	u.must("stop", "box")
	u.setSecret("anthropic", key, "--sandbox", "box")
	u.must("exec", "-e", "COLOUR=vermilion", "box", "echo", key)
	u.must("rm", "-f", "box")

	var story strings.Builder
	var allowed int64
	for line := range strings.Lines(u.must("audit", "box", "--json")) {
		r := decode[timeline.Record](t, line)
		fmt.Fprintf(&story, "%s %s %s %s (%s)\n", r.Actor, r.Kind, r.Action, r.Subject, r.Detail)
		if r.Kind == timeline.Request && r.Action == "allowed" {
			allowed += r.Count
		}
	}
	contains(t, story.String(), "user kit chosen open (source ", "digest sha256:", "user consent given plan ", "user lifecycle created box",
		"user policy created rule", "sandbox request denied denied.test:", "user data copied out from /etc/hostname", "user lifecycle stopped",
		"user secret saved anthropic", "user lifecycle started", "user command ran echo [secret] (variables COLOUR", "user lifecycle removed")
	equal(t, "allowed requests", allowed, 3)
	equal(t, "a value is on record", strings.Contains(story.String(), key) || strings.Contains(story.String(), "vermilion"), false)
	since := time.Now().Format(time.RFC3339Nano)
	u.must("settings", "set", "api.allowGPU", "true")
	u.must("api-key", "create", "nightly")
	recent := u.must("audit", "--since", since)
	contains(t, recent, "set api.allowGPU", "created API key nightly")
	equal(t, "an older record is shown", strings.Contains(recent, "box"), false)
	u.refused([]string{"audit", "boxx"}, "not found")
	u.refused([]string{"audit", "verify", "--head", "abc"}, "not a record's hash")
	u.refused([]string{"audit", "verify", "--head", strings.Repeat("a", 64)}, "not intact")

	head := decode[timeline.Verdict](t, u.must("audit", "verify", "--json")).Head
	u.must("daemon", "stop")
	contains(t, u.must("audit", "verify", "--head", head), "intact", head)
	db, err := sql.Open("sqlite", timeline.Database(filepath.Join(u.state, "timeline")))
	check(t, err)
	_, err = db.ExecContext(t.Context(), `UPDATE records SET actor = 'daemon' WHERE id = 2`)
	check(t, err)
	check(t, db.Close())
	contains(t, u.run("audit", "verify").String(), "record 2 was changed", "not intact")

	u.must("reset", "-f")
	contains(t, u.must("audit", "verify"), "is intact")
	for line := range strings.Lines(u.must("audit", "--json")) { // the settings outlast a reset
		equal(t, "what a new timeline holds", decode[timeline.Record](t, line).Kind, timeline.Setting)
	}
}
