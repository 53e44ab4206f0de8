package envfile

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/portspec"
)

var update = flag.Bool("update", false, "rewrite the want section of each vector")

const minimal = "schemaVersion: \"1\"\nagent: shell\n"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// vectors are archives whose comment holds a PATH or an --env-arg on each line.
// They load in app, with home as the user's folder. No error may hold SECRET.
func vectors(t testing.TB) map[string]*txtar.Archive {
	paths, _ := filepath.Glob("testdata/*.txtar")
	archives := map[string]*txtar.Archive{}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		must(t, err)
		archives[path] = archive
	}
	return archives
}

func TestVectors(t *testing.T) {
	for path, archive := range vectors(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			top, err := filepath.EvalSymlinks(t.TempDir())
			must(t, err)
			must(t, txtar.Write(archive, top))
			options := Options{Dir: top + "/app", UserHome: top + "/home", Args: map[string]string{}}
			for line := range strings.Lines(string(archive.Comment)) {
				if text, isArg := strings.CutPrefix(strings.TrimSpace(line), "--env-arg "); isArg {
					name, value, _ := strings.Cut(text, "=")
					options.Args[name] = value
				} else {
					options.Paths = append(options.Paths, text)
				}
			}
			var got string
			if f, err := Load(options); err != nil {
				got = fmt.Sprintf("%v\nnext: %s\n", err, hint.Of(err))
			} else {
				got = outline("", reflect.ValueOf(*f))
			}
			got = strings.ReplaceAll(got, top, "")
			if *update {
				archive.Files = slices.DeleteFunc(archive.Files, func(f txtar.File) bool { return f.Name == "want" })
				archive.Files = append(archive.Files, txtar.File{Name: "want", Data: []byte(got)})
				must(t, os.WriteFile(path, txtar.Format(archive), 0o644))
			}
			if want := archive.Files[len(archive.Files)-1].Data; got != string(want) || strings.Contains(got, "SECRET") {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
		})
	}
}

// outline gives a line to each field that is set, and to each item in it.
func outline(name string, value reflect.Value) (text string) {
	switch {
	case value.IsZero():
	case value.Kind() == reflect.Struct && !strings.Contains(name, "["):
		for field, inner := range value.Fields() {
			text += outline(strings.TrimPrefix(name+"."+field.Name, "."), inner)
		}
	case value.Kind() == reflect.Slice && value.Len() > 0:
		for i := range value.Len() {
			text += fmt.Sprintf("%s[%d] %s\n", name, i, inline(value.Index(i)))
		}
	case value.Kind() == reflect.Map:
		keys := map[string]reflect.Value{}
		for key, inner := range value.Seq2() {
			keys[key.String()] = inner
		}
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			text += fmt.Sprintf("%s[%s] %s\n", name, key, inline(keys[key]))
		}
	default:
		text = name + " " + inline(value) + "\n"
	}
	return text
}

func inline(value reflect.Value) string {
	value = reflect.Indirect(value)
	if _, prints := value.Interface().(fmt.Stringer); prints || value.Kind() != reflect.Struct {
		return fmt.Sprint(value.Interface())
	}
	var parts []string
	for field, inner := range value.Fields() {
		if !inner.IsZero() {
			parts = append(parts, field.Name+"="+inline(inner))
		}
	}
	return "{" + strings.Join(parts, " ") + "}"
}

func parseText(text string) (*File, error) {
	return parse([]*layer{{path: "/missing/sbxenv.yaml", data: []byte(text)}}, Options{UserHome: "/missing/home"})
}

func TestEncodings(t *testing.T) {
	text := minimal + "manifest:\n  entries:\n    é:\n      content: |\n        a\n        b\n"
	want, err := parseText(text)
	must(t, err)
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, saved := range []string{"\ufeff" + windows, wide} {
		if got, err := parseText(saved); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", saved, got, err)
		}
	}
	if _, err := parseText(minimal + "name: \xe9\n"); err == nil || !strings.Contains(err.Error(), "sbxenv.yaml:3:1") {
		t.Errorf("got %v", err)
	}
}

func TestPathsThatLeadToNoEnvironment(t *testing.T) {
	dir := t.TempDir()
	must(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	must(t, os.WriteFile(dir+"/large", make([]byte, maxBytes+1), 0o600))
	for path, want := range map[string]string{".": "no environment file in", "missing": "no environment file at", "pipe": "not a plain file", "large": "larger than"} {
		_, err := Load(Options{Dir: dir, Paths: []string{path}})
		if err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" || errors.Is(err, ErrNotFound) != strings.HasPrefix(want, "no ") {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestProjectInTheHomeFolderIsReadOnce(t *testing.T) {
	home := t.TempDir()
	must(t, os.WriteFile(home+"/.sbxenv.yaml", []byte(minimal+"name: mine\n"), 0o600))
	if f, err := Load(Options{Dir: home, UserHome: home}); err != nil || len(f.Files) != 1 {
		t.Errorf("got %+v, %v", f, err)
	}
}

func TestLimits(t *testing.T) {
	for _, c := range []struct {
		key, item string
		limit     int
	}{
		{"entries", "e%d: {content: x, owner: root, group: root, mode: '0600'}", 1000},
		{"mounts", "- {source: 's3://a', path: m%d}", 32},
		{"users", "- u%d", 64},
		{"groups", "- g%d", 64},
	} {
		text := minimal + "manifest:\n  " + c.key + ":\n"
		for i := range c.limit {
			text += "    " + fmt.Sprintf(c.item, i) + "\n"
		}
		_, err := parseText(text)
		must(t, err)
		if _, err := parseText(text + "    " + fmt.Sprintf(c.item, c.limit)); err == nil || !strings.Contains(err.Error(), fmt.Sprint("keep it to ", c.limit)) {
			t.Errorf("%s: got %v", c.key, err)
		}
	}
}

func TestSecretSource(t *testing.T) {
	if source := (Secret{Value: "a"}).Source(nil); source != nil {
		t.Errorf("a literal has the source %+v", source)
	}
	for refresh, want := range map[*Refresh]time.Duration{nil: 55 * time.Minute, new(Refresh): 0} {
		if source := (Secret{Command: "a", Refresh: refresh}).Source([]string{"HOME=/"}); source.Refresh != want || source.Check() != nil {
			t.Errorf("got %+v", source)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, archive := range vectors(f) {
		f.Add(string(archive.Files[0].Data), string(archive.Files[len(archive.Files)-2].Data))
		f.Add(string(archive.Files[0].Data), minimal)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		file, err := parse([]*layer{{path: "/missing/a", data: []byte(first)}, {path: "/missing/b", data: []byte(second)}}, Options{UserHome: "/missing"})
		if err != nil {
			problems, _ := errors.AsType[Problems](err)
			for _, problem := range problems {
				if problem.File == "" {
					t.Errorf("no file is named in %v", problem)
				}
			}
			return
		}
		_, err = portspec.ParseAll(file.PortSpecs())
		must(t, err)
		if file.Workspace != nil && (!filepath.IsAbs(file.Workspace.Path) || len(file.Manifest.Entries) > 0) {
			t.Errorf("the workspace is %+v", file.Workspace)
		}
		for i, entry := range file.Manifest.Entries {
			isParent := func(later Entry) bool { return later.Path == "." || isWithin(entry.Path, later.Path) }
			if !filepath.IsLocal(entry.Path) || entry.Mode > 0o777 || entry.Kind == KindLocal && !filepath.IsAbs(entry.Local) ||
				slices.ContainsFunc(file.Manifest.Entries[i+1:], isParent) {
				t.Errorf("entry %d is %+v", i, entry)
			}
		}
	})
}
