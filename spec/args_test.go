package spec_test

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/sbx/sbx/spec"
)

func ExampleSubstitute() {
	filled, _ := spec.Substitute("files/home/.toolrc", []byte("region=${{ kit.args.region }}"), map[string]string{"region": "eu"})
	fmt.Printf("%s\n", filled)
	// Output: region=eu
}

func TestArgsAreAskedForByKitAndName(t *testing.T) {
	var asked []string
	parsed, problems := spec.Parse([]byte(header+"args: {a-b: {default: x}, c: {default: ''}, d: {required: true}}"), spec.ParseOptions{
		Args: func(kit, name string) (string, bool) {
			asked = append(asked, kit+"."+name)
			return "", name == "d"
		},
	})
	if parsed == nil || !maps.Equal(parsed.ArgValues, map[string]string{"a-b": "x", "c": "", "d": ""}) || strings.Join(asked, " ") != "k.a-b k.c k.d" {
		t.Errorf("asked for %v, got %+v, %v", asked, parsed, problems)
	}
}

func TestUnquotedPlaceholdersTakeTheirType(t *testing.T) {
	const text = `schemaVersion: "2"
kind: sandbox
name: k
args: {number: {default: "1.20"}, port: {default: 80}, flag: {default: true}}
version: ${{ kit.args.number }}
sandbox:
  image: i
  resources:
    cpu: ${{ kit.args.number }}
security:
  privileged: ${{kit.args.flag}}
ports:
  - container: 80${{ kit.args.port }}
`
	s := mustParse(t, text, nil)
	if s.Version != "1.20" || s.Sandbox.Resources.CPU != 1.2 || !s.Security.Privileged || s.Ports[0].Container != 8080 {
		t.Errorf("%+v", s)
	}
	if s := mustParse(t, text, map[string]string{"number": "null"}); s.Version != "null" || s.Sets("sandbox.resources.cpu") {
		t.Errorf("%+v", s)
	}
}

func TestValuesNeverChangeTheStructure(t *testing.T) {
	const text = header + `args: {v: {required: true}}
description: ${{ kit.args.v }}
environment:
  variables:
    QUOTED: "${{ kit.args.v }}"
    BLOCK: |-
      ${{ kit.args.v }}
setup:
  startup:
    - command:
        - echo
        - ${{ kit.args.v }}
`
	pieces := rapid.SampledFrom([]string{"\n", ": ", "- ", "[", "]", "{", "#", " ", "\t", `"`, "'", "*a", "~", "null", "1.20", "<<", "$", "${{ kit.args.v }}", "é", "\u0085", "\x7f"})
	rapid.Check(t, func(rt *rapid.T) {
		value := strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(rt, "value"), "")
		s := mustParse(rt, text, map[string]string{"v": value})
		got := append([]string{s.Description, s.Environment.Variables["QUOTED"], s.Environment.Variables["BLOCK"]}, s.Setup.Startup[0].Command...)
		if diff := cmp.Diff([]string{value, value, value, "echo", value}, got); diff != "" {
			rt.Fatal(diff)
		}
		checkMarshal(rt, s)
	})
}

func TestValuesAreLimited(t *testing.T) {
	text := header + "args: {v: {required: true}}\ndescription: " + strings.Repeat("${{kit.args.v}}", 100)
	for value, want := range map[string]string{
		strings.Repeat("x", 64<<10+1): "longer than 64 KiB",
		strings.Repeat("x", 64<<10):   "too large",
		"a\x00":                       "not UTF-8 text",
		"\xff":                        "not UTF-8 text",
	} {
		if s, problems := parseWith(text, map[string]string{"v": value}); s != nil || len(problems) != 1 || !strings.Contains(problems.Error(), want) {
			t.Errorf("want %q, got %v", want, problems)
		}
	}
}

