package idmap

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inOwnNamespace runs the calling test again in a mount namespace of its own,
// so that no mount reaches the host. It reports whether this is that run.
func inOwnNamespace(t *testing.T) bool {
	const marker = "SBX_TEST_OWN_MOUNTS"
	if os.Getenv(marker) != "" {
		return true
	}
	if os.Geteuid() != 0 {
		t.Skip("only root makes idmapped mounts")
	}
	again := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), marker+"=1")
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if output, err := again.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

func create(t *testing.T, path string, owner int) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte("work"), 0o644))
	check(t, os.Chown(path, owner, owner))
	return path
}

func wantOwner(t *testing.T, path string, want uint32) {
	t.Helper()
	var info unix.Stat_t
	check(t, unix.Stat(path, &info))
	if info.Uid != want || info.Gid != want {
		t.Errorf("%s belongs to %d:%d, want %d", path, info.Uid, info.Gid, want)
	}
}

func bind(t *testing.T, source, target string) {
	t.Helper()
	check(t, os.MkdirAll(target, 0o755))
	check(t, unix.Mount(source, target, "", unix.MS_BIND, ""))
	t.Cleanup(func() { _ = unix.Unmount(target, unix.MNT_DETACH) })
}

func rootAs(id int) Mapping { return Mapping{InsideUID: id, InsideGID: id} }

func TestEnsureSwapsOwnersAndReplacesStaleMounts(t *testing.T) {
	if !inOwnNamespace(t) {
		return
	}
	source, other, target := filepath.Join(t.TempDir(), "é a"), t.TempDir(), filepath.Join(t.TempDir(), "id", "0")
	create(t, source+"/root", 0)
	create(t, source+"/agent", 1000)
	create(t, source+"/third", 70000)
	for range 2 {
		check(t, Ensure(source, target, rootAs(1000)))
	}
	wantOwner(t, target+"/root", 1000)
	wantOwner(t, target+"/agent", 0)
	wantOwner(t, target+"/third", 70000)
	create(t, target+"/new", 1000)
	wantOwner(t, source+"/new", 0)

	check(t, Ensure(source, target, rootAs(1234)))
	wantOwner(t, target+"/root", 1234)
	if Ensure(source+"/absent", target, rootAs(1000)) == nil || Ensure("/proc/self", target, rootAs(1000)) == nil {
		t.Error("a missing or unmappable source was accepted")
	}
	wantOwner(t, target+"/root", 1234)
	file := create(t, other+"/file", 0)
	check(t, Ensure(other, target, rootAs(1234)))
	wantOwner(t, target+"/file", 1234)
	check(t, Ensure(file, target, rootAs(1000)))
	wantOwner(t, target, 1000)

	check(t, Release(target))
	check(t, Release(target))
	if _, err := os.Lstat(target); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the mount point is left: %v", err)
	}
	wantOwner(t, source+"/root", 0)
	wantOwner(t, file, 0)
}

func TestReleaseSparesMountsBelowASharedSource(t *testing.T) {
	if !inOwnNamespace(t) {
		return
	}
	top, inner := t.TempDir(), t.TempDir()
	bind(t, top, top)
	check(t, unix.Mount("", top, "", unix.MS_SHARED, ""))
	create(t, inner+"/file", 0)
	bind(t, inner, top+"/source/inner")
	check(t, Ensure(top+"/source", top+"/target", rootAs(1000)))
	wantOwner(t, top+"/target/inner/file", 1000)
	check(t, Release(top+"/target"))
	wantOwner(t, top+"/source/inner/file", 0)
}

func TestConcurrentMountsLeaveNoChild(t *testing.T) {
	if !inOwnNamespace(t) {
		return
	}
	source := t.TempDir()
	var group sync.WaitGroup
	for range 8 {
		target := filepath.Join(t.TempDir(), "target")
		group.Go(func() {
			if err := errors.Join(Ensure(source, target, rootAs(1000)), Release(target)); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); !errors.Is(err, unix.ECHILD) {
		t.Errorf("a child is left: %d, %v", pid, err)
	}
}

func TestReleaseDeletesNoData(t *testing.T) {
	folder := t.TempDir()
	file := filepath.Join(folder, "file")
	check(t, os.WriteFile(file, []byte("work"), 0o644))
	if Release(folder) == nil || Release(file) == nil {
		t.Error("Release accepted a path with data")
	}
	_, err := os.Stat(file)
	check(t, err)
}

func TestSwapMapsEveryIDOnce(t *testing.T) {
	ids := rapid.OneOf(rapid.IntRange(0, 3), rapid.IntRange(0, idCount-1))
	rapid.Check(t, func(t *rapid.T) {
		a, b, id := ids.Draw(t, "a"), ids.Draw(t, "b"), ids.Draw(t, "id")
		want, swapped := map[int]int{a: b, b: a}[id]
		if !swapped {
			want = id
		}
		var got []int
		for _, span := range swap(a, b) {
			if offset := id - span.ContainerID; 0 <= offset && offset < span.Size {
				got = append(got, span.HostID+offset)
			}
		}
		if len(got) != 1 || got[0] != want {
			t.Fatalf("%d maps to %v, want %d", id, got, want)
		}
	})
}
