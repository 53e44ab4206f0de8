package filetree

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

func (s saved) paths() (paths []Name) {
	for _, entry := range s.entries {
		paths = append(paths, entry.Path)
	}
	return paths
}

func TestScanLeavesOutMountsAndWhatIsExcluded(t *testing.T) {
	disk := newDisk(t, "/home", "->var", "/var/login", "secret", "/var/login2", "", "/var/volume/file", "", "/var/volume/host/file", "", "/host/file", "", "/hosts", "")
	disk.Mounts = []string{"/host", "/var/volume", "/var/volume/host"}
	got := scan(t, disk, Scope{Volumes: []string{"/home/volume"}, Exclude: []string{"/home/login"}}).paths()
	if want := []Name{"/", "/home", "/hosts", "/var", "/var/login2", "/var/volume", "/var/volume/file"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestApplyLeavesAloneMountsAndWhatIsExcluded(t *testing.T) {
	for name, test := range map[string]struct {
		files   []string
		refusal string
	}{
		"tree lacks them":             {},
		"tree has others":             {files: []string{"/mnt/host/file", "theirs", "/mnt/host/new", "", "/keep/login", "theirs"}},
		"tree has links there":        {files: []string{"/mnt/host", "->../keep", "/keep/login", "->x"}},
		"tree has their other name":   {files: []string{"/alias", "secret"}},
		"link above a mount":          {[]string{"/mnt", "->keep"}, "mounted"},
		"link above what is excluded": {[]string{"/keep", "->mnt"}, "leave alone"},
		"file above what is excluded": {[]string{"/keep", "text"}, "leave alone"},
	} {
		t.Run(name, func(t *testing.T) {
			to := newDisk(t, "/mnt/host/file", "mine", "/keep/login", "secret", "/keep/stale", "", "/alias", "=>/keep/login")
			must(t, os.Chmod(to.Root+"/keep/login", 0o600))
			to.Mounts = []string{"/mnt/host"}
			foreign := func() []map[string]string {
				return []map[string]string{look(t, to.Root+"/mnt/host", nil), look(t, to.Root+"/keep/login", nil)}
			}
			before := foreign()
			_, err := scan(t, newDisk(t, test.files...), Scope{}).apply(to, Scope{Exclude: []string{"/keep/login"}})
			if (err == nil) != (test.refusal == "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
				t.Errorf("got %v, want %q", err, test.refusal)
			}
			if difference := cmp.Diff(before, foreign()); difference != "" {
				t.Error(difference)
			}
			if _, stale := os.Lstat(to.Root + "/keep/stale"); err == nil && stale == nil {
				t.Error("the file beside what is excluded has stayed")
			}
		})
	}
}

func TestHardLinkReachesOnlyTheTreesOwnFiles(t *testing.T) {
	outside := newDisk(t, "/file", "outside")
	for _, target := range []Name{"/host/file", "/in/file", "/out/file", "/out", "/missing", "/"} {
		tree := scan(t, newDisk(t, "/in", "->host", "/out", "->"+outside.Root), Scope{})
		tree.entries = append(tree.entries, Entry{Path: "/z", Kind: Hardlink, Target: target})
		to := newDisk(t, "/host/file", "the host's")
		to.Mounts = []string{"/host"}
		_, err := tree.apply(to, Scope{})
		if _, absent := os.Lstat(to.Root + "/z"); err == nil || absent == nil {
			t.Errorf("a link to %s: %v", target, err)
		}
	}
}

func TestApplyReplacesALinkInsteadOfFollowingIt(t *testing.T) {
	outside := newDisk(t, "/file", "outside")
	before := look(t, outside.Root, nil)
	to := newDisk(t, "/folder", "->"+outside.Root, "/file", "->"+outside.Root+"/file", "/stale", "->"+outside.Root)
	_, err := scan(t, newDisk(t, "/folder/file", "new", "/file", "outside"), Scope{}).apply(to, Scope{})
	if err != nil || !maps.Equal(before, look(t, outside.Root, nil)) {
		t.Errorf("%v; outside is %v", err, look(t, outside.Root, nil))
	}
}

func TestApplyPartsFilesThatTheTreeDoesNotLink(t *testing.T) {
	from, to := newDisk(t, "/a", "same", "/b", "same"), newDisk(t, "/a", "same", "/b", "=>/a")
	for _, name := range []string{from.Root + "/a", from.Root + "/b", to.Root + "/a"} {
		must(t, os.Chtimes(name, time.Time{}, time.Unix(1, 0)))
	}
	_, err := scan(t, from, Scope{}).apply(to, Scope{})
	if difference := cmp.Diff(look(t, from.Root, nil), look(t, to.Root, nil)); err != nil || difference != "" {
		t.Error(err, difference)
	}
}

func TestZerosBecomeHoles(t *testing.T) {
	from, to := newDisk(t, "/sparse", "head"), newDisk(t)
	must(t, os.Truncate(from.Root+"/sparse", 4<<20))
	_, err := scan(t, from, Scope{}).apply(to, Scope{})
	must(t, err)
	var original, made unix.Stat_t
	must(t, unix.Stat(from.Root+"/sparse", &original))
	must(t, unix.Stat(to.Root+"/sparse", &made))
	if made.Size != original.Size || (made.Blocks-original.Blocks)*512 > 2*bufferSize {
		t.Errorf("%d bytes take %d blocks", made.Size, made.Blocks)
	}
}

func TestOnlyChangedFilesAreReadAgain(t *testing.T) {
	disk := newDisk(t, "/edited", "one", "/replaced", "one", "/same", "one", "/spare", "two")
	stamps := func() (known []uint64) {
		for _, entry := range scan(t, disk, Scope{}).entries {
			known = append(known, entry.Stamp)
		}
		return known
	}
	old := time.Unix(1, 0)
	for _, name := range []string{"/edited", "/replaced", "/spare"} {
		must(t, os.Chtimes(disk.Root+name, old, old))
	}
	time.Sleep(settleTime)
	known := stamps()
	if moved := scan(t, disk, Scope{}, known...).moved; moved != nil {
		t.Errorf("read %q again", moved)
	}

	// Neither the size nor the time of modification gives these away.
	must(t, os.WriteFile(disk.Root+"/edited", []byte("two"), 0))
	must(t, os.Chtimes(disk.Root+"/edited", old, old))
	must(t, os.Rename(disk.Root+"/spare", disk.Root+"/replaced"))
	changed := time.Now()
	// A file that has only just changed is read even if the last scan saw it.
	for _, known := range [][]uint64{known, stamps()} {
		moved := scan(t, disk, Scope{}, known...).moved
		if !slices.Equal(moved, []Name{"/edited", "/replaced"}) && time.Since(changed) < settleTime/2 {
			t.Errorf("read %q", moved)
		}
	}
	time.Sleep(settleTime)
	if moved := scan(t, disk, Scope{}, known...).moved; !slices.Equal(moved, []Name{"/edited", "/replaced"}) {
		t.Errorf("later, read %q", moved)
	}
}
