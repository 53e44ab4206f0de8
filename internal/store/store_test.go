package store

import (
	"path/filepath"
	"testing"

	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/sandbox"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func record(id string, phase Phase) Sandbox {
	return Sandbox{Phase: phase, Config: sandbox.Config{Instance: sandbox.Instance{ID: id, Name: "box"}}}
}

func TestRemovalFreesTheNameAndCannotBeUndone(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "state.db")
	s, err := Open(ctx, path)
	must(t, err)
	must(t, s.AddSandbox(ctx, record("old", Ready), nil))
	if s.AddSandbox(ctx, record("twin", Creating), nil) == nil {
		t.Error("two sandboxes have one name")
	}
	rules := Policy{Preset: "balanced", Rules: []Rule{{Rule: policy.Rule{ID: "global"}}, {Rule: policy.Rule{ID: "own"}, SandboxID: "old"}}}
	must(t, s.SetPolicy(ctx, rules))
	must(t, s.BeginRemoval(ctx, "old"))
	// Both were under way when the removal began.
	must(t, s.UpdateSandbox(ctx, record("old", Ready), nil))
	must(t, s.SetPolicy(ctx, rules))
	must(t, s.AddSandbox(ctx, record("new", Ready), []kit.Source{{Spec: []byte("\xffbytes")}}))
	must(t, s.UpdateSandbox(ctx, record("new", Ready), nil))
	must(t, s.Close())

	s, err = Open(ctx, path)
	must(t, err)
	defer s.Close()
	for phase, id := range map[Phase]string{Ready: "new", Removing: "old"} {
		if found, err := s.Sandboxes(ctx, phase); err != nil || len(found) != 1 || found[0].Config.Instance.ID != id {
			t.Errorf("%s: %+v, %v", phase, found, err)
		}
	}
	if stored, err := s.Policy(ctx); err != nil || stored.Preset != "balanced" || len(stored.Rules) != 1 || stored.Rules[0].ID != "global" {
		t.Errorf("policy: %+v, %v", stored, err)
	}
	if kits, err := s.Kits(ctx, "new"); err != nil || string(kits[0].Spec) != "\xffbytes" {
		t.Errorf("kits: %+v, %v", kits, err)
	}
}
