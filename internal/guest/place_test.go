//go:build linux

package guest_test

import (
	"archive/tar"
	"bytes"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx/sbx/internal/guest/protocol"
)

type sized struct {
	name string
	size int64
}

// folderOf is the archive of a folder. It ends after the header of a huge file.
func folderOf(t *testing.T, files ...sized) io.Reader {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	must(t, w.WriteHeader(&tar.Header{Name: "top/", Typeflag: tar.TypeDir, Mode: 0o755}))
	for _, file := range files {
		must(t, w.WriteHeader(&tar.Header{Name: "top/" + file.name, Size: file.size, Mode: 0o644}))
		if file.size > 1<<20 {
			return &archive
		}
		_, err := w.Write(make([]byte, file.size))
		must(t, err)
	}
	must(t, w.Close())
	return &archive
}

func TestQuota(t *testing.T) {
	s := newSandbox(t)
	for name, test := range map[string]struct {
		quota   int64
		files   []sized
		used    int64
		refusal string
	}{
		"fills it":              {100, []sized{{"b", 30}, {"c", 10}}, 100, ""},
		"a byte over":           {100, []sized{{"b", 30}, {"c", 11}}, 60, "60B is used and 40B is left, and it needs at least 41B"},
		"replaces":              {100, []sized{{"a", 100}}, 100, ""},
		"replaces, then adds":   {100, []sized{{"a", 60}, {"b", 40}}, 100, ""},
		"shrinks while over it": {10, []sized{{"a", 50}}, 50, ""},
		"grows while over it":   {10, []sized{{"b", 1}}, 60, "0B is left"},
		"size that overflows":   {100, []sized{{"b", 1}, {"c", math.MaxInt64}}, 60, "quota"},
		"no quota":              {0, []sized{{"b", 1000}}, 1060, ""},
	} {
		// The workspace and the upload may each be named through a link.
		for _, names := range [][2]string{{"/work", "/work"}, {"/link", "/work"}, {"/work", "/link"}} {
			base := t.TempDir()
			must(t, os.Mkdir(base+"/work", 0o755))
			must(t, os.Symlink("work", base+"/link"))
			must(t, os.WriteFile(base+"/work/a", make([]byte, 60), 0o644))
			quota := protocol.Quota{Folder: base + names[0], Bytes: test.quota}
			_, err := s.CopyIn(s.ctx, protocol.CopyIn{Path: base + names[1] + "/", User: "agent", Quota: quota}, folderOf(t, test.files...))
			if (err == nil) != (test.refusal == "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
				t.Errorf("%s, %s: %v", name, names, err)
			}
			if found, err := s.Measure(s.ctx, quota.Folder); err != nil || found.Bytes != test.used {
				t.Errorf("%s, %s: %d bytes are used: %v", name, names, found.Bytes, err)
			}
		}
	}
}

func TestQuotaCountsOnlyItsFolder(t *testing.T) {
	s := newSandbox(t)
	quota := protocol.Quota{Folder: s.folder + "/work", Bytes: 1}
	_, err := s.CopyIn(s.ctx, protocol.CopyIn{Path: s.folder + "/work2", User: "agent", Quota: quota}, folderOf(t, sized{"a", 9}))
	must(t, err)
}

func TestMeasureNoticesChanges(t *testing.T) {
	s := newSandbox(t)
	var stamps []uint64
	for _, name := range []string{"", "", "/new"} {
		must(t, os.MkdirAll(s.folder+name, 0o755))
		found, err := s.Measure(s.ctx, s.folder)
		must(t, err)
		stamps = append(stamps, found.Stamp)
	}
	if stamps[0] != stamps[1] || stamps[1] == stamps[2] {
		t.Errorf("stamps %v", stamps)
	}
}

func TestPlaceMakesParentsAndJoinsFolders(t *testing.T) {
	s := newSandbox(t)
	for _, request := range []protocol.Place{{Path: "a/b", Mode: 0o710}, {Path: "a"}, {Path: "."}} {
		request.Base = s.folder
		_, err := s.Place(s.ctx, request, folderOf(t, sized{"file", 1}))
		must(t, err)
	}
	for _, name := range []string{"/a", "/a/b", "/a/b/file", "/a/file", "/file"} {
		var stat syscall.Stat_t
		must(t, syscall.Lstat(s.folder+name, &stat))
		if int(stat.Uid) != s.uid || name == "/a/b" && stat.Mode&0o777 != 0o710 {
			t.Errorf("%s is %d's, with mode %o", name, stat.Uid, stat.Mode)
		}
	}
}

func TestPlaceStaysInItsBase(t *testing.T) {
	s := newSandbox(t)
	must(t, os.Mkdir(s.folder+"/base", 0o755))
	must(t, os.Mkdir(s.folder+"/outside", 0o755))
	must(t, os.Symlink("../outside", s.folder+"/base/relative"))
	must(t, os.Symlink(s.folder+"/outside", s.folder+"/base/absolute"))
	for _, path := range []string{"..", "../outside", "../new", "relative", "relative/", "relative/.", "relative/a", "absolute/a/b"} {
		_, err := s.Place(s.ctx, protocol.Place{Base: s.folder + "/base", Path: path}, folderOf(t, sized{"file", 1}))
		beside, _ := os.ReadDir(s.folder)
		outside, _ := os.ReadDir(s.folder + "/outside")
		if err == nil || len(slices.Concat(beside, outside)) != 2 {
			t.Fatalf("%s: %v; made %v %v", path, err, beside, outside)
		}
	}
}
