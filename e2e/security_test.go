package e2e

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestEveryPromiseOfTheSecurityPageHasTestsThatExist(t *testing.T) {
	declared, declaration := map[string]bool{}, regexp.MustCompile(`(?m)^func ((?:Test|Fuzz)\w+)\(`)
	check(t, filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" { // in a worktree it is a file
			return fs.SkipDir
		}
		if err == nil && strings.HasSuffix(path, "_test.go") {
			for _, match := range declaration.FindAllStringSubmatch(readFile(t, path), -1) {
				declared[match[1]] = true
			}
		}
		return err
	}))

	page, name := readFile(t, "../docs/security.md"), regexp.MustCompile(`\b(?:Test|Fuzz)[A-Z]\w*`)
	for _, test := range name.FindAllString(page, -1) {
		if !declared[test] {
			t.Errorf("docs/security.md names %s, which does not exist", test)
		}
	}
	tables := regexp.MustCompile(`(?m)^\| Promise \| Tests \|\n.*\n((?:\|.*\n)+)`).FindAllStringSubmatch(page, -1)
	if len(tables) == 0 {
		t.Fatal("docs/security.md has no table of promises")
	}
	for _, table := range tables {
		for row := range strings.Lines(table[1]) {
			if !name.MatchString(row) {
				t.Errorf("a promise has no test: %s", row)
			}
		}
	}
}
