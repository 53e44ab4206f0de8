package kit_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/spec"
)

func ExampleCompose() {
	var sources []kit.Source
	for _, reference := range []string{"claude", "../examples/team-config"} {
		source, err := kit.Load(context.Background(), reference, kit.LoadOptions{})
		if err != nil {
			log.Fatal(err)
		}
		sources = append(sources, source)
	}
	plan, err := kit.Compose(sources, kit.ComposeOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Command(true, []string{"--continue"}))
	fmt.Println(plan.Deny)
	// Output:
	// [claude --dangerously-skip-permissions --continue]
	// [{gist.github.com team-config}]
}

func sourceOf(text string, files ...kit.File) kit.Source {
	return kit.Source{Reference: "/kit", SpecName: "spec.yaml", Spec: []byte(text), Files: files}
}

func agentWith(sandbox string) kit.Source {
	return sourceOf("schemaVersion: '2'\nkind: sandbox\nname: a\nsandbox: {image: i, entrypoint: [run], " + sandbox + "}\n")
}

func TestCommand(t *testing.T) {
	for command, want := range map[string][2]string{
		"null":                              {"run x", "run x"},
		"[-d]":                              {"run -d x", "run -d x"},
		"{default: [-d], interactive: []}":  {"run -d x", "run x"},
		"{default: [-d], interactive: [i]}": {"run -d x", "run i x"},
	} {
		plan := compose(t, agentWith("command: "+command))
		got := [2]string{strings.Join(plan.Command(false, []string{"x"}), " "), strings.Join(plan.Command(true, []string{"x"}), " ")}
		if got != want {
			t.Errorf("command %s: got %q, want %q", command, got, want)
		}
	}
}

func TestAgentFirst(t *testing.T) {
	mixin, agent := sourceOf(mixinSpec), agentWith("")
	if got, ok := kit.AgentFirst("a", []kit.Source{mixin, agent}); !ok || !cmp.Equal(got, []kit.Source{agent, mixin}) {
		t.Errorf("got %v, %v", got, ok)
	}
	if _, ok := kit.AgentFirst("k", []kit.Source{mixin, agent}); ok {
		t.Error("a mixin was taken for the agent")
	}
}

func TestDiffNamesWhatChanged(t *testing.T) {
	before := compose(t, agentWith(""), sourceOf(mixinSpec+`
environment: {variables: {A: old}}
permissions: {network: {deny: [example.test]}}
setup: {install: [{command: one}, {command: two}]}`, kit.File{Path: "files/home/x", Mode: 0o644, Content: []byte("old")}))
	after := compose(t, agentWith(""), sourceOf(mixinSpec+`
environment: {variables: {A: "new\e"}}
permissions: {network: {allow: [example.test]}}
setup: {install: [{command: two}, {command: one}]}`, kit.File{Path: "files/home/x", Mode: 0o644, Content: []byte("new")}))
	want := []kit.Change{
		{Sign: "~", Area: "kit", Text: "k (content changed)", Kit: "k"},
		{Sign: "~", Area: "variable", Text: `A=new\x1b (was A=old)`, Kit: "k", Risk: "run"},
		{Sign: "+", Area: "network", Text: "allow example.test", Kit: "k", Risk: "reach"},
		{Sign: "-", Area: "network", Text: "deny example.test", Kit: "k", Risk: "reach"},
		{Sign: "~", Area: "file", Text: "~/x (content changed)", Kit: "k", Risk: "run"},
		{Sign: "~", Area: "install", Text: "the order is different"},
	}
	if diff := cmp.Diff(want, kit.Diff(before, after)); diff != "" {
		t.Error(diff)
	}
}

