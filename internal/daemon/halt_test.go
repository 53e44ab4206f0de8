package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/sandbox"
)

// withoutEngine returns a daemon that serves nothing, with sandboxes whose engine is away.
func withoutEngine(t *testing.T, names ...string) (d *daemon, entries []*entry) {
	h, log := home.Home{Folder: filepath.Join(t.TempDir(), "state")}, slog.New(slog.DiscardHandler)
	d = &daemon{home: h, lifetime: t.Context(), log: log, proxyLog: log, settings: settings.NewWatcher(h.SettingsFile())}
	succeed(t, h.Ensure())
	var err error
	d.store, err = store.Open(t.Context(), h.StateDatabase())
	succeed(t, err)
	t.Cleanup(func() { d.notes.close(); _ = d.store.Close() })
	succeed(t, d.assemble(t.Context()))
	for _, name := range names {
		config := sandbox.Config{Plan: new(kit.Plan), Instance: sandbox.Instance{ID: name + "-id", Name: name}}
		e := d.newEntry(store.Sandbox{Phase: store.Ready, Config: config})
		e.backend = func(context.Context) (sandbox.Backend, error) { return nil, errors.New("the engine is away") }
		e.box, err = sandbox.Open(config, sandbox.Host{Backend: e.backend})
		succeed(t, errors.Join(err, d.sandboxes.add(e)))
		t.Cleanup(e.box.Close)
		close(e.settled)
		entries = append(entries, e)
	}
	return d, entries
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestUnstoppableSandboxIsNamedAndCutUntilADeliberateStart(t *testing.T) {
	d, entries := withoutEngine(t, "stuck")
	r := httptest.NewRequest("POST", "/", nil)
	r.SetPathValue("name", "stuck")
	halted, err := d.stopAll(r)
	if err != nil || len(halted.Stopped) > 0 || !strings.Contains(halted.Failed["stuck"], "the engine is away") {
		t.Fatal(halted, err)
	}
	for _, keep := range []bool{true, false} {
		_, _ = d.startSandbox(r, api.StartRequest{KeepCut: keep}, func(sandbox.Progress) {}) // the cut comes before the engine
		succeed(t, d.loadHalts(t.Context()))
		if cut := d.halts.check(entries[0]) != nil; cut != keep {
			t.Errorf("after a start with KeepCut %v, cut is %v", keep, cut)
		}
	}

	succeed(t, d.store.Close())
	if _, err := d.stopAll(r); err == nil || !strings.Contains(err.Error(), "sandbox stuck could not be stopped") || d.halts.check(entries[0]) == nil {
		t.Errorf("with a broken store: %v", err)
	}
}

func TestForkGetsItsSourcesCommandRules(t *testing.T) {
	d, entries := withoutEngine(t, "source", "fork", "other")
	for _, name := range []string{"source", "other"} {
		_, err := d.addCommandRule(httptest.NewRequest("POST", "/", nil), api.CommandRuleRequest{Effect: policy.Deny, Pattern: name, Sandbox: name})
		succeed(t, err)
	}
	succeed(t, d.copyCommandRules(t.Context(), entries[0], entries[1]))
	d.sandboxes.remove(entries[0])
	if rules := d.commandRules(entries[1]); rules.JudgeScript("source").Allowed || !rules.JudgeScript("other").Allowed {
		t.Errorf("the fork has %v", rules)
	}
}

func TestMemoryChangeOutlastsTheStopButtonButNotItsTimeLimit(t *testing.T) {
	d, _ := withoutEngine(t)
	ctx := t.Context()
	db, err := d.notes.open(ctx)
	succeed(t, err)
	_, err = db.Ensure(ctx, "shop")
	succeed(t, err)
	folder := memory.Copy{Attachment: memory.Attachment{Store: "shop", Mode: memory.Review}, SandboxID: "id", Sandbox: "box", Run: "run"}
	_, err = db.Exchange(ctx, folder, memory.Folder{Notes: map[string][]byte{"a.md": []byte("New")}})
	succeed(t, err)
	if halted, err := d.stopAll(httptest.NewRequest("POST", "/", nil)); err != nil || halted.MemoryChanges != 1 {
		t.Fatal(halted, err)
	}
	for i, limit := range []time.Duration{time.Hour, time.Nanosecond} {
		d.expireNotes(ctx, limit)
		if waiting, err := d.queue(ctx); err != nil || len(waiting) != 1-i {
			t.Errorf("with a limit of %v, %d wait: %v", limit, len(waiting), err)
		}
	}
	if notes, err := db.Notes(ctx, "shop"); err != nil || len(notes) > 0 {
		t.Errorf("the store has %v: %v", notes, err)
	}
}
