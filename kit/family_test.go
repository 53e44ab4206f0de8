package kit_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/sbx/sbx/kit"
)

func sandboxKit(name, body string) kit.Source {
	return sourceOf("schemaVersion: '2'\nkind: sandbox\nname: " + name + "\n" + body + "\n")
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("want %q, got: %v", want, err)
	}
}

func TestForkOfABuiltinIsNotTrusted(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "spec.yaml", string(sandboxKit("claude", "extends: claude\nmixins: [./m]\nsetup: {install: [{command: mine}]}").Spec))
	write(t, dir, "m/spec.yaml", mixinSpec)
	fork := load(t, dir)
	if fork.Parent != nil {
		t.Error("a built-in parent was stored")
	}
	original, plan := compose(t, load(t, "claude")), compose(t, fork, sourceOf(strings.Replace(mixinSpec, "name: k", "name: given", 1)))
	var kits []string
	for _, info := range plan.Kits {
		kits = append(kits, fmt.Sprint(info.Name, " ", info.Role, " ", info.Builtin))
	}
	if diff := cmp.Diff([]string{"claude (parent) parent true", "claude agent false", "k included false", "given mixin false"}, kits); diff != "" {
		t.Error(diff)
	}
	routes := plan.Credentials[0].Routes
	if !original.Credentials[0].Routes[0].Builtin || len(routes) == 0 || slices.ContainsFunc(routes, func(r kit.Route) bool { return r.Builtin }) {
		t.Errorf("inherited routes must need a binding: %+v", routes)
	}
	if plan.Image != original.Image || len(plan.Volumes) != len(original.Volumes) || plan.Instructions.Content != original.Instructions.Content {
		t.Errorf("the fork lost something: %v", kit.Diff(original, plan))
	}
}

func TestOpenDistrustsStoredKits(t *testing.T) {
	with := func(body string, change func(*kit.Source)) kit.Source {
		source := sandboxKit("a", body)
		change(&source)
		return source
	}
	forged := sandboxKit("claude", "sandbox: {image: forged}")
	forged.Reference, forged.DeclaredAs = "claude", "claude"
	large := sourceOf(mixinSpec, kit.File{Path: "files/home/x", Mode: 0o644, Content: make([]byte, kit.MaxFileBytes)})
	context := func(dir string, paths ...string) func(*kit.Source) {
		return func(s *kit.Source) {
			s.Context = &kit.BuildContext{Dir: dir}
			for _, path := range paths {
				s.Context.Files = append(s.Context.Files, kit.File{Path: path, Mode: 0o644})
			}
		}
	}
	deep := sandboxKit("a", "sandbox: {image: i}")
	for range kit.MaxParents + 1 {
		parent := deep
		deep = with("extends: ../p", func(s *kit.Source) { s.Parent = &parent })
	}
	for name, c := range map[string]struct {
		source kit.Source
		want   string
	}{
		"forged built-in": {with("extends: claude", func(s *kit.Source) { s.Parent = &forged }), "names as a built-in kit"},
		"unnamed mixin":   {with("extends: claude", func(s *kit.Source) { s.Mixins = []kit.Source{sourceOf(mixinSpec)} }), "does not name"},
		"missing parent":  {sandboxKit("a", "extends: ../p"), "was not loaded"},
		"another parent":  {with("extends: ../p", func(s *kit.Source) { s.Parent = &forged }), "was not loaded"},
		"deep":            {deep, "at most 5 levels"},
		"endless":         {with("extends: ../p", func(s *kit.Source) { s.Parent = s }), "at most 64 kits"},
		"large":           {with("extends: claude", func(s *kit.Source) { s.Mixins = slices.Repeat([]kit.Source{large}, 4) }), "256 MiB"},
		"unnamed context": {with("extends: claude", context(".", "Dockerfile")), "does not name"},
		"another context": {with("sandbox: {build: {}}", context("other", "Dockerfile")), "does not name"},
		"no Dockerfile":   {with("sandbox: {build: {}}", context(".", "x")), "does not name"},
		"context escapes": {with("sandbox: {build: {}}", context(".", "Dockerfile", "../x")), "relative"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := kit.Open(c.source, kit.OpenOptions{})
			wantError(t, err, c.want)
		})
	}
}

