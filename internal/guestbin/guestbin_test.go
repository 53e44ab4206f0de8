package guestbin

import (
	"archive/zip"
	"bytes"
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/sbx/sbx/internal/hint"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func smallModule() fstest.MapFS {
	return fstest.MapFS{
		"go.mod":                  {Data: []byte("module " + module + "\n\ngo 1.26.0\n")},
		guestPackage + "/main.go": {Data: []byte("package main\n\nfunc main() {}\n")},
	}
}

func wantStatic(t *testing.T, path string) {
	t.Helper()
	program, err := elf.Open(path)
	check(t, err)
	defer program.Close()
	if program.Section(".interp") != nil {
		t.Errorf("%s needs a dynamic loader", path)
	}
}

func TestEmbeddedGuestsAreNamedByContentAndRepaired(t *testing.T) {
	folder := t.TempDir()
	place := func(content string) string {
		files := fstest.MapFS{"embedded/sbx-guest-arm64": {Data: []byte(content)}}
		name, err := contentName(files, "embedded/sbx-guest-arm64", guest("arm64"))
		check(t, err)
		path, err := extract(files, guest("arm64"), filepath.Join(folder, name))
		check(t, err)
		if got, _ := os.ReadFile(path); string(got) != content {
			t.Errorf("%s holds %q, want %q", path, got, content)
		}
		return path
	}
	first := place("one")
	before, err := os.Stat(first)
	check(t, err)
	if place("two") == first || place("one") != first {
		t.Error("the name does not follow the content")
	}
	if after, _ := os.Stat(first); !os.SameFile(before, after) {
		t.Error("a stored guest was written again")
	}
	check(t, os.Remove(first))
	check(t, os.WriteFile(first, []byte("o"), 0o555))
	place("one")
}

func TestBuildsOnceFromTheSourceFolder(t *testing.T) {
	t.Setenv("GOFLAGS", "-race")
	cache, from := t.TempDir(), source{folder: filepath.Join(t.TempDir(), "é a")}
	check(t, os.CopyFS(from.folder, smallModule()))
	var paths [3]string
	var errs [3]error
	var group sync.WaitGroup
	for i := range paths {
		group.Go(func() { paths[i], errs[i] = built(t.Context(), cache, guest(runtime.GOARCH), from, nil) })
	}
	group.Wait()
	check(t, os.RemoveAll(from.folder))
	again, err := built(t.Context(), cache, guest(runtime.GOARCH), from, nil)
	check(t, err)
	for i, path := range paths {
		if path != again {
			t.Errorf("got %q (%v), then %q", path, errs[i], again)
		}
	}
	wantStatic(t, again)

	from.binary = "an upgrade"
	if _, err := built(t.Context(), cache, guest(runtime.GOARCH), from, nil); !strings.Contains(hint.Of(err), "make install") {
		t.Errorf("another binary without source gave %v", err)
	}
}

func TestBuildsFromAPublishedVersion(t *testing.T) {
	const version = "v0.1.0"
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for name, file := range smallModule() {
		entry, err := writer.Create(module + "@" + version + "/" + name)
		check(t, err)
		_, err = entry.Write(file.Data)
		check(t, err)
	}
	check(t, writer.Close())
	proxy, prefix := t.TempDir(), module+"/@v/"+version
	check(t, os.CopyFS(proxy, fstest.MapFS{
		prefix + ".zip":  {Data: archive.Bytes()},
		prefix + ".mod":  smallModule()["go.mod"],
		prefix + ".info": {Data: []byte(`{"Version":"` + version + `"}`)},
	}))
	modules := t.TempDir()
	t.Cleanup(func() { // go leaves its modules read-only
		_ = filepath.WalkDir(modules, func(path string, _ os.DirEntry, _ error) error { return os.Chmod(path, 0o700) })
	})
	for name, value := range map[string]string{"GOPROXY": "file://" + proxy, "GOSUMDB": "off", "GONOPROXY": "none", "GOMODCACHE": modules} {
		t.Setenv(name, value)
	}
	path, err := built(t.Context(), t.TempDir(), guest(runtime.GOARCH), source{version: version}, nil)
	check(t, err)
	wantStatic(t, path)
	if _, err := built(t.Context(), t.TempDir(), guest(runtime.GOARCH), source{version: "v0.2.0"}, nil); err == nil || !strings.Contains(err.Error(), "v0.2.0") {
		t.Errorf("an unknown version gave %v", err)
	}
}

func TestArchitectureCannotNameAPath(t *testing.T) {
	for _, arch := range []string{"", "../amd64", "a/b"} {
		if _, err := Path(t.Context(), t.TempDir(), arch); err == nil || !strings.Contains(err.Error(), "no guest for the architecture") {
			t.Errorf("%q gave %v", arch, err)
		}
	}
}
