package e2e

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func (u *user) putNote(store, path, content string) {
	u.t.Helper()
	if done := u.pipe(content+"\n", "memory", "put", store, "-", "--as", path); done.code != 0 {
		u.t.Fatal(done)
	}
}

// storedNotes also has the daemon exchange notes with the running sandboxes.
func (u *user) storedNotes(store string) string {
	u.t.Helper()
	var paths []string
	for _, note := range decode[[]struct{ Path string }](u.t, u.must("memory", "ls", store, "--json")) {
		paths = append(paths, note.Path)
	}
	return strings.Join(paths, " ")
}

func TestMemoryModesBetweenSandboxes(t *testing.T) {
	u := newUser(t)
	small := u.smallKit()
	u.putNote("shop", "MEMORY.md", "# Run make first")
	u.putNote("private", "plan.md", "Not for the others")
	u.must("create", small, "--name", "reader", "--memory-store", "shop")
	u.must("create", small, "--name", "writer", "--memory-store", "shop:rw", "--memory-store", "private:rw")
	u.must("create", small, "--name", "proposer", "--memory-store", "shop:review")
	u.must("create", small, "--name", "blind", "--memory-store", "shop:write-only")
	inShop := func(box, script string) string { return u.sh(box, "cd /mnt/memory/shop; "+script) }
	shows := func(box, want string) {
		t.Helper()
		eventually(t, box+" to show "+want, func() bool { return inShop(box, "echo *") == want })
	}

	contains(t, u.sh("reader", "cat ../AGENTS.md"), "/mnt/memory/shop", "- MEMORY.md: Run make first")
	equal(t, "the reader's stores", u.sh("reader", "ls /mnt/memory; grep -c 'Not for' ../AGENTS.md || true"), "shop\n0")
	equal(t, "what write-only shows", inShop("blind", `ls; grep -c 'Run make' "$WORKSPACE_DIR/../AGENTS.md" || true`), "0")
	u.must("exec", "-u", "root", "reader", "sh", "-ec", "cd /mnt/memory/shop; rm MEMORY.md; echo x > forged.md")
	inShop("writer", "echo Live > live.md; ln -s ../private/plan.md link.md")
	inShop("proposer", "echo Good > good.md; echo Bad > bad.md")
	inShop("blind", "echo Mine > MEMORY.md")
	shows("reader", "MEMORY.blind.md MEMORY.md live.md")
	equal(t, "the store", u.storedNotes("shop"), "MEMORY.blind.md MEMORY.md live.md")
	equal(t, "the first note", u.must("memory", "cat", "shop", "MEMORY.md"), "# Run make first")
	equal(t, "the other store", u.storedNotes("private"), "plan.md")
	contains(t, u.run("exec", "writer", "sh", "-c", ":").stderr, `"link.md" was not saved`)

	contains(t, u.must("memory", "diff", "shop"), "+Good", "+Bad")
	u.must("memory", "accept", "shop", "good.md")
	u.must("memory", "reject", "shop")
	shows("proposer", "MEMORY.blind.md MEMORY.md good.md live.md")
	shows("blind", "MEMORY.md")
	contains(t, u.must("run", "--name", "reader", "--", "-c", "cat ../AGENTS.md"), "- good.md: Good", "- live.md: Live")
	u.refused([]string{"memory", "rm", "shop", "-f"}, "is used by")
	u.refused([]string{"run", "--name", "reader", "--remember"}, "--remember needs")
	u.refused([]string{"run", "--name", "reader", "--conversation", "c"}, "--conversation")

	inShop("proposer", "echo Waiting > waiting.md")
	u.must("recreate", "proposer", "--yes")
	contains(t, u.must("memory", "diff"), "+Waiting")
	shows("proposer", "MEMORY.blind.md MEMORY.md good.md live.md waiting.md")

	// The notes would be exchanged with the user's files.
	u.refused([]string{"create", small, ".", u.root + "/kits:/mnt/memory/shop", "--memory-store", "shop"}, "/mnt/memory", "PATH:TARGET")
	u.refused([]string{"mount", "reader", u.work + ":/mnt/memory/shop/mine"}, "/mnt/memory", "PATH:TARGET")
}

