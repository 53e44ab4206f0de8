package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func shieldedProject(t *testing.T) string {
	root := realPath(t.TempDir())
	for _, name := range []string{".git/hooks/x", "a/b/.env", "keys/deep/k", "deps/.env", "conf/app.yml", "linked/.git"} {
		name = filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, nil, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestCoversLieOnlyOnWhatExists(t *testing.T) {
	root := shieldedProject(t)
	shield := Shield{
		Hidden:  []string{root + "/a/b/.env", root + "/keys", root + "/keys/deep/k", root + "/deps/.env", root + "/gone/.env"},
		Private: []string{root + "/deps"},
	}
	for _, c := range []struct {
		mounts []Mount
		want   string
	}{
		{[]Mount{{Source: root, Target: "/w"}}, "/w/.git=./.git /w/.git/hooks=./.git/hooks:ro /w/a=./a /w/a/b=./a/b /w/a/b/.env=/m/file:ro /w/keys=/m/folder:ro"},
		{[]Mount{{Source: root, Target: "/w", ReadOnly: true}, {Source: root + "/a", Target: "/x", ReadOnly: true}}, "/w/a/b/.env=/m/file:ro /w/keys=/m/folder:ro /x/b/.env=/m/file:ro"},
		{[]Mount{{Source: root + "/linked", Target: "/w"}, {Source: root + "/conf/app.yml", Target: "/w/sub/app.yml", ReadOnly: true}}, "/w/.git=./linked/.git:ro /w/sub=./linked/sub"},
	} {
		covers, err := Config{Instance: Instance{Mounts: c.mounts}, Shield: shield}.planCovers("/m")
		var got []string
		for _, cover := range covers {
			got = append(got, cover.Target+"="+strings.Replace(cover.Source, root, ".", 1)+map[bool]string{true: ":ro"}[cover.ReadOnly])
		}
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%v:\ngot  %v, %v\nwant %s", c.mounts, got, err, c.want)
		}
	}
}

func TestContradictoryShieldIsRefused(t *testing.T) {
	root := shieldedProject(t)
	mounts := []Mount{{Source: root, Target: "/w"}, {Source: root + "/keys/deep", Target: "/k", ReadOnly: true}, {Source: root + "/conf", Target: "/w/a/b", ReadOnly: true}}
	for _, c := range []struct {
		shield Shield
		want   string
	}{
		{Shield{Hidden: []string{root + "/keys"}}, "keys/deep is a workspace"},
		{Shield{Private: []string{root + "/a"}}, "conf is a workspace"},
		{Shield{Hidden: []string{root + "/deps"}, Private: []string{root + "/deps"}}, "both hidden and private"},
		{Shield{Private: []string{root + "/gone"}}, "is missing"},
		{Shield{Private: []string{root + "/deps/.env"}}, "not a real folder"},
	} {
		if err := c.shield.Check(mounts); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v: got %v, want %q", c.shield, err, c.want)
		}
	}
}
