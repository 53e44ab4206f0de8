package e2e

import (
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func TestQuotaRefusesAnUploadWhole(t *testing.T) {
	u := newUser(t)
	small := u.smallKit()
	u.refused([]string{"create", small, ".", "--quota", "1m"}, "your own folder", "--clone")
	u.refused([]string{"create", small, "--quota", "lots"}, "--quota", "500m")
	u.must("create", small, "--name", "box", "--quota", "100k")
	workspace := u.sh("box", "pwd")
	contains(t, u.sh("box", "cat ../AGENTS.md"), "belongs to this sandbox", "quota of 100KiB")
	write := func(name string, kib int) { writeFile(t, filepath.Join(u.work, name), strings.Repeat("x", kib<<10)) }

	write("first", 60)
	u.must("cp", "first", "box:"+workspace)
	write("more/a", 30)
	write("more/b", 30)
	write(path.Base(workspace)+"/c", 50)
	u.sh("box", `ln -s "$PWD" /tmp/link`)
	for _, call := range [][]string{
		{"cp", "more", "box:" + workspace},
		{"cp", "more", "box:/tmp/link"},
		{"cp", "more/.", "box:/tmp/link/"},
		{"cp", "more", "box:/tmp/link/renamed"},
		{"cp", path.Base(workspace), "box:" + path.Dir(workspace)},
	} {
		u.refused(call, "quota of 100KiB", "60KiB is used", "40KiB is left")
		equal(t, "the workspace after "+strings.Join(call, " "), u.sh("box", "ls -A"), "first")
	}
	u.must("cp", "more", "box:/tmp")
	write("first", 90)
	u.must("cp", "first", "box:"+workspace)
	contains(t, u.must("inspect", "box"), "90KiB used of 100KiB")

	u.sh("box", "cp first own")
	u.refused([]string{"cp", "more/a", "box:" + workspace}, "180KiB is used", "0B is left")
	write("first", 1)
	u.must("cp", "first", "box:"+workspace)
}
