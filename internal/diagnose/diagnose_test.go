package diagnose

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/version"
)

type fakeDaemon struct {
	otherBuild bool
	health     api.Health
	err        error
}

func (f fakeDaemon) Daemon(context.Context) (described api.Daemon, err error) {
	if !f.otherBuild {
		described.Version, described.Revision = version.Current()
	}
	return described, f.err
}

func (f fakeDaemon) Health(context.Context, api.HealthRequest) (api.Health, error) {
	return f.health, nil
}

func expect(t *testing.T, c Check, status Status, message, fix string) {
	t.Helper()
	if c.Status != status || !strings.Contains(c.Message, message) || !strings.Contains(c.Hint, fix) {
		t.Errorf("got %+v, want %s with %q and the fix %q", c, status, message, fix)
	}
}

func TestEachFaultIsNamedWithItsFix(t *testing.T) {
	sandbox := func(status string, box api.SandboxHealth) fakeDaemon {
		box.Name, box.Status = "box", status
		return fakeDaemon{health: api.Health{Sandboxes: []api.SandboxHealth{box}}}
	}
	for name, test := range map[string]struct {
		daemon       fakeDaemon
		file         string // in the state folder, to be damaged
		env          map[string]string
		id           string
		status       Status
		message, fix string
	}{
		"no engine":          {id: "engine", status: Fail, message: "no Docker engine is running", fix: "start Docker"},
		"bad engine":         {env: map[string]string{"DOCKER_HOST": "nonsense://me:hunter2@x"}, id: "engine", status: Fail, message: "DOCKER_HOST", fix: "unix://"},
		"no daemon":          {daemon: fakeDaemon{err: errors.New("could not start")}, id: "daemon", status: Fail, message: "could not start", fix: "daemon.log"},
		"what needs one":     {daemon: fakeDaemon{err: errors.New("could not start")}, id: "secrets", status: Skip},
		"nothing to compare": {id: "sandboxes", status: Skip},
		"old daemon":         {daemon: fakeDaemon{otherBuild: true}, id: "daemon", status: Warn, message: "another build", fix: "sbx daemon restart"},
		"damaged state":      {file: "state.db", id: "state", status: Fail, message: "state.db: the file is damaged", fix: "sbx daemon recover"},
		"damaged log":        {file: "audit.db", id: "state", status: Fail, message: "audit.db: the file is damaged", fix: "sbx daemon recover"},
		"damaged memory":     {file: "memory.db", id: "state", status: Fail, message: "memory.db: the file is damaged", fix: "sbx memory pull"},
		"damaged usage":      {file: "usage.db", id: "state", status: Fail, message: "usage.db: the file is damaged", fix: "count from 0"},
		"damaged agents":     {file: "agents/objects.db", id: "state", status: Fail, message: "objects.db: the file is damaged", fix: "sbx apply"},
		"no state folder":    {env: map[string]string{"SBX_HOME": os.DevNull + "/sbx"}, id: "state", status: Fail, fix: "SBX_HOME"},
		"damaged settings":   {file: "settings.json", id: "settings", status: Fail, message: "settings.json"},
		"silent guest": {daemon: sandbox(running, api.SandboxHealth{GuestError: &api.Error{Message: "silent", Next: "restart it"}}),
			id: "guest", status: Fail, message: "box: silent", fix: "restart it"},
		"no capture": {daemon: sandbox(running, api.SandboxHealth{Uncaptured: "no\x1b[2J nftables"}),
			id: "capture", status: Warn, message: `no\x1b[2J nftables`, fix: "modprobe"},
		"nothing running": {daemon: sandbox("stopped", api.SandboxHealth{}), id: "capture", status: Skip, message: "running sandbox"},
		"locked keyring": {daemon: fakeDaemon{health: api.Health{Secrets: api.SecretHealth{Read: 1, Errors: []*api.Error{{Message: "locked", Next: "unlock it"}}}}},
			id: "secrets", status: Fail, message: "locked", fix: "unlock it"},
		"lost container": {daemon: sandbox("missing", api.SandboxHealth{}), id: "sandboxes", status: Fail, message: "no container", fix: "sbx recreate box"},
		"lost engine":    {daemon: sandbox("unknown", api.SandboxHealth{}), id: "sandboxes", status: Fail, fix: "sbx rm -f box"},
		"half removed":   {daemon: fakeDaemon{health: api.Health{Unfinished: []string{"old"}}}, id: "sandboxes", status: Warn, message: "old", fix: "restart"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			if test.file != "" {
				path := filepath.Join(folder, test.file)
				if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(strings.Repeat("damage ", 100)), 0o600)); err != nil {
					t.Fatal(err)
				}
			}
			getenv := func(name string) string {
				if value, set := test.env[name]; set {
					return value
				}
				return map[string]string{"SBX_HOME": folder, "DOCKER_HOST": "unix://" + folder + "/none"}[name]
			}
			report, byID := Run(t.Context(), getenv, test.daemon), map[string]Check{}
			for _, c := range report.Checks {
				if byID[c.ID] = c; (c.Status == Fail || c.Status == Warn) && c.Hint == "" {
					t.Errorf("%s has no fix", c.ID)
				}
			}
			expect(t, byID[test.id], test.status, test.message, test.fix)
			if encoded, err := json.Marshal(report); err != nil || strings.Contains(string(encoded), "hunter2") {
				t.Errorf("%v, %s", err, encoded)
			}
		})
	}
}

func TestDisk(t *testing.T) {
	plenty := room{bytes: 10 * little}
	for _, test := range []struct {
		state, engine room
		status        Status
		message       string
	}{
		{plenty, plenty, Pass, "20GiB is free"},
		{room{bytes: little / 2}, plenty, Warn, "only 1GiB is free for sbx's state (/state)"},
		{plenty, room{bytes: 1 << 20}, Fail, "only 1MiB is free for the engine (/engine)"},
		{room{bytes: plenty.bytes, outOfFiles: true}, plenty, Fail, "no more files"},
	} {
		var c Check
		checkDisk(&c, "/state", "/engine", func(folder string) (room, error) {
			return map[string]room{"/state": test.state, "/engine": test.engine}[folder], nil
		})
		expect(t, c, test.status, test.message, map[bool]string{true: "sbx prune"}[test.status != Pass])
	}
}

func TestGuestForAnUnknownMachine(t *testing.T) {
	var c Check
	checkGuestProgram(t.Context(), &c, home.Home{Folder: t.TempDir()}, "no/such")
	expect(t, c, Fail, "there is no guest", "linux/amd64")
}

func TestIssueHidesTheUserAndKeepsItsFence(t *testing.T) {
	c := newCheck("capture", "Capture")
	c.found(Warn, "see /home/alex/state", "```\n# Heading, via http://alex:p@ss@proxy.example.com")
	var issue strings.Builder
	if err := newReport(c).WriteIssue(&issue, "/home/alex/"); err != nil {
		t.Fatal(err)
	}
	if got := issue.String(); strings.Contains(got, "alex") || strings.Contains(got, "ss@") || !strings.Contains(got, "\n````text\nWARN") || !strings.Contains(got, "~/state") {
		t.Error(got)
	}
}