// drawMixins draws from few words, so that the kits often collide.
func drawMixins(t *rapid.T) ([]spec.Spec, []kit.Source) {
	word := rapid.SampledFrom([]string{"a", "b", "c"})
	words := rapid.SliceOfNDistinct(word, 0, 3, rapid.ID)
	var specs []spec.Spec
	sources := []kit.Source{agentWith("")}
	for i := range rapid.IntRange(0, 4).Draw(t, "mixins") {
		s := spec.Spec{SchemaVersion: "2", Kind: spec.KindMixin, Name: fmt.Sprint("m", i)}
		s.Environment.Variables = rapid.MapOfN(word, rapid.StringMatching(`[ -#%-~é\n]{0,8}`), 0, 3).Draw(t, "variables")
		s.Permissions.Network.Deny = words.Draw(t, "deny")
		for _, command := range words.Draw(t, "install") {
			s.Setup.Install = append(s.Setup.Install, spec.InstallStep{Command: command})
		}
		var files []kit.File
		for _, name := range words.Draw(t, "files") {
			files = append(files, kit.File{Path: "files/home/" + name, Mode: 0o644, Content: []byte(s.Name), Kit: "forged"})
		}
		text, err := json.Marshal(s)
		if err != nil {
			t.Fatal(err)
		}
		specs, sources = append(specs, s), append(sources, sourceOf(string(text), files...))
	}
	return specs, sources
}

func composeDrawn(t *rapid.T, sources []kit.Source) *kit.Plan {
	plan, err := kit.Compose(sources, kit.ComposeOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestListsAppendAndTheLastKitWins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		specs, sources := drawMixins(t)
		want, got := map[string][]string{}, map[string][]string{}
		for i, s := range specs {
			for name, value := range s.Environment.Variables {
				want["$"+name] = []string{value, s.Name}
			}
			for _, file := range sources[i+1].Files {
				want[file.Path] = []string{s.Name, s.Name}
			}
			for _, host := range s.Permissions.Network.Deny {
				want["deny"] = append(want["deny"], host, s.Name)
			}
			for _, step := range s.Setup.Install {
				want["install"] = append(want["install"], step.Command, "0", s.Name)
			}
		}
		plan := composeDrawn(t, sources)
		for _, variable := range plan.Variables {
			got["$"+variable.Name] = append(got["$"+variable.Name], variable.Value, variable.Kit)
		}
		for _, file := range plan.HomeFiles {
			got["files/home/"+file.Path] = append(got["files/home/"+file.Path], string(file.Content), file.Kit)
		}
		for _, rule := range plan.Deny {
			got["deny"] = append(got["deny"], rule.Pattern, rule.Kit)
		}
		for _, step := range plan.Install {
			got["install"] = append(got["install"], step.Command, step.User, step.Kit)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestDigestIgnoresPlaceAndStorage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, sources := drawMixins(t)
		plan := composeDrawn(t, sources)
		for i := range sources {
			sources[i].Reference = "/elsewhere"
			slices.Reverse(sources[i].Files)
		}
		data, err := json.Marshal(composeDrawn(t, sources))
		if err != nil {
			t.Fatal(err)
		}
		var stored kit.Plan
		if err := json.Unmarshal(data, &stored); err != nil {
			t.Fatal(err)
		}
		if changes := kit.Diff(plan, &stored); stored.Digest() != plan.Digest() || len(changes) > 0 {
			t.Fatalf("digests %s and %s, changes %v", plan.Digest(), stored.Digest(), changes)
		}
		if strings.Contains(string(data), `":null`) {
			t.Fatalf("an empty list is null in %s", data)
		}
	})
}

func TestDiffIsEmptyExactlyWhenDigestsAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, sources := drawMixins(t)
		_, others := drawMixins(t)
		shuffled := slices.Concat(sources[:1], rapid.Permutation(sources[1:]).Draw(t, "order"))
		plan := composeDrawn(t, sources)
		for _, other := range []*kit.Plan{composeDrawn(t, others), composeDrawn(t, shuffled)} {
			if changes := kit.Diff(plan, other); (len(changes) == 0) != (plan.Digest() == other.Digest()) {
				t.Fatalf("digests %s and %s, changes %v", plan.Digest(), other.Digest(), changes)
			}
		}
	})
}
