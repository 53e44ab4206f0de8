package kit_test

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/spec"
)

// TestOtherPeoplesKits checks a collection kept beside the repository, because
// the kits' licences are their authors' own.
func TestOtherPeoplesKits(t *testing.T) {
	const collection = "../../shared/kits"
	index, err := os.ReadFile(collection + "/INDEX.tsv")
	if errors.Is(err, os.ErrNotExist) {
		t.Skip("there is no collection of kits at " + collection)
	}
	must(t, err)
	rows := strings.Split(strings.TrimSpace(string(index)), "\n")[1:]
	if len(rows) == 0 {
		t.Fatal("the index lists no kit")
	}
	for _, row := range rows {
		columns := strings.Split(row, "\t")
		t.Run(columns[0], func(t *testing.T) {
			source := load(t, collection+"/"+columns[0])
			opened, err := kit.Open(source, kit.OpenOptions{})
			if valid := columns[1] == "valid"; valid != (err == nil) {
				t.Fatalf("want %s, got: %v", columns[1], err)
			}
			if err != nil {
				if columns[2] == "2" && !strings.Contains(err.Error(), "in v2") {
					t.Errorf("the refusal names no v2 key:\n%v", err)
				}
				return
			}
			agent := agentFor(t, opened.Spec)
			plan := compose(t, append(agent, source)...)
			if !opened.Spec.FromV1() {
				return
			}
			var problems spec.Problems
			if source.Spec, problems = spec.Migrate(source.SpecName, source.Spec); problems.Invalid() {
				t.Fatal(problems)
			}
			if migrated, err := kit.Open(source, kit.OpenOptions{}); err != nil || migrated.Spec.FromV1() {
				t.Fatalf("the migrated kit is no valid v2 kit: %v", err)
			}
			ignored := gocmp.Options{cmpopts.IgnoreFields(kit.Info{}, "Digest"), cmpopts.IgnoreFields(kit.Plan{}, "Warnings")}
			if diff := gocmp.Diff(plan, compose(t, append(agent, source)...), ignored); diff != "" {
				t.Errorf("(-v1 +migrated):\n%s", diff)
			}
		})
	}
}

// agentFor returns the agent that a mixin needs, and nothing for a sandbox kit.
func agentFor(t *testing.T, s *spec.Spec) []kit.Source {
	t.Helper()
	if s.Kind == spec.KindSandbox {
		return nil
	}
	name := cmp.Or(s.Requires.Agent, s.Extends, "shell")
	if slices.Contains(kit.Builtins(), name) {
		return []kit.Source{load(t, name)}
	}
	return []kit.Source{sandboxKit(name, "extends: shell")}
}
