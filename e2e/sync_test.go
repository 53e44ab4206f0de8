package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/bucket/buckettest"
)

type syncResult = result

func TestSyncWritesOnlyWhatWasReviewed(t *testing.T) {
	u := newUser(t)
	check(t, os.CopyFS(u.work, os.DirFS(example(t, "task-environment"))))
	result := func(name string) string { return filepath.Join(u.work, "results", name) }
	create := []string{"env", "create", "--env-arg", "agent=shell", "-f"}
	writeFile(t, result("bad\x1b[2Jname"), "")
	refusal := u.run(create...)
	contains(t, refusal.stderr, "cannot be mounted", `bad\x1b[2Jname`)
	u.wantNothingLeft()
	check(t, os.Remove(result("bad\x1b[2Jname")))

	const box = "word-count"
	writeFile(t, result("shared"), "before\n")
	u.must(create...)
	contains(t, u.sh(box, "cat TASK.md /input/fox.txt"), "Count the words", "quick brown fox")
	equal(t, "what root did to a read-only mount", u.must("exec", "-u", "root", box, "sh", "-c",
		"touch /input/new && echo added; echo >> /input/fox.txt && echo changed; rm /input/fox.txt && echo removed; true"), "")
	u.refused([]string{"sync", box, "/input", "-f"}, "no writable bucket mount")

	u.sh(box, "cd results; echo nine > words.md; echo mine > shared; rm README.md; ln -s /etc/passwd link")
	contains(t, u.must("sync", box, "--dry-run"), "+nine", "-before", "added    words.md", "deleted  README.md")
	queuedSync := func(option string, args ...string) syncResult {
		done := make(chan syncResult, 1)
		go func() { done <- u.run(append([]string{"sync", box}, args...)...) }()
		u.answer("bucket", option, "added    words.md", "+nine")
		return <-done
	}
	contains(t, queuedSync("dismiss").stderr, "-f", "not synced: link", "nothing was written")
	u.refused([]string{"env", "rm", "--env-arg", "agent=shell"}, "sbx sync "+box)
	writeFile(t, result("shared"), "theirs\n")
	u.refused([]string{"sync", box, "-f"}, "conflict", "results/shared")
	equal(t, "written before approval, or despite a conflict", exists(result("words.md")) || !exists(result("README.md")), false)

	contains(t, queuedSync("allow", "results/words.md", "--queue").String(), "Wrote 1 change")
	equal(t, "the chosen file, and the other", readFile(t, result("words.md"))+readFile(t, result("shared")), "nine\ntheirs\n")
	u.must("stop", box)
	mounts := decode[[]struct {
		Synced  bool
		Changes []struct{ Path string }
	}](t, u.must("sync", box, "--overwrite", "--yes", "--json"))
	equal(t, "the result", len(mounts) == 1 && mounts[0].Synced && len(mounts[0].Changes) == 2, true)
	equal(t, "the conflict", readFile(t, result("shared")), "mine\n")
	equal(t, "the deleted file or the link", exists(result("README.md")) || exists(result("link")), false)
	contains(t, u.run("sync", box).stderr, "Nothing to sync")
}

func TestSyncKeepsCloudCredentialsOnTheHost(t *testing.T) {
	u, server := newUser(t), buckettest.S3(t)
	u = u.with(server.Env()...)
	location := server.NewBucket(t) + "/work"
	server.Put(t, location, "in/a.txt", "from the bucket\n")
	mount := func(source string) {
		u.declare("name: box\nmanifest:\n  entries: {a: {content: a}}\n  mounts: [{source: " + source + ", path: /data, readOnly: false}]")
	}
	create := []string{"env", "create", "-f"}
	mount("s3://absent/work")
	u.refused(create, "s3://absent", "does not exist")
	mount(location)
	u.with("AWS_SECRET_ACCESS_KEY=wrong").refused(create, "credential")
	u.wantNothingLeft()

	u.must(create...)
	equal(t, "the object", u.envShell("cat /data/in/a.txt; echo result > /data/b.txt"), "from the bucket")
	inside := u.must("exec", "-u", "root", "box", "sh", "-c", "env; cat /proc/[0-9]*/environ /proc/mounts; find /home /root /etc /run /data -type f -exec cat {} +; true")
	for _, key := range []string{buckettest.AccessKey, buckettest.SecretKey} {
		equal(t, key+" is in the sandbox", strings.Contains(inside+u.must("inspect", "box", "--json"), key), false)
	}
	syncing := u.terminal(40, 200, "sync", "box")
	syncing.expect("+result")
	syncing.expect("Write 1 change?")
	syncing.send("y\r")
	equal(t, "exit code", syncing.wait(), 0)
	equal(t, "the new object", server.Get(t, location, "b.txt"), "result\n")
}
