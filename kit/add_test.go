package kit_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/sbx/sbx/kit"
)

const addedSpec = mixinSpec + `
licenses: [MIT]
environment: {variables: {b: added}}
permissions: {network: {allow: [example.test]}}
setup: {install: [{command: added}]}
agentInstructions: {content: added}
`

func TestAddingEqualsComposing(t *testing.T) {
	added := sourceOf(addedSpec)
	rapid.Check(t, func(t *rapid.T) {
		_, sources := drawMixins(t)
		old := composeDrawn(t, sources)
		plan, err := kit.Add(sources, old, added, nil)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(composeDrawn(t, append(sources, added)), plan); diff != "" {
			t.Fatal(diff)
		}
		if diff := cmp.Diff(composeDrawn(t, sources), old); diff != "" {
			t.Fatalf("the old plan changed:\n%s", diff)
		}
	})
}

func TestAddKeepsWhatAnOlderBuiltinGave(t *testing.T) {
	sources := []kit.Source{sandboxKit("fork", "extends: claude")}
	old := throughJSON(t, compose(t, sources...))
	old.Image, old.Volumes, old.Install, old.Kits[0].Digest = "older", old.Volumes[:1], nil, "sha256:older"

	plan, err := kit.Add(sources, old, sourceOf(addedSpec+"requires: {agent: claude}"), nil)
	must(t, err)
	for _, change := range kit.Diff(old, plan) {
		if change.Sign != "+" || change.Kit != "k" {
			t.Errorf("more than the mixin changed: %+v", change)
		}
	}
	if want := []kit.InstallStep{{Command: "added", User: "0", Kit: "k"}}; !cmp.Equal(want, plan.Install) {
		t.Errorf("install steps: %+v", plan.Install)
	}
}
