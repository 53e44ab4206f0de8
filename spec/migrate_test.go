package spec_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"gopkg.in/yaml.v3"
	"pgregory.net/rapid"

	"github.com/sbx/sbx/spec"
)

// checkMigration migrates a valid v1 spec, and checks all that Migrate promises.
func checkMigration(t rapid.TB, data []byte, before *spec.Spec) []byte {
	t.Helper()
	migrated, problems := spec.Migrate("spec.yaml", data)
	if migrated == nil {
		t.Fatalf("not migrated: %v", problems)
	}
	after, problems := spec.Parse(migrated, spec.ParseOptions{})
	if after == nil || after.FromV1() || strings.Contains(problems.Error(), "deprecated v1") {
		t.Fatalf("%s\n%v", migrated, problems)
	}
	if diff := diffSpecs(before, after); diff != "" {
		t.Fatalf("%s\n(-v1 +v2):\n%s", migrated, diff)
	}
	// The YAML library is a second opinion on what is a comment.
	var document yaml.Node
	if yaml.Unmarshal(data, &document) == nil {
		for pending := []*yaml.Node{&document}; len(pending) > 0; pending = append(pending[1:], pending[0].Content...) {
			for line := range strings.Lines(pending[0].HeadComment + "\n" + pending[0].LineComment + "\n" + pending[0].FootComment) {
				if !bytes.Contains(migrated, []byte(strings.TrimSpace(line))) {
					t.Fatalf("lost the comment %q:\n%s", line, migrated)
				}
			}
		}
	}
	if again, _ := spec.Migrate("spec.yaml", migrated); !bytes.Equal(again, migrated) {
		t.Fatalf("a second migration gives:\n%s", again)
	}
	return migrated
}

func TestMigrate(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/migrate.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(archive.Files); i += 2 {
		v1, v2 := archive.Files[i], archive.Files[i+1]
		t.Run(v1.Name, func(t *testing.T) {
			got := checkMigration(t, v1.Data, mustParse(t, string(v1.Data), nil))
			if *update {
				archive.Files[i+1].Data = got
			} else if diff := cmp.Diff(string(v2.Data), string(got)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			crlf := func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")) }
			if windows, _ := spec.Migrate("", crlf(v1.Data)); !bytes.Equal(windows, crlf(got)) {
				t.Errorf("with CRLF: %q", windows)
			}
		})
	}
	if *update {
		if err := os.WriteFile("testdata/migrate.txtar", txtar.Format(archive), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestMigrateRefuses(t *testing.T) {
	for text, want := range map[string]string{
		v1Header + "setup: {}": "spec.yaml:4:1: setup: ",
		"schemaVersion: '3'":   "v3 kit",
		"kind: mixin\nname: k": "schemaVersion: is required",
		"[":                    "invalid YAML",
		v1Header + "licenses: [&a " + strings.Repeat("x", 600_000) + "]\ndescription: *a": "too large",
	} {
		if migrated, problems := spec.Migrate("", []byte(text)); migrated != nil || !strings.Contains(problems.Error(), want) {
			t.Errorf("want %q, got %.200q, %v", want, migrated, problems)
		}
	}
}

// TestOtherPeoplesSpecs reads a collection kept beside the repository, because
// its licences are its authors' own.
func TestOtherPeoplesSpecs(t *testing.T) {
	const collection = "../../shared/kits/"
	index, err := os.ReadFile(collection + "INDEX.tsv")
	if errors.Is(err, os.ErrNotExist) {
		t.Skip("there is no collection of kits at " + collection)
	}
	rows := strings.Split(strings.TrimSpace(string(index)), "\n")[1:]
	if len(rows) == 0 {
		t.Fatalf("the index lists no kit: %v", err)
	}
	for _, row := range rows {
		columns := strings.Split(row, "\t")
		t.Run(columns[0], func(t *testing.T) {
			data, err := os.ReadFile(collection + columns[0] + "/spec.yaml")
			if err != nil {
				t.Fatal(err)
			}
			parsed, problems := spec.Parse(data, spec.ParseOptions{})
			if (parsed != nil) != (columns[1] == "valid") {
				t.Fatalf("want %s, got: %v", columns[1], problems)
			}
			if parsed == nil {
				return
			}
			checkMarshal(t, parsed)
			if !parsed.FromV1() {
				return
			}
			migrated := string(checkMigration(t, data, parsed))
			// This also finds a block scalar that has lost its style.
			for line := range strings.Lines(string(data)) {
				if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") && !strings.Contains(migrated, line+"\n") {
					t.Errorf("lost the line %q", line)
				}
			}
		})
	}
}

func TestMigrateKeepsAnySpelling(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"a", "é", "🚀", " ", "  ", "\t", "\u00a0", "\u2028", "\n", "\n      ", "\n        ", "#", " # c", ":", ",", "''", `\"`, "\\\n      ", "- ", "~", "1.0", "<<", "$", "${{ kit.args.a }}",
	})
	forms := rapid.SampledFrom([]string{
		"%s", "'%s'", `"%s"`, "&a %s", "!!str %s", "&b # c\n      '%s'", "|\n      %s", "|+ # c\n      %s", ">-\n      %s", ">\n\n      %s", "|1\n      %s",
	})
	slots := []string{
		"memory: @", "network:\n  allowedDomains:\n  - @", "caps: {network: {allow: [@, b]}}", "kitDir: @",
		"commands:\n  install:\n  - command: @", "environment:\n  variables:\n    A: @", "description:\n  @",
	}
	rapid.Check(t, func(rt *rapid.T) {
		text := v1Header
		for _, slot := range rapid.Permutation(slots).Draw(rt, "order") {
			scalar := fmt.Sprintf(forms.Draw(rt, "form"), strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(rt, "text"), ""))
			longer := text + strings.Replace(slot, "@", scalar, 1) + rapid.SampledFrom([]string{"", "\n", " # d\n", "\n\n# e\n", "\n  # f\n"}).Draw(rt, "end")
			if parsed, _ := spec.Parse([]byte(longer), spec.ParseOptions{}); parsed != nil {
				text = longer
			}
		}
		parsed := mustParse(rt, text, nil)
		rt.Logf("%q", text)
		checkMigration(rt, []byte(text), parsed)
		checkMarshal(rt, parsed)
	})
}

func FuzzMigrate(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, _ := spec.Parse(data, spec.ParseOptions{})
		if parsed != nil && parsed.FromV1() {
			checkMigration(t, data, parsed)
		} else if migrated, problems := spec.Migrate("", data); (migrated == nil) != problems.Invalid() || migrated != nil && !bytes.Equal(migrated, data) {
			t.Fatalf("got %q, %v", migrated, problems)
		}
	})
}
