package envvars

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbx/sbx/internal/hint"
)

func host(name string) (string, bool) { return "from host", name == "HOST" }

func envFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "équipe 1.env")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFileSyntax(t *testing.T) {
	for content, want := range map[string][]string{
		"\ufeffA=1\r\n\r\n# note\r\nexport B = two words \r\n": {"A=1", "B=two words"},
		"\xff\xfeA\x00=\x001\x00":                              {"A=1"},
		"A=a#b # note\nB=\nC=x=y\nexport=1":                    {"A=a#b", "B=", "C=x=y", "export=1"},
		`A='$x \n "q"' # note`:                                 {`A=$x \n "q"`},
		`A="1\n2 \"q\" \d # kept"`:                             {"A=1\n2 \"q\" \\d # kept"},
		"A=\"one\ntwo\"\nHOST # a=b\n":                         {"A=one\ntwo", "HOST=from host"},
	} {
		if got, _, err := Collect([]string{envFile(t, content)}, nil, host); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; want %q", content, got, err, want)
		}
	}
}

func TestLaterSourcesWin(t *testing.T) {
	files := []string{envFile(t, "A=1\nB=1\nC=1"), envFile(t, "B=2\nC=2")}
	got, warnings, err := Collect(files, []string{"C=3,4", "HOST", "NOT_SET", "ghp_hunter2"}, host)
	if want := []string{"A=1", "B=2", "C=3,4", "HOST=from host"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if len(warnings) != 2 || !strings.Contains(warnings[0], "NOT_SET") || strings.Contains(warnings[1], "hunter2") {
		t.Errorf("warnings = %q", warnings)
	}
}

func TestErrorsNameThePlaceAndNeverTheValue(t *testing.T) {
	check := func(err error, place string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), place) || strings.Contains(err.Error(), "hunter2") || hint.Of(err) == "" {
			t.Errorf("got %v, want an error with a hint at %s", err, place)
		}
	}
	for content, place := range map[string]string{
		"A='x\ny'\nsk-hunter2":       ".env:3:",
		"\nA=\"hunter2":              ".env:2:",
		"A='x'hunter2":               ".env:1:",
		"ABC=hunter2\x00":            ".env:1:",
		strings.Repeat("#\n", 1<<20): "1 MiB",
	} {
		_, _, err := Collect([]string{envFile(t, content)}, nil, host)
		check(err, place)
	}
	_, _, err := Collect(nil, []string{"A=1", "sk-hunter2"}, host)
	check(err, "-e number 2")
}

func TestAnyValueCanBeQuoted(t *testing.T) {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\r", `\r`)
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.String().Draw(t, "value")
		got, err := parse("f", []byte(`A="`+quote.Replace(value)+"\"\nB=1"))
		if err != nil || len(got) != 2 || got[0].value != value {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add("export A='1' # c\r\nB=\"x\\\"\ny\"\nC")
	f.Fuzz(func(t *testing.T, content string) {
		variables, err := parse("f", []byte(content))
		if err != nil && (variables != nil || !strings.HasPrefix(err.Error(), "f:")) {
			t.Fatalf("got %+v with %v", variables, err)
		}
		for _, v := range variables {
			if !validName(v.name) || v.bare && v.value != "" {
				t.Fatalf("got %+v", v)
			}
		}
	})
}