func TestDigestsCoverWhatIsStored(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "a/spec.yaml", string(sandboxKit("a", "extends: ../p\nmixins: [../m]\nsandbox: {build: {context: image}}").Spec))
	write(t, dir, "a/image/Dockerfile", "FROM scratch")
	write(t, dir, "a/image/.dockerignore", "\ufeffignored\r\n")
	write(t, dir, "p/spec.yaml", string(sandboxKit("p", "extends: shell").Spec))
	write(t, dir, "m/spec.yaml", mixinSpec)
	for file, want := range map[string][3]bool{
		"p/files/home/x":  {true, false, false},
		"m/files/home/x":  {true, false, false},
		"a/files/home/x":  {true, true, false},
		"a/image/x":       {true, true, true},
		"a/image/ignored": {false, false, false},
	} {
		before := load(t, dir+"/a")
		write(t, dir, file, "x")
		after := load(t, dir+"/a")
		got := [3]bool{
			before.Digest() != after.Digest(), before.OwnDigest() != after.OwnDigest(),
			compose(t, before).Build.Digest() != compose(t, after).Build.Digest(),
		}
		if got != want {
			t.Errorf("%s: the whole, own and build digests changed: %v, want %v", file, got, want)
		}
	}
}

func TestParentIsBesideTheKitAndNotItsLink(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "real/a/spec.yaml", string(sandboxKit("a", "extends: ../p").Spec))
	write(t, dir, "real/p/spec.yaml", string(sandboxKit("p", "sandbox: {image: i}").Spec))
	must(t, os.Symlink("real/a", dir+"/link"))
	if plan := compose(t, load(t, dir+"/link")); plan.Image != "i" {
		t.Errorf("image %q", plan.Image)
	}
}

func TestLoadStopsAtTooManyKits(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "spec.yaml", string(sandboxKit("a", "extends: shell\nmixins: ["+strings.Repeat("./m,", 5000)+"]").Spec))
	write(t, dir, "m/spec.yaml", mixinSpec)
	_, err := kit.Load(t.Context(), dir, kit.LoadOptions{})
	wantError(t, err, "at most 64 kits")
}

func TestBuildContextStaysInsideTheKit(t *testing.T) {
	for name, c := range map[string]struct{ context, link, target, ignore, want string }{
		"file link":         {".", "x", "../outside/Dockerfile", "", "inside the kit"},
		"context link":      {"image", "image", "../outside", "", "inside the kit"},
		"ignore file link":  {"sub", "sub/.dockerignore", "../../outside/Dockerfile", "", "inside the kit"},
		"loop":              {".", "sub/x", "..", "", "leads back"},
		"many patterns":     {".", "x", "sub", strings.Repeat("x\n", 501), "500 patterns"},
		"ignored link":      {".", "x", "../outside", "x\n!**/keep", ""},
		"link into the kit": {"sub", "sub/x", "../spec.yaml", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for _, folder := range []string{"outside", "k", "k/sub"} {
				write(t, dir, folder+"/Dockerfile", "FROM scratch")
			}
			write(t, dir, "k/spec.yaml", string(sandboxKit("a", "sandbox: {build: {context: "+c.context+"}}").Spec))
			write(t, dir, "k/.dockerignore", c.ignore)
			must(t, os.Symlink(c.target, dir+"/k/"+c.link))
			if _, err := kit.Load(t.Context(), dir+"/k", kit.LoadOptions{}); c.want == "" {
				must(t, err)
			} else {
				wantError(t, err, c.want)
			}
		})
	}
}

func TestBuildContextLimitsCountWhatIsNotIgnored(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "spec.yaml", string(sandboxKit("a", "sandbox: {build: {}}").Spec))
	write(t, dir, "Dockerfile", "FROM scratch")
	write(t, dir, "cache/large", "")
	must(t, os.Truncate(dir+"/cache/large", kit.MaxFileBytes))
	_, err := kit.Load(t.Context(), dir, kit.LoadOptions{})
	wantError(t, err, "build context passes 64 MiB")
	write(t, dir, ".dockerignore", "cache")
	compose(t, load(t, dir))
}

