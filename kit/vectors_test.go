package kit_test

import (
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
			dir := t.TempDir()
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
	args := readValues(t, dir+"/args")
	var sources []kit.Source
	for _, reference := range references {
		source, err := kit.Load(t.Context(), reference, kit.LoadOptions{Dir: dir, Args: args})
		if err != nil {
			return describeError(err)
		}
		sources = append(sources, source)
	}
	if action == "validate" {
		opened, err := kit.Open(sources[0], kit.OpenOptions{Args: args})
		if err != nil {
			return describeError(err)
		}
		return strings.TrimSpace("valid\n"+opened.Warnings.Error()) + "\n"
	}
	plan, err := kit.Compose(sources, kit.ComposeOptions{Args: args})
	if err != nil {
		return describeError(err)
	}
	var out strings.Builder
	for _, change := range kit.Diff(nil, plan) {
		fmt.Fprintf(&out, "%s: %s [%s]\n", change.Area, change.Text, change.Kit)
	}
	for _, warning := range plan.Warnings {
		fmt.Fprintf(&out, "warning: %s\n", warning)
	}
	return out.String()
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

// TestOtherPeoplesKits checks the v2 kits of a collection kept beside the
// repository, because their licences are their authors' own.
func TestOtherPeoplesKits(t *testing.T) {
	const collection = "../../shared/kits"
	index, err := os.ReadFile(collection + "/INDEX.tsv")
	if errors.Is(err, os.ErrNotExist) {
		t.Skip("there is no collection of kits at " + collection)
	}
	must(t, err)
	checked := 0
	for line := range strings.Lines(string(index)) {
		columns := strings.Split(line, "\t")
		if len(columns) < 3 || columns[2] != "2" {
			continue
		}
		checked++
		t.Run(columns[0], func(t *testing.T) {
			source := load(t, collection+"/"+columns[0])
			opened, err := kit.Open(source, kit.OpenOptions{})
			if valid := columns[1] == "valid"; valid != (err == nil) {
				t.Fatalf("want %s, got: %v", columns[1], err)
			}
			if err != nil {
				if !strings.Contains(err.Error(), "in v2") {
					t.Errorf("the refusal names no v2 key:\n%v", err)
				}
				return
			}
			if opened.Info.Kind == spec.KindMixin {
				compose(t, load(t, "claude"), source)
			} else {
				compose(t, source)
			}
		})
	}
	if checked == 0 {
		t.Error("the index lists no v2 kit")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

func load(t *testing.T, reference string) kit.Source {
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