func TestSubstitute(t *testing.T) {
	values := map[string]string{"a-b": "1", "again": "${{ kit.args.a-b }}", "empty": "", "big": strings.Repeat("x", 1<<20)}
	for text, want := range map[string]string{
		"${{kit.args.a-b}}${{ \tkit.args.a-b  }}":   "11",
		"${{ kit.args.empty }}":                     "",
		"${{ kit.args.again }}":                     "${{ kit.args.a-b }}",
		"$${{ kit.args.a-b }} $${{ x }} $$${{":      "${{ kit.args.a-b }} ${{ x }} $${{",
		"${{ github.sha }} ${{ kit.argsx }} ${{ $$": "${{ github.sha }} ${{ kit.argsx }} ${{ $$",
		"\xff\x00${{\x00\r\n":                       "\xff\x00${{\x00\r\n",
		"\xff${{ kit.args.a-b }}\r\n":               "\xff1\r\n",
	} {
		if got, problems := spec.Substitute("f", []byte(text), values); string(got) != want || problems != nil {
			t.Errorf("%q gives %q, %v", text, got, problems)
		}
	}
	for text, want := range map[string]string{
		"a\r\né ${{ kit.args.x }}":                   `f:2:3: the argument "x" is not declared`,
		"${{ kit.args.x }}\n\n ${{ kit.args.a-b\n}}": "f:3:2: this placeholder is not closed",
		"${{ kit.args.a-b }":                         "f:1:1: this placeholder is not closed",
		"${{ kit.args }}":                            "f:1:1: this placeholder is malformed",
		"${{ kit.args.1 }}":                          "f:1:1: this placeholder is malformed",
		"${{ kit.args.a-b || 'x' }}":                 "f:1:1: this placeholder is malformed",
		strings.Repeat("${{kit.args.big}}\n", 1000):  "f:5:1: the arguments' values make the text too large",
	} {
		if got, problems := spec.Substitute("f", []byte(text), values); got != nil || !problems.Invalid() || !strings.Contains(problems.Error(), want) {
			t.Errorf("%.60q gives %.60q, %v", text, got, problems)
		}
	}
}

func FuzzSubstitute(f *testing.F) {
	f.Add([]byte("$${{ a }} ${{ kit.args.v }}\n${{kit.args.w}} $$${{${{ kit.args"), "${{ kit.args.v }}")
	f.Fuzz(func(t *testing.T, content []byte, value string) {
		values, original := map[string]string{"v": value}, bytes.Clone(content)
		filled, problems := spec.Substitute("f", content, values)
		if !bytes.Equal(content, original) || !bytes.Contains(content, []byte("${{")) && !bytes.Equal(filled, content) {
			t.Fatalf("%q changed", original)
		}
		for _, problem := range problems {
			line := []rune(strings.Split(string(content), "\n")[problem.Line-1])
			if !strings.HasPrefix(string(line[problem.Column-1:]), "${{") {
				t.Fatalf("no placeholder at %v", problem)
			}
		}
		if back, problems := spec.Substitute("f", spec.Escape(content), values); !bytes.Equal(back, content) || problems != nil {
			t.Fatalf("once escaped, %q gives %q, %v", content, back, problems)
		}
	})
}

func TestParseArgs(t *testing.T) {
	clean := "---\n# note\n\nregion=eu\n  my-kit.log-level = a=b # é \nempty=\nquoted=\"x\"\nregion=us"
	want := map[string]string{"region": "us", "my-kit.log-level": "a=b # é", "empty": "", "quoted": `"x"`}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"clean": clean, "CRLF": crlf, "BOM": "\ufeff" + clean, "UTF-16": utf16} {
		if got, err := spec.ParseArgs("f", []byte(text)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
	for text, want := range map[string]string{
		"a=1\n\nhunter2":                     `f:3: a kit argument has no "="`,
		"=hunter2":                           "f:1: a kit argument's name",
		"a.b.c=hunter2":                      "f:1: a kit argument's name",
		"Kit.a=hunter2":                      "is not a kit's name",
		"a=1\nb=\xff":                        "f: line 2 is not valid UTF-8",
		strings.Repeat("#", spec.MaxBytes+1): "larger than 1 MiB",
	} {
		if _, err := spec.ParseArgs("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if name, value, err := spec.ParseArg("k.a= b=c "); name != "k.a" || value != " b=c " || err != nil {
		t.Errorf("a flag gives %q, %q, %v", name, value, err)
	}
}

func FuzzParseArgs(f *testing.F) {
	f.Add([]byte("\ufeff---\r\n# c\r\nk-1.a-b = c=d\r\ne=\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		values, err := spec.ParseArgs("f", data)
		if err != nil {
			return
		}
		text := []byte("# written back\n")
		for name, value := range values {
			text = fmt.Appendf(text, "%s=%s\n", name, value)
		}
		if again, err := spec.ParseArgs("f", text); err != nil || !maps.Equal(again, values) {
			t.Fatalf("%q reads back as %q, %v", values, again, err)
		}
	})
}
