package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestInitApplyAndChat(t *testing.T) {
	u := newUser(t)
	folder := filepath.Join(u.work, "helper")
	u.must("init", "helper")
	u.refused([]string{"init", "helper"}, "already exists")
	contains(t, u.must("apply", "helper"), "Agent helper created (version 1)", "Environment helper created", "Deployment helper-daily created")
	check(t, os.Remove(filepath.Join(folder, "sbx-apply.lock")))
	equal(t, "things unchanged without the lock", strings.Count(u.must("apply", "helper"), "unchanged"), 3)

	writeFile(t, filepath.Join(folder, "kit", "spec.yaml"), `schemaVersion: "2"
kind: mixin
name: extra
environment: {variables: {EXTRA: mixed}}
permissions: {network: {allow: [extra.test]}}
credentials: [{service: extra, apiKey: {name: EXTRA_KEY, inject: [{domain: extra.test, scheme: bearer}]}}]
`)
	writeFile(t, filepath.Join(folder, "agent.md"), "---\nname: helper\nkits: [shell, ./kit]\n---\nBe brief.\n")
	contains(t, u.must("apply", "helper", "--dry-run"), "Agent helper would be updated (version 2)")
	unasked := u.run("apply", "helper")
	contains(t, unasked.stdout, "Agent helper updated (version 2)", "Environment helper unchanged", "Deployment helper-daily updated")
	contains(t, unasked.stderr, "extra.test", "withheld")
	contains(t, u.must("apply", "helper", "--yes", "--json"), `"action": "unchanged"`)
	equal(t, "what is said of an approved kit", u.run("apply", "helper").stderr, "")
	equal(t, "the answer", strings.TrimSpace(u.must("chat", "helper", "--message", `echo "$EXTRA $SBX_SYSTEM_PROMPT"`)), "mixed Be brief.")
	if failed := u.pipe("exit 3\n", "chat", "shell"); failed.code != 1 || !strings.Contains(failed.stderr, "exit code 3") {
		t.Errorf("a failed turn gave %s", failed)
	}
	equal(t, "archived sessions", strings.Count(u.must("session", "ls", "--all"), "archived"), 2)
	eventually(t, "the sessions' sandboxes go", func() bool { return len(u.sandboxes()) == 0 })
}
