package e2e

import (
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestArchitecturePageHasThePackagesThatExist(t *testing.T) {
	t.Parallel()
	page := readFile(t, "../docs/architecture.md")
	table := func(heading string) string {
		_, rest, _ := strings.Cut(page, "\n| "+heading+" |")
		rows, _, _ := strings.Cut(rest, "\n\n")
		return rows
	}
	names := func(text string) (found []string) {
		for _, match := range regexp.MustCompile("`([a-z/]+)`").FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		slices.Sort(found)
		return found
	}

	folders, err := os.ReadDir("../internal")
	check(t, err)
	var internal []string
	for _, folder := range folders {
		internal = append(internal, folder.Name())
	}
	equal(t, "internal packages", strings.Join(names(table("Area")), " "), strings.Join(internal, " "))

	const module = "github.com/sbx/sbx/"
	listing, err := exec.Command("go", "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, "../...").Output()
	check(t, err)
	public, documented := map[string]string{}, map[string]string{}
	for line := range strings.Lines(string(listing)) {
		var ours []string
		for _, path := range strings.Fields(line) {
			if name, found := strings.CutPrefix(path, module); found && !strings.Contains(name, "internal/") {
				ours = append(ours, name)
			}
		}
		if path, _, _ := strings.Cut(line, " "); len(ours) > 0 && !strings.Contains(path, "/internal/") {
			public[ours[0]] = strings.Join(ours[1:], " ")
		}
	}
	for _, row := range strings.Split(table("Path"), "\n")[2:] {
		cells := strings.Split(row, "|")
		for _, name := range names(cells[1]) {
			documented[name] = strings.Join(names(cells[3]), " ")
		}
	}
	if !maps.Equal(public, documented) {
		t.Errorf("the public packages and their imports are\n%v\nand the page has\n%v", public, documented)
	}
}
