package filetree

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// twinImages returns disks with the same files, as containers of one image have.
func twinImages(t *testing.T, count int) (disks []Disk) {
	for range count {
		root, err := filepath.EvalSymlinks(t.TempDir())
		must(t, err)
		for _, name := range []string{"bin/untouched", "bin/edited", "bin/deleted", "lib/moved/inner", "was/a/folder", "volume/hidden"} {
			path := filepath.Join(root, name)
			must(t, os.MkdirAll(filepath.Dir(path), 0o755))
			must(t, os.WriteFile(path, []byte("content of "+name), 0o644))
			must(t, os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)))
		}
		must(t, os.Link(root+"/bin/untouched", root+"/bin/untouched-too"))
		must(t, os.WriteFile(root+"/ld.so.cache", []byte("made for this container"), 0o644))
		must(t, os.Chtimes(root+"/ld.so.cache", time.Time{}, time.Unix(1e9+1+int64(len(disks)), 0)))
		disks = append(disks, Disk{Root: root})
	}
	time.Sleep(settleTime) // before that, files have no stamp
	return disks
}

func TestChangesAreReplayedOnAFreshImage(t *testing.T) {
	t.Parallel()
	disks := twinImages(t, 4)
	used, scope := disks[0].Root, Scope{Exclude: []string{"/volume"}}
	baseline, err := Baseline(disks[0], scope, time.Unix(1e9+1, 0))
	must(t, err)
	must(t, errors.Join(
		os.WriteFile(used+"/bin/edited", []byte("edited"), 0o644), os.Remove(used+"/bin/deleted"), os.Rename(used+"/lib/moved", used+"/lib/here"),
		os.RemoveAll(used+"/was"), os.Symlink("bin", used+"/was"), os.WriteFile(used+"/new\xff", []byte("new"), 0o4755), os.Link(used+"/new\xff", used+"/twin"),
		os.Mkdir(used+"/mounted", 0o755), os.WriteFile(used+"/mounted/file", []byte("under a later mount"), 0o644), os.WriteFile(used+"/z", []byte("last"), 0o600),
	))
	var changes bytes.Buffer
	must(t, WriteChanges(disks[0], scope, baseline, &changes))
	if strings.Contains(changes.String(), "content of bin/untouched") {
		t.Error("the changes hold a file of the image")
	}
	replay := func(on Disk, scope Scope, size int) error {
		return Replay(on, scope, io.NewSectionReader(bytes.NewReader(changes.Bytes()), 0, int64(size)))
	}
	scope.Exclude = append(scope.Exclude, "/mounted")
	must(t, replay(disks[1], scope, changes.Len()))
	want, got := scan(t, disks[0], scope).entries, scan(t, disks[1], scope).entries
	for _, entries := range [][]Entry{want, got} {
		for i := range entries {
			entries[i].Stamp = 0
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("replayed:\n%+v\nwant:\n%+v", got, want)
	}
	if _, err := os.Stat(disks[1].Root + "/volume/hidden"); err != nil {
		t.Errorf("a replay entered a volume: %v", err)
	}
	must(t, os.Chtimes(disks[2].Root+"/bin/untouched", time.Time{}, time.Unix(2e9, 0)))
	if err := replay(disks[2], scope, changes.Len()); !errors.Is(err, ErrOtherImage) {
		t.Errorf("on another image: %v", err)
	}
	if err := replay(disks[3], scope, changes.Len()-20); !errors.Is(err, ErrCutShort) {
		t.Errorf("cut short: %v", err)
	}
}
