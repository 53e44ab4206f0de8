package userns

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/stage"
)

func TestCheckNamesTheFix(t *testing.T) {
	for _, c := range []struct {
		system, bubblewrap, off string
		uid                     int
		fix                     string
	}{
		{"linux", "bwrap", "", 1000, ""},
		{"darwin", "bwrap", "", 1000, "--backend docker"},
		{"linux", "", "", 1000, "apt-get install bubblewrap"},
		{"linux", "bwrap", "user/max_user_namespaces", 0, "sysctl user.max_user_namespaces"},
		{"linux", "bwrap", "kernel/unprivileged_userns_clone", 1000, "sysctl kernel.unprivileged_userns_clone=1"},
		{"linux", "bwrap", "kernel/unprivileged_userns_clone", 0, ""},
	} {
		err := check(c.system, c.bubblewrap, c.uid, func(name string) string { return map[string]string{c.off: "0"}[name] })
		if (err == nil) != (c.fix == "") || !strings.Contains(hint.Of(err), c.fix) {
			t.Errorf("%+v: got %v, with the hint %q", c, err, hint.Of(err))
		}
	}
}

func TestFirstSubordinateTakesTheUsersFirstWholeRange(t *testing.T) {
	for table, want := range map[string]int{
		"other:100000:65536\r\nzoe:165536:65536\r\n": 165536,
		"zoe:100000:1000\n1000:200000:65536":         200000,
		"zoe:0:65536\nzoe:4294967000:65536\nzoe:x:y": 0,
	} {
		if got := firstSubordinate(table, []string{"1000", "zoe"}); got != want {
			t.Errorf("%q: got %d, want %d", table, got, want)
		}
	}
}

func FuzzSubordinateIDsLeaveOutRoot(f *testing.F) {
	f.Add("zoe:100000:65536\n")
	f.Fuzz(func(t *testing.T, table string) {
		first := firstSubordinate(table, []string{"zoe"})
		if first == 0 {
			return
		}
		next := 0
		for line := range strings.Lines(Identity{Kind: Subordinate}.mapping(1234, first)) {
			var inside, outside, count int
			if _, err := fmt.Sscan(line, &inside, &outside, &count); err != nil || inside != next || outside <= 0 || outside+count >= 1<<32 {
				t.Fatalf("%q gives the line %q", table, line)
			}
			next += count
		}
		if next != stage.IDCount {
			t.Fatalf("%q maps %d IDs", table, next)
		}
	})
}
