package kit_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/spec"
)

var update = flag.Bool("update", false, "rewrite the expected output of the vectors")

func TestVectors(t *testing.T) {
	paths, err := filepath.Glob("../testdata/kits/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			must(t, err)
			dir, err := filepath.EvalSymlinks(t.TempDir())
			must(t, err)
			var want *txtar.File
			for i, file := range archive.Files {
				if file.Name == "want" {
					want = &archive.Files[i]
				} else {
					write(t, dir, file.Name, string(file.Data))
				}
			}
			if want == nil {
				t.Fatal("the vector has no file called want")
			}
			lines := strings.Split(strings.TrimSpace(string(archive.Comment)), "\n")
			action := strings.Fields(lines[len(lines)-1])
			got := strings.ReplaceAll(runVector(t, dir, action[0], action[1:]), dir, "$DIR")
			if *update {
				want.Data = []byte(got)
				must(t, os.WriteFile(path, txtar.Format(archive), 0o644))
			}
			if diff := cmp.Diff(string(want.Data), got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func runVector(t *testing.T, dir, action string, references []string) string {
	t.Helper()
	options := kit.ComposeOptions{Args: readValues(t, dir+"/args"), Remembered: readValues(t, dir+"/remembered")}
	var sources []kit.Source
	for _, reference := range references {
		source, err := kit.Load(t.Context(), reference, kit.LoadOptions{Dir: dir, Args: options.Args, Remembered: options.Remembered})
		if err != nil {
			return describeError(err)
		}
		sources = append(sources, throughJSON(t, source))
	}
	run := map[string]func([]kit.Source, kit.ComposeOptions) (string, error){
		"validate": validateVector, "compose": composeVector, "files": filesVector,
		"resolve": resolveVector, "diff": diffVector, "add": addVector,
	}[action]
	if run == nil {
		t.Fatalf("there is no action %q", action)
	}
	out, err := run(sources, options)
	if err != nil {
		return describeError(err)
	}
	return out
}

func validateVector(sources []kit.Source, options kit.ComposeOptions) (string, error) {
	opened, err := kit.Open(sources[0], kit.OpenOptions{Args: options.Args})
	if err != nil {
		return "", err
	}
	return strings.TrimSpace("valid\n"+opened.Warnings.Error()) + "\n", nil
}

func composeVector(sources []kit.Source, options kit.ComposeOptions) (string, error) {
	plan, err := kit.Compose(sources, options)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	for _, change := range kit.Diff(nil, plan) {
		fmt.Fprintf(&out, "%s: %s [%s]\n", change.Area, change.Text, change.Kit)
	}
	for _, warning := range plan.Warnings {
		fmt.Fprintf(&out, "warning: %s\n", warning)
	}
	return out.String(), nil
}

func filesVector(sources []kit.Source, options kit.ComposeOptions) (string, error) {
	plan, err := kit.Compose(sources, options)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	list := func(place string, files []kit.File) {
		for _, file := range files {
			fmt.Fprintf(&out, "%s/%s [%s]: %q\n", place, file.Path, file.Kit, file.Content)
		}
	}
	list("home", plan.HomeFiles)
	list("workspace", plan.WorkspaceFiles)
	if plan.Build != nil {
		list("context", plan.Build.Files)
	}
	return out.String(), nil
}

func resolveVector(sources []kit.Source, options kit.ComposeOptions) (string, error) {
	resolved, err := kit.Resolve(sources[0], kit.OpenOptions{Args: options.Args})
	if err != nil {
		return "", err
	}
	text, err := json.MarshalIndent(resolved, "", "  ")
	return string(text) + "\n", err
}

func diffVector(sources []kit.Source, options kit.ComposeOptions) (string, error) {
	before, beforeErr := kit.Preview(sources[0], options)
	after, afterErr := kit.Preview(sources[1], options)
	return describeChanges(before, after), errors.Join(beforeErr, afterErr)
}

func addVector(sources []kit.Source, options kit.ComposeOptions) (string, error) {
	last := len(sources) - 1
	old, err := kit.Compose(sources[:last], kit.ComposeOptions{Args: options.Remembered})
	if err != nil {
		return "", err
	}
	plan, err := kit.Add(sources[:last], old, sources[last], options.Args)
	if problems := spec.Problems(nil); errors.As(err, &problems) {
		return describeError(err) + "hint: " + hint.Of(err) + "\n", nil
	}
	return describeChanges(old, plan), err
}

func describeChanges(before, after *kit.Plan) string {
	var out strings.Builder
	for _, change := range kit.Diff(before, after) {
		fmt.Fprintln(&out, strings.TrimSpace(fmt.Sprintf("%s %s: %s [%s] %s", change.Sign, change.Area, change.Text, change.Kit, change.Risk)))
	}
	return out.String()
}

// throughJSON copies a value as the daemon receives or stores it.
func throughJSON[T any](t *testing.T, value T) (copied T) {
	t.Helper()
	data, err := json.Marshal(value)
	must(t, err)
	must(t, json.Unmarshal(data, &copied))
	return copied
}

// readValues reads a vector's optional file of name=value lines.
func readValues(t *testing.T, path string) map[string]string {
	t.Helper()
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	must(t, err)
	values := map[string]string{}
	for line := range strings.Lines(string(text)) {
		if name, value, ok := strings.Cut(strings.TrimSuffix(line, "\n"), "="); ok {
			values[name] = value
		}
	}
	return values
}

func describeError(err error) string {
	var problems spec.Problems
	if errors.As(err, &problems) {
		return "invalid\n" + problems.Error() + "\n"
	}
	return fmt.Sprintf("error: %v\nhint: %s\n", err, hint.Of(err))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, dir, name, content string) {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

func load(t testing.TB, reference string) kit.Source {
	t.Helper()
	source, err := kit.Load(t.Context(), reference, kit.LoadOptions{})
	must(t, err)
	return source
}

func compose(t *testing.T, sources ...kit.Source) *kit.Plan {
	t.Helper()
	plan, err := kit.Compose(sources, kit.ComposeOptions{})
	must(t, err)
	return plan
}
