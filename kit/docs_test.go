package kit_test

import (
	"os"
	"strings"
	"testing"

	"github.com/sbx/sbx/kit"
)

func TestKitsInTheManualAreValid(t *testing.T) {
	page, err := os.ReadFile("../docs/kits.md")
	must(t, err)
	blocks := strings.Split(string(page), "```yaml\n")[1:]
	if len(blocks) == 0 {
		t.Fatal("the page shows no kit")
	}
	for _, block := range blocks {
		text, _, _ := strings.Cut(block, "```")
		opened, err := kit.Open(sourceOf(text), kit.OpenOptions{})
		must(t, err)
		if len(opened.Warnings) > 0 {
			t.Error(opened.Warnings)
		}
	}
}
