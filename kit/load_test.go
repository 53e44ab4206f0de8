package kit_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
)

const mixinSpec = "schemaVersion: \"2\"\nkind: mixin\nname: k\n"

func TestLoadFollowsLinksAndNormalisesModes(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "équipe kit")
	write(t, dir, "spec.yaml", mixinSpec)
	write(t, dir, "scripts/run", "#!/bin/sh\n")
	write(t, dir, "files/home/private", "x")
	must(t, os.Chmod(dir+"/scripts/run", 0o700|os.ModeSetuid))
	must(t, os.Chmod(dir+"/files/home/private", 0o600))
	must(t, os.Symlink("../../scripts", dir+"/files/home/bin"))

	source := load(t, (&url.URL{Scheme: "file", Path: dir}).String())
	origin := kit.Origin{Kind: kit.OriginDirectory, Location: dir}
	want := kit.Source{Reference: dir, Origin: origin, SpecName: "spec.yaml", Spec: []byte(mixinSpec), Files: []kit.File{
		{Path: "files/home/bin/run", Mode: 0o755, Content: []byte("#!/bin/sh\n")},
		{Path: "files/home/private", Mode: 0o644, Content: []byte("x")},
	}}
	if diff := cmp.Diff(want, source); diff != "" {
		t.Error(diff)
	}
}

func TestLoadRefusesBadTrees(t *testing.T) {
	link := func(target string) func(string) error {
		return func(path string) error { return os.Symlink(target, path) }
	}
	fifo := func(path string) error { return syscall.Mkfifo(path, 0o644) }
	sized := func(size int64) func(string) error {
		return func(path string) error { return errors.Join(os.WriteFile(path, nil, 0o644), os.Truncate(path, size)) }
	}
	manyFiles := func(path string) error {
		err := os.Mkdir(path, 0o755)
		for i := 0; i < kit.MaxFiles && err == nil; i++ {
			err = os.Link(filepath.Join(path, "../fine"), fmt.Sprint(path, "/", i))
		}
		return err
	}
	// Ten links a level make a million paths out of seven folders.
	linkBomb := func(path string) error {
		folder := func(level int) string { return filepath.Join(path, fmt.Sprint("../../../d", level)) }
		err := errors.Join(os.Symlink("../../d0", path), os.Mkdir(folder(6), 0o755))
		for level := range 6 {
			err = errors.Join(err, os.Mkdir(folder(level), 0o755))
			for i := range 10 {
				err = errors.Join(err, os.Symlink(fmt.Sprint("../d", level+1), fmt.Sprint(folder(level), "/", i)))
			}
		}
		return err
	}
	for name, c := range map[string]struct {
		path   string
		create func(path string) error
		want   string
	}{
		"link out":      {"files/home/x", link("../../../outside"), "inside the kit"},
		"absolute link": {"files/home/x", link(t.TempDir()), "must be relative"},
		"dangling link": {"files/home/x", link("absent"), "cannot follow"},
		"link to above": {"files/home/x", link(".."), "leads back"},
		"link bomb":     {"files/home/x", linkBomb, "more than 100 links"},
		"many files":    {"files/home/x", manyFiles, "more than 10000 files"},
		"fifo":          {"files/home/x", fifo, "not a regular file"},
		"huge file":     {"files/home/x", sized(kit.MaxFileBytes + 1), "64 MiB"},
		"line break":    {"files/home/a\nb", sized(0), `a\nb: the path holds`},
		"spec fifo":     {"spec.yaml", fifo, "not a regular file"},
		"spec link out": {"spec.yaml", link("../outside"), "inside the kit"},
		"huge spec":     {"spec.yaml", sized(1 << 30), "larger than 1 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			parent := t.TempDir()
			write(t, parent, "outside", mixinSpec)
			write(t, parent, "k/spec.yml", mixinSpec+"misspelt: 1\n")
			write(t, parent, "k/files/home/fine", "")
			must(t, c.create(filepath.Join(parent, "k", c.path)))

			_, err := kit.Load(t.Context(), "./k", kit.LoadOptions{Dir: parent})
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("want %q, got: %v", c.want, err)
			}
			if c.path != "spec.yaml" && !strings.Contains(err.Error(), "spec.yml:4:1: misspelt") {
				t.Errorf("the spec's own problem is missing: %v", err)
			}
		})
	}
}

func TestLoadNotFound(t *testing.T) {
	for _, reference := range []string{"", "cluade", "./absent", ".", "file:///absent", "~/kit"} {
		_, err := kit.Load(t.Context(), reference, kit.LoadOptions{Dir: t.TempDir()})
		if !errors.Is(err, kit.ErrNotFound) || hint.Of(err) == "" {
			t.Errorf("%q: error %v, hint %q", reference, err, hint.Of(err))
		}
	}
}

func TestLoadStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := kit.Load(ctx, "../examples/team-config", kit.LoadOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestOpenDistrustsItsSource(t *testing.T) {
	plain := func(path string) kit.File { return kit.File{Path: path, Mode: 0o644} }
	for name, c := range map[string]struct {
		files []kit.File
		want  string
	}{
		"dots":            {[]kit.File{plain("files/home/../../x")}, "relative"},
		"absolute":        {[]kit.File{plain("/x")}, "relative"},
		"not UTF-8":       {[]kit.File{plain("files/home/\xff")}, "UTF-8"},
		"outside files":   {[]kit.File{plain("spec.yaml")}, "belong in"},
		"deep":            {[]kit.File{plain("files/home" + strings.Repeat("/d", 40))}, "levels deep"},
		"setuid":          {[]kit.File{{Path: "files/home/x", Mode: 0o4755}}, "must be 0644 or 0755"},
		"twice":           {[]kit.File{plain("files/home/x"), plain("files/home/x")}, "twice"},
		"file and folder": {[]kit.File{plain("files/home/x/y"), plain("files/home/x")}, "both a file and a folder"},
		"many":            {make([]kit.File, kit.MaxFiles+1), "more than 10000"},
		"large":           {[]kit.File{{Path: "files/home/x", Mode: 0o644, Content: make([]byte, kit.MaxFileBytes+1)}}, "64 MiB"},
	} {
		_, err := kit.Open(kit.Source{SpecName: "spec.yaml", Spec: []byte(mixinSpec), Files: c.files}, kit.OpenOptions{})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: want %q, got: %v", name, c.want, err)
		}
	}
}

func TestOpenNamesScriptsWithCRLF(t *testing.T) {
	opened, err := kit.Open(kit.Source{SpecName: "spec.yaml", Spec: []byte(mixinSpec), Files: []kit.File{
		{Path: "files/home/broken", Mode: 0o755, Content: []byte("#!/bin/sh\r\ntrue\r\n")},
		{Path: "files/home/notes", Mode: 0o644, Content: []byte("text\r\n")},
	}}, kit.OpenOptions{})
	must(t, err)
	if len(opened.Warnings) != 1 || !strings.HasPrefix(opened.Warnings[0].String(), "files/home/broken:1:10: this script has CRLF") {
		t.Errorf("warnings: %v", opened.Warnings)
	}
}
