package filetree

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// Few names and contents make two trees meet often. These names sort on both sides of "/".
func drawName(t *rapid.T) string {
	return rapid.SampledFrom([]string{"a", "a.b", "a0", "\xff%41\n"}).Draw(t, "name")
}

func drawContent(t *rapid.T) []byte {
	switch rapid.IntRange(0, 19).Draw(t, "content") {
	case 18:
		return slices.Concat([]byte("head"), make([]byte, 2*bufferSize))
	case 19:
		return bytes.Repeat([]byte{1}, bufferSize)
	}
	return []byte(rapid.SampledFrom([]string{"same", "SAME", ""}).Draw(t, "text"))
}

func drawTree(t *rapid.T, root string) {
	folders, files, all := []string{root}, []string{}, []string{root}
	for range rapid.IntRange(0, 14).Draw(t, "count") {
		name := rapid.SampledFrom(folders).Draw(t, "folder") + "/" + drawName(t)
		if slices.Contains(all, name) {
			continue
		}
		switch kind := rapid.SampledFrom([]Kind{File, Hardlink, Folder, Symlink, Pipe}).Draw(t, "kind"); {
		case kind == Folder:
			must(t, os.Mkdir(name, 0o755))
			folders = append(folders, name)
		case kind == Symlink:
			must(t, os.Symlink(rapid.SampledFrom([]string{"a", ".", "\xfe/missing"}).Draw(t, "target"), name))
		case kind == Pipe:
			must(t, unix.Mkfifo(name, 0o644))
		case kind == Hardlink && len(files) > 0:
			must(t, os.Link(rapid.SampledFrom(files).Draw(t, "first"), name))
		default:
			must(t, os.WriteFile(name, drawContent(t), 0o644))
			files = append(files, name)
		}
		all = append(all, name)
	}
	for _, name := range all {
		drawDetails(t, name)
	}
}

// drawDetails gives other owners, and modes that lock the owner out, only under root.
func drawDetails(t *rapid.T, name string) {
	info, err := os.Lstat(name)
	must(t, err)
	mode := rapid.SampledFrom([]uint32{0o755, 0o4755, 0o2750, 0o1777, 0}).Draw(t, "mode")
	if os.Getuid() == 0 {
		owner := rapid.SampledFrom([]Owner{{0, 0}, {1000, 1000}, {1000, 7}, {7, 1000}}).Draw(t, "owner")
		must(t, os.Lchown(name, int(owner.UID), int(owner.GID)))
	} else {
		mode |= 0o700
	}
	if info.Mode().Type() != os.ModeSymlink {
		must(t, unix.Chmod(name, mode))
	}
	if at := rapid.IntRange(-3, 2).Draw(t, "attribute"); at >= 0 && (info.Mode().IsRegular() || info.IsDir() && at < 2) {
		capability := slices.Concat([]byte{0, 0, 0, 2, rapid.ByteRange(1, 2).Draw(t, "value")}, make([]byte, 15))
		if err := unix.Lsetxattr(name, attributeNames()[at], capability, 0); !errors.Is(err, unix.ENOTSUP) && !errors.Is(err, unix.EPERM) {
			must(t, err)
		}
	}
	modified := unix.NsecToTimespec(rapid.SampledFrom([]int64{1_700_000_000_123_456_789, 0, -1_500_000_000}).Draw(t, "time"))
	must(t, unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW))
}

func TestScanThenApplyGivesTheSameTree(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(t, flag.Set("rapid.seed", "1"))
	}
	base := newDisk(t).Root
	rapid.Check(t, func(t *rapid.T) {
		from, to := Disk{Root: filepath.Join(base, "from")}, Disk{Root: filepath.Join(base, "to")}
		for _, disk := range []Disk{from, to} {
			must(t, errors.Join(os.RemoveAll(disk.Root), os.Mkdir(disk.Root, 0o755)))
			drawTree(t, disk.Root)
		}
		var scope Scope
		if os.Getuid() == 0 && rapid.Bool().Draw(t, "renumbered") {
			scope = Scope{Was: Owner{1000, 1000}, Is: Owner{501, 20}}
		}
		want := look(t, from.Root, func(owner Owner) Owner {
			switch {
			case scope.Was == scope.Is || owner.UID != scope.Was.UID:
				return owner
			case owner == scope.Was:
				return scope.Is
			}
			return Owner{scope.Is.UID, owner.GID}
		})
		tree := scan(t, from, Scope{})
		for round := range 2 {
			sent, err := tree.apply(to, scope)
			must(t, err)
			if difference := cmp.Diff(want, look(t, to.Root, nil)); difference != "" || round == 1 && sent > 0 {
				t.Fatalf("round %d sent %d bytes, and left:\n%s", round, sent, difference)
			}
		}
	})
}
