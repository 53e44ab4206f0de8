package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestChatWithClaudeAsksAndIsInterrupted(t *testing.T) {
	u, _, bodies, variables := claudeService(t)
	writeFile(t, filepath.Join(u.work, "asker.md"), "---\ntools: [bash: ask]\n---\n")
	writeFile(t, filepath.Join(u.work, "plain.yaml"), "sandbox: {variables: "+variables+"}\n")
	u.must("apply", ".")

	parked := u.run("chat", "asker", "--message", calling(bashCall("echo first")))
	if parked.code != 1 || parked.stdout != "" {
		t.Fatal(parked)
	}
	contains(t, parked.stderr, "Waiting for approval: bash", "echo first", "--tool-approval allow")
	id := regexp.MustCompile(`--session (\w+)`).FindStringSubmatch(parked.stderr)[1]

	s := u.terminal(24, 200, "chat", "--session", id)
	s.expect("Allow this call?")
	u.killDaemon()
	s.send("y\r")
	s.expect("Heard first")
	s.expect("you: ")
	s.send("HANG\r")
	eventually(t, "the model is asked", func() bool { return strings.Contains(bodies.String(), "HANG") })
	u.killDaemon()
	s.send("\x03")
	s.expect("you: ")
	s.send("\x04")
	equal(t, "the exit code", s.wait(), 0)

	contains(t, u.must("chat", "--session", id, "--tool-approval", "deny", "--message", calling(bashCall("echo second"))), "Heard")
	contains(t, u.must("session", "rm", "-f", id), "removed")
}
