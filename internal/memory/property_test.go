package memory

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// TestMain fixes the seed of the property tests; -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func holds(all files, content string) bool {
	return slices.Contains(slices.Collect(maps.Values(all)), content)
}

// Every edit has its own content, which must last unless someone who had it in
// their folder replaced or removed it.
func TestNoEditIsLostAndHomesConverge(t *testing.T) {
	dbs, round := []*DB{newHome(t).DB, newHome(t).DB}, 0
	rapid.Check(t, func(rt *rapid.T) {
		round++
		homes := []home{{dbs[0], rt, fmt.Sprint(round)}, {dbs[1], rt, fmt.Sprint(round)}}
		var boxes []*box
		for i, h := range homes {
			h.ok(h.Ensure(t.Context(), h.store))
			boxes = append(boxes, h.box(fmt.Sprint("a", i), ReadWrite), h.box(fmt.Sprint("b", i), ReadWrite))
		}
		boxes = append(boxes, homes[0].box("w", WriteOnly))
		remote, live := homes[0].export(), map[string]bool{}
		push := func(h home) {
			if h.compare(remote).Behind == 0 {
				remote = h.export()
			}
		}
		for step := range rapid.IntRange(10, 40).Draw(rt, "steps") {
			b := boxes[rapid.IntRange(0, len(boxes)-1).Draw(rt, "box")]
			switch action := rapid.SampledFrom([]string{"write", "write", "pull", "push", "sync", "remove", "crash", "skip", "forget"}).Draw(rt, "action"); action {
			case "write", "remove":
				paths := append([]string{"n.md", "d", "d/n.md"}, slices.Sorted(maps.Keys(b.folder))...)
				path := rapid.SampledFrom(paths).Draw(rt, "path")
				for other, content := range b.folder {
					if other == path || strings.HasPrefix(other, path+"/") || strings.HasPrefix(path, other+"/") {
						delete(live, content)
						delete(b.folder, other)
					}
				}
				if action == "write" {
					b.folder[path], live[fmt.Sprint(step)] = fmt.Sprint(step), true
				}
				if rapid.Bool().Draw(rt, "at once") {
					b.sync()
				}
			case "sync":
				b.sync()
			case "crash":
				b.apply(b.exchange().Edits)
			case "skip":
				b.exchange()
			case "pull":
				b.pull(remote)
			case "push":
				push(b.home)
			case "forget":
				b.ok(b.Forget(t.Context(), b.store))
			}
		}
		for _, b := range boxes {
			b.sync()
		}
		for _, h := range append(homes, homes[0]) {
			h.pull(remote)
			push(h)
		}
		equal(rt, homes[0].export(), homes[1].export())
		final := homes[0].files()
		for content := range live {
			if !holds(final, content) {
				rt.Fatalf("the edit of step %s is lost: %v", content, final)
			}
		}
		for _, b := range boxes[:4] {
			equal(rt, b.sync().Changed, false)
			equal(rt, b.folder, final)
		}
	})
}
