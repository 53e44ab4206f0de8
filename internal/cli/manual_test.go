package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/manual"
)

func TestCommandReferenceIsCurrent(t *testing.T) {
	pages := manual.Markdown(manual.Read(Commands()))
	for path, want := range pages {
		if got, _ := os.ReadFile(filepath.Join("../../docs", path)); string(got) != want {
			t.Errorf("docs/%s is stale; run: make docs", path)
		}
	}
	files, err := os.ReadDir(filepath.Join("../../docs", manual.Folder))
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		if path := manual.Folder + "/" + file.Name(); pages[path] == "" {
			t.Errorf("docs/%s describes no command; run: make docs", path)
		}
	}
}

func TestReferenceShowsHelpAsItIsWritten(t *testing.T) {
	pages := manual.Markdown(manual.Read(Commands()))
	for _, want := range []string{
		"\n## sbx policy allow network\n",
		"list of:\n\n    example.com ",
		"\n    **                 every public host\n",
		`GLOB: \* is one segment, \*\* any depth`,
		"| `--protocol tcp\\|udp` | UDP is always blocked (default tcp) |\n",
		"```sh\nsbx policy log\nsbx policy log claude-shop",
	} {
		if !strings.Contains(pages["commands/policy.md"], want) {
			t.Errorf("the policy page lacks %q", want)
		}
	}
	if strings.Contains(pages["commands/run.md"], "--detached") || pages["commands/volume.md"] != "" {
		t.Error("the reference shows what help hides")
	}
}