func TestMemoryKeepsTheLastNotesByRunAndTravels(t *testing.T) {
	u := newUser(t)
	small := u.smallKit()
	note := func(name string, flags ...string) result {
		return u.run(slices.Concat([]string{"run", small, "--memory-store", "shop:rw"}, flags, []string{"--", "-c", "echo " + name + " > /mnt/memory/shop/" + name})...)
	}
	contains(t, note("unwritten", "--conversation", "a\nb").stderr, "--conversation")
	equal(t, "sandboxes after a bad label", len(u.sandboxes()), 0)
	note("a", "--rm", "--conversation", "bug")
	note("b", "--name", "box")
	note("c", "--name", "box", "--conversation", "bug")
	contains(t, note("d", "--name", "box", "--remember").stderr, "only its instructions")
	runs := map[string]string{}
	for _, version := range decode[[]struct {
		Run     string
		Changes []struct{ Path string }
	}](t, u.must("memory", "log", "shop", "--json")) {
		for _, change := range version.Changes {
			runs[change.Path] = version.Run
		}
	}
	if runs["a"] != "bug" || runs["c"] != "bug" || len(map[string]bool{runs["b"]: true, runs["d"]: true, "bug": true, "": true}) != 4 {
		t.Errorf("the notes' runs: %v", runs)
	}

	u.sh("box", "echo e > /mnt/memory/shop/e")
	u.must("stop", "box")
	equal(t, "the store after a stop", u.storedNotes("shop"), "a b c d e")
	// This note comes after the stop's exchange, so only the removal can collect it.
	u.must("exec", "-d", "box", "sh", "-c", "trap 'echo f > /mnt/memory/shop/f; exit' TERM; : > /tmp/ready; while :; do sleep 600 & wait; done")
	u.sh("box", "for _ in $(seq 600); do [ -e /tmp/ready ] && exit; sleep 0.05; done; false")
	u.must("stop", "box")
	u.must("rm", "-f", "box")
	equal(t, "the store after a removal", u.storedNotes("shop"), "a b c d e f")

	other, remote := newBareUser(t, os.Getuid()), "file://"+filepath.Join(u.root, "shared")
	u.must("memory", "push", "shop", remote)
	other.must("memory", "pull", remote, "shop")
	other.putNote("shop", "theirs", "theirs")
	other.must("memory", "push", "shop", remote)
	u.putNote("shop", "ours", "ours")
	u.refused([]string{"memory", "push", "shop", remote}, "pull first")
	u.must("memory", "pull", remote, "shop")
	equal(t, "the merged store", u.storedNotes("shop"), "a b c d e f ours theirs")
	contains(t, other.must("memory", "log", "shop", "--run", "bug"), "added a", "added c")
}

func TestMemoryRememberLeavesAStoppedSandboxStopped(t *testing.T) {
	u := newUser(t)
	agent := u.smallKitOf("/home/agent/claude", "files/home/claude",
		"#!/bin/sh\n[ $# = 0 ] || exit 0\ntrap 'exit 0' TERM; : > ready; while :; do sleep 600 & wait; done\n")
	ended := make(chan result, 1)
	go func() {
		ended <- u.run("run", agent, ".", "--name", "box", "--yes", "--memory-store", "shop:rw", "--remember")
	}()
	eventually(t, "the agent", func() bool { return exists(filepath.Join(u.work, "ready")) || len(ended) > 0 })
	u.must("stop", "box")
	run := <-ended
	equal(t, "the status after "+run.String(), u.statusOf("box"), "stopped")
}

func TestMemoryRememberGivesClaudeALastTurn(t *testing.T) {
	u := newUser(t)
	needTemplate(t, "claude")
	var bodies transcript
	remember := messagesAPI("/mnt/memory/shop/learnt.md", "The API refuses that.\n")
	model := u.internet().https(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(request)); bytes.Contains(request, []byte("This run is ending")) {
			bodies.add(request)
			remember(w, r)
			return
		}
		http.Error(w, `{"type":"error","error":{"type":"invalid_request_error","message":"no such task"}}`, http.StatusBadRequest)
	}, "api.anthropic.com", "console.anthropic.com", "mcp-proxy.anthropic.com", "claude.ai", "claude.com", "platform.claude.com")
	u.must("policy", "init", "deny-all")
	u.must("policy", "allow", "network", "api.anthropic.com:"+model.port)
	u.setSecret("anthropic", newKey())
	u.putNote("shop", "MEMORY.md", "Run make first")

	run := u.run("run", "claude", "--rm", "--yes", "--memory-store", "shop:review", "--remember",
		"-e", "ANTHROPIC_BASE_URL="+model.url("api.anthropic.com"), "--", "-p", "Do the odd task.")
	equal(t, "the run's exit code", run.code, 1)
	contains(t, run.stdout, "no such task")
	equal(t, "the last turn's answer is shown", strings.Contains(run.stdout+run.stderr, "The greeting is written."), false)
	contains(t, run.stderr, "sbx memory diff --sandbox")
	contains(t, bodies.String(), "Do the odd task.", "MEMORY.md: Run make first")
	contains(t, u.must("memory", "diff", "shop"), "+The API refuses that.")
	equal(t, "sandboxes", len(u.sandboxes()), 0)
}
