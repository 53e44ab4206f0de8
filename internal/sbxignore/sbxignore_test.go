package sbxignore

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func project(t *testing.T, files ...string) string {
	root := t.TempDir()
	for _, name := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(root, name), nil, 0o644))
	}
	return root
}

func find(t *testing.T, root, patterns string) []string {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(root, Name), []byte(patterns), 0o644))
	hidden, err := Find(root, []string{filepath.Join(root, "skipped")}, 100)
	check(t, err)
	for i := range hidden {
		hidden[i] = strings.TrimPrefix(hidden[i], root+"/")
	}
	return hidden
}

func TestEverySavedFormHidesTheSame(t *testing.T) {
	root := project(t, ".env", ".env.example", "app/.env", "clés privées/a", "main.go", "skipped/.env", ".git/.env")
	const clean = ".env*\n# a comment\n\n!.env.example\nclés privées/\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	check(t, err)
	for form, text := range map[string]string{
		"clean": clean, "CRLF": windows, "BOM": "\ufeff" + clean, "UTF-16": wide,
		"spaces": strings.ReplaceAll(clean, "\n", " \t\n  "), "dot slash": strings.Replace(clean, "clés", "./clés", 1),
	} {
		if got, want := find(t, root, text), []string{".env", "app/.env", "clés privées"}; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", form, got, want)
		}
	}
}

func TestPatternsMeanWhatTheyMeanToGit(t *testing.T) {
	files := []string{"a/b/k.pem", "a/x/a/b/f", "a/k.pem", "a/keep", "b", "c/a", "c/b/k.pem", "k.pem", "{a,b}", "#x", "!x", "sp ", "x1"}
	lines := []string{
		"a", "a/", "/a", "b", "b/", "**/a/b", "a/**", "a/*", "a/**/f", "*.pem", "/*.pem", "a/**.pem", "**/b/", "c/*/k.pem", "?", "[!a]", "x[0-9]",
		"{a,b}", `\#x`, `\!x`, `sp\ `, "keep", "a/keep", "*", "*/",
	}
	root := project(t, files...)
	check(t, exec.Command("git", "init", "-q", root).Run())
	random := rand.New(rand.NewPCG(1, 2))
	cases := slices.Clone(lines)
	for range 60 {
		pick := func() string { return lines[random.IntN(len(lines))] }
		cases = append(cases, pick()+"\n"+pick()+"\n!"+pick())
	}
	for _, patterns := range cases {
		hidden := find(t, root, patterns+"\n")
		listed, err := exec.Command("git", "-C", root, "ls-files", "-z", "--others", "--exclude-from", Name).Output()
		check(t, err)
		for _, name := range files {
			ours := slices.ContainsFunc(hidden, func(outer string) bool { return strings.HasPrefix(name+"/", outer+"/") })
			if gits := !slices.Contains(strings.Split(string(listed), "\x00"), name); ours != gits {
				t.Errorf("%q: %s is hidden: %v, but to git: %v", patterns, name, ours, gits)
			}
		}
	}
}

func TestUnusableFileIsRefused(t *testing.T) {
	write := func(text string) func(string) error {
		return func(file string) error { return os.WriteFile(file, []byte(text), 0o644) }
	}
	outside := filepath.Join(project(t, "other"), "other")
	for want, create := range map[string]func(string) error{
		`line 2: "key[0-9"`:         write("ok\nkey[0-9\n"),
		`line 1: "[[:digit:]]"`:     write("[[:digit:]]"),
		"line 1 is not valid UTF-8": write("cl\xe9s\n"),
		"more than 1000 patterns":   write(strings.Repeat("x\n", maxPatterns+1)),
		"larger than 256 KiB":       write(strings.Repeat("#", maxBytes+1)),
		"not a plain file":          func(file string) error { return syscall.Mkfifo(file, 0o644) },
		"escapes":                   func(file string) error { return os.Symlink(outside, file) },
	} {
		root := t.TempDir()
		check(t, create(filepath.Join(root, Name)))
		if _, err := Find(root, nil, 1); !strings.Contains(fmt.Sprint(err), want) || !strings.Contains(fmt.Sprint(err), Name) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzLastRuleDecides(f *testing.F) {
	for _, seed := range []string{"*.pem\n!a/**", "\\{[!x]\\ ", "/\n!\n**/"} {
		f.Add(seed, "a/b")
	}
	f.Fuzz(func(t *testing.T, text, name string) {
		all, err := parse([]byte("# UTF-8\n" + text + "\nlast\n"))
		all.hide(name, true)
		if err == nil && !all.hide(name+"/last", false) {
			t.Errorf("%q undid a later rule", text)
		}
	})
}
