package e2e

import (
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	_ "modernc.org/sqlite"
)

// release returns the user with an sbx that has this version, as has a daemon that it starts.
func (u *user) release(version string) *user { return u.with("XDG_SBX_TEST_VERSION=" + version) }

func TestNewerReleaseTakesOverWithSandboxesIntact(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		old, next := u.release("v1.9.0"), u.release("v1.10.0")
		site, key := u.internet().https(hello, "api.acme.test"), newKey()
		old.create("box", "--kit", u.mixin("acme", acmeKit), "--yes", "-e", "ACME_KEY="+key)
		var output strings.Builder
		working := old.command("exec", "box", "sh", "-c", "echo before; touch began; until [ -e end ]; do sleep 0.1; done; curl -sS "+site.url("api.acme.test"))
		working.Stdout = &output
		check(t, working.Start())
		creating := old.command("create", "shell", ".", "--name", "slow", "--yes", "--kit",
			u.mixin("slow", `setup: {install: [{command: 'cd "$WORKSPACE_DIR"; touch installing; until [ -e installed ]; do sleep 0.1; done'}]}`))
		check(t, creating.Start())
		eventually(t, "both to begin", func() bool {
			return exists(filepath.Join(u.work, "began")) && exists(filepath.Join(u.work, "installing"))
		})

		contains(t, next.run("ls").stderr, "another build (v1.9.0")
		writeFile(t, filepath.Join(u.work, "installed"), "")
		check(t, creating.Wait())

		var commands sync.WaitGroup
		said := make([]string, 4)
		for i := range said {
			commands.Go(func() {
				done := next.run("exec", "slow", "true")
				equal(t, done.String(), done.code, 0)
				said[i] = done.stderr
			})
		}
		commands.Wait()
		equal(t, "takeovers", strings.Count(strings.Join(said, ""), "upgraded the daemon from v1.9.0 to v1.10.0"), 1)
		writeFile(t, filepath.Join(u.work, "end"), "")
		check(t, working.Wait())
		equal(t, "the command that ran throughout", output.String(), "before\nhello")
		equal(t, "its secret", site.lastHeader("Authorization"), "Bearer "+key)

		contains(t, old.run("ls").stderr, "another build (v1.10.0", "use the newer sbx")
		old.refused([]string{"daemon", "restart"}, "is newer than this sbx")
	})
}

func TestStateOfANewerReleaseIsRefusedUntouched(t *testing.T) {
	u := newUser(t)
	u.setSecret("acme", newKey())
	u.putNote("shop", "a.md", "text")
	for _, command := range []string{"api-key create ci", "mcp add local --command true", "usage", "audit", "deployment ls", "daemon stop"} {
		u.must(strings.Fields(command)...)
	}
	writeFile(t, filepath.Join(u.state, "agents", "caller.json"), `{"version": 1}`)
	newerDatabase := func(path string) {
		db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path}).String())
		check(t, err)
		_, err = db.Exec("PRAGMA user_version = 999")
		check(t, err)
		check(t, db.Close())
	}
	newer := func(content string) func(string) { return func(path string) { writeFile(t, path, content) } }
	for name, file := range map[string]struct {
		upgrade  func(path string)
		commands []string
	}{
		"state.db":             {newerDatabase, []string{"ls", "daemon recover"}},
		"audit.db":             {newerDatabase, []string{"ls"}},
		"layout-version":       {newer("999\n"), []string{"ls", "settings set sandbox.idleStop 1h"}},
		"settings.json":        {newer(`{"version": 999}`), []string{"settings set sandbox.idleStop 1h"}},
		"secrets/index.json":   {newer(`{"version": 999}`), []string{"secret rm acme -f"}},
		"api-keys.json":        {newer(`{"version": 999, "keys": 1}`), []string{"api-key create other"}},
		"mcp-servers.json":     {newer(`{"version": 999, "servers": 1}`), []string{"mcp add other --command true"}},
		"memory.db":            {newerDatabase, []string{"memory ls"}},
		"usage.db":             {newerDatabase, []string{"usage"}},
		"timeline/anchor.json": {newer(`{"version": 999}`), []string{"audit"}},
		"agents/objects.db":    {newerDatabase, []string{"deployment ls"}},
		"agents/caller.json":   {newer(`{"version": 999}`), []string{"deployment ls"}},
	} {
		path := filepath.Join(u.state, name)
		ours := readFile(t, path)
		file.upgrade(path)
		theirs := readFile(t, path)
		u.refused(strings.Fields(file.commands[0]), "newer release", "upgrade sbx")
		for _, command := range file.commands[1:] {
			u.run(strings.Fields(command)...)
		}
		u.must("daemon", "stop")
		equal(t, name+" is untouched", readFile(t, path) == theirs, true)
		check(t, os.WriteFile(path, []byte(ours), 0o600))
	}
	contains(t, u.must("secret", "ls"), "acme")
}
