package cli

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sbx/sbx/internal/memory"
)

func TestMemoryDiffHidesNothing(t *testing.T) {
	var out strings.Builder
	err := showPendingNotes(&out, []memory.Pending{{
		ID: "0a", Store: "shop", Sandbox: "box", Path: "a.md", Kind: memory.Edited,
		Current: "old\n", Content: "né\x1b[8m\U000e0041\rw\n",
	}})
	const want = `Change 0a in shop: box edited a.md, run -
--- a/a.md
+++ b/a.md
@@ -1 +1 @@
-old
+né\x1b[8m\U000e0041\rw

`
	if diff := cmp.Diff(want, out.String()); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestMemoryLogGroupsRuns(t *testing.T) {
	v := []memory.Version{{Number: 4, Run: "a"}, {Number: 3}, {Number: 2, Run: "a"}, {Number: 1}}
	if diff := cmp.Diff([][]memory.Version{{v[0], v[2]}, {v[1]}, {v[3]}}, groupByRun(v)); diff != "" {
		t.Error(diff)
	}
}