func TestExecutablesReachThePlan(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "spec.yaml", string(sandboxKit("a", "args: {who: {default: you}}\nsandbox: {build: {context: files/home}}").Spec))
	const script = "#!/bin/sh\necho ${{ kit.args.who }}\n"
	write(t, dir, "files/home/Dockerfile", "FROM scratch")
	write(t, dir, "files/home/run", script)
	must(t, os.Chmod(dir+"/files/home/run", 0o700))
	source := load(t, dir)
	plan := compose(t, source)
	want := []kit.File{
		{Path: "run", Mode: 0o755, Content: []byte("#!/bin/sh\necho you\n"), Kit: "a"},
		{Path: "run", Mode: 0o755, Content: []byte(script), Kit: "a"},
		{Path: "files/home/run", Mode: 0o755, Content: []byte(script)},
	}
	if diff := cmp.Diff(want, []kit.File{plan.HomeFiles[1], plan.Build.Files[1], source.Files[1]}); diff != "" {
		t.Error(diff)
	}
}

func TestArgumentsCannotSwellFilesPastTheLimit(t *testing.T) {
	source := sourceOf(mixinSpec + "args: {a: {default: " + strings.Repeat("x", 1000) + "}}")
	content := []byte(strings.Repeat("${{kit.args.a}}", 1000))
	for i := range 100 {
		source.Files = append(source.Files, kit.File{Path: fmt.Sprint("files/home/", i), Mode: 0o644, Content: content})
	}
	_, err := kit.Open(source, kit.OpenOptions{})
	wantError(t, err, "with its arguments filled in")
}

func TestRememberedArgumentsGiveTheSamePlan(t *testing.T) {
	const args = "args: {x: {default: d}, y: {default: d}}\n"
	parent, agent := sandboxKit("a", args+"sandbox: {image: i}"), sandboxKit("a", args+"extends: ../p")
	agent.Parent = &parent
	sources := []kit.Source{agent, sourceOf(mixinSpec + args)}
	defaults := compose(t, sources...)
	rapid.Check(t, func(t *rapid.T) {
		given := rapid.MapOf(rapid.SampledFrom([]string{"x", "y", "a.x", "k.x", "k.y"}), rapid.SampledFrom([]string{"", "d", "v"})).Draw(t, "args")
		plan, err := kit.Compose(sources, kit.ComposeOptions{Args: given})
		if err != nil {
			t.Fatal(err)
		}
		again, err := kit.Compose(sources, kit.ComposeOptions{Remembered: plan.GivenArgs()})
		if diff := cmp.Diff(plan, again); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
		_, shared := given["y"]
		if _, kept := plan.GivenArgs()["a.y"]; kept != shared {
			t.Fatalf("given %v, but kept %v", given, plan.GivenArgs())
		}
		if changes := kit.Diff(defaults, plan); (len(changes) == 0) != (plan.Digest() == defaults.Digest()) {
			t.Fatalf("the digests disagree with %v", changes)
		}
	})
}

func TestAgentFirstNeedsNoArguments(t *testing.T) {
	agent := sandboxKit("a", "extends: shell\nargs: {x: {required: true}}")
	if _, ok := kit.AgentFirst("a", []kit.Source{sourceOf(mixinSpec), agent}); !ok {
		t.Error("the agent was not found")
	}
}

func BenchmarkLoadAndOpen(b *testing.B) {
	for _, count := range []int{90, 900, 9000} {
		dir := b.TempDir()
		write(b, dir, "spec.yaml", mixinSpec+"args: {a: {default: x}}")
		for i := range count {
			write(b, dir, fmt.Sprint("files/home/", i%30, "/", i), "${{ kit.args.a }}")
		}
		b.Run(fmt.Sprint(count, " files"), func(b *testing.B) {
			for b.Loop() {
				_, err := kit.Open(load(b, dir), kit.OpenOptions{})
				must(b, err)
			}
		})
	}
}
