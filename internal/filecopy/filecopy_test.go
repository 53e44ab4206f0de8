package filecopy

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/sbx/sbx/internal/hint"
)

// tree maps paths to "/" for a folder, "->TARGET" for a link, or a file's content.
type tree map[string]string

type failer interface {
	Helper()
	Fatal(...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (files tree) write(t failer, folder string) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		full := filepath.Join(folder, name)
		must(t, os.MkdirAll(filepath.Dir(full), 0o755))
		if target, isLink := strings.CutPrefix(files[name], "->"); isLink {
			must(t, os.Symlink(target, full))
		} else if files[name] == "/" {
			must(t, os.Mkdir(full, 0o755))
		} else {
			must(t, os.WriteFile(full, []byte(files[name]), 0o644))
		}
	}
}

// read describes a folder. With details, each entry has its mode and time too.
func read(t failer, folder string, details bool) tree {
	t.Helper()
	files := tree{}
	must(t, filepath.WalkDir(folder, func(full string, entry fs.DirEntry, err error) error {
		if err != nil || full == folder {
			return err
		}
		name := strings.TrimPrefix(full, folder+"/")
		if target, err := os.Readlink(full); err == nil {
			files[name] = "->" + target
			return nil
		}
		if files[name] = "/"; !entry.IsDir() {
			content, err := os.ReadFile(full)
			must(t, err)
			files[name] = string(content)
		}
		if info, err := entry.Info(); err == nil && details {
			files[name] += fmt.Sprint(" ", info.Mode(), " ", info.ModTime().UnixNano())
		}
		return nil
	}))
	return files
}

func pack(t failer, source string, follow bool) *bytes.Buffer {
	t.Helper()
	opened, err := Open(os.OpenRoot, source, follow)
	must(t, err)
	defer opened.Close()
	var archive bytes.Buffer
	must(t, Pack(&archive, opened))
	return &archive
}

func transfer(t failer, source, destination string, follow bool) (Summary, error) {
	t.Helper()
	return Unpack(pack(t, source, follow), Destination{Path: destination, Name: NameOf(source), Open: os.OpenRoot})
}

func same(t *testing.T, got, want tree) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDirectoryRules(t *testing.T) {
	from := t.TempDir()
	tree{"f": "new", "d/a": "new", "d/sub/b": "b", "link": "->f", "dlink": "->d"}.write(t, from)
	for _, c := range []struct {
		source, destination string
		follow              bool
		before, added       tree
		refusal             string
	}{
		{source: "f", destination: "x", added: tree{"x": "new"}},
		{source: "f", destination: "x", before: tree{"x": "old"}, added: tree{"x": "new"}},
		{source: "f", destination: "x", before: tree{"x": "/"}, added: tree{"x/f": "new"}},
		{source: "f", destination: "x/", refusal: "does not exist"},
		{source: "f", destination: "x/y", refusal: "does not exist"},
		{source: "f", destination: "x/", before: tree{"x": "old"}, refusal: "not a directory"},
		{source: "f", destination: "x", before: tree{"x/f": "/"}, refusal: "is a folder"},
		{source: "d", destination: "x", added: tree{"x": "/", "x/a": "new", "x/sub": "/", "x/sub/b": "b"}},
		{source: "d/sub/", destination: "x/", added: tree{"x": "/", "x/b": "b"}},
		{source: "d/sub", destination: "x", before: tree{"x": "/"}, added: tree{"x/sub": "/", "x/sub/b": "b"}},
		{source: "d/sub/.", destination: "x", before: tree{"x/kept": "k"}, added: tree{"x/b": "b"}},
		{source: "d", destination: ".", before: tree{"d/a": "old", "d/sub/kept": "k"}, added: tree{"d/a": "new", "d/sub/b": "b"}},
		{source: "d", destination: "x", before: tree{"x": "old"}, refusal: "is a file"},
		{source: "d", destination: ".", before: tree{"d/a": "old", "d/sub": "a file"}, refusal: "d/sub is a file"},
		{source: "link", destination: "x", added: tree{"x": "->f"}},
		{source: "link", destination: "x", before: tree{"x": "->other"}, added: tree{"x": "->f"}},
		{source: "link", destination: ".", follow: true, added: tree{"link": "new"}},
		{source: "dlink/sub", destination: "x", added: tree{"x": "/", "x/b": "b"}},
		{source: "f", destination: "x", before: tree{"x": "->y", "y": "old"}, refusal: "is a symbolic link"},
		{source: "f", destination: "x", before: tree{"x": "->y", "y": "/"}, refusal: "is a symbolic link"},
		{source: "f", destination: "x/", before: tree{"x": "->y", "y": "/"}, added: tree{"y/f": "new"}},
		{source: "f", destination: ".", before: tree{"f": "->y", "y": "old"}, added: tree{"f": "new"}},
		{source: "d", destination: ".", before: tree{"d/sub": "->../y", "y": "/"}, refusal: "is a symbolic link"},
	} {
		t.Run(fmt.Sprint(c.source, " to ", c.destination, " over ", c.before), func(t *testing.T) {
			to := t.TempDir()
			c.before.write(t, to)
			want := read(t, to, false)
			maps.Copy(want, c.added)
			_, err := transfer(t, from+"/"+c.source, to+"/"+c.destination, c.follow)
			if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("got %v, want %q", err, c.refusal)
			}
			same(t, read(t, to, false), want)
		})
	}
}

func TestModesTimesAndLinksAreKept(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	tree{"p/run é.sh": "#!", "p/fixed/key": "k", "p/out": "->/etc/passwd", "p/empty": "/", "p/\xff": "odd"}.write(t, from)
	must(t, os.Chtimes(from+"/p/fixed/key", time.Time{}, time.Unix(1e9, 5e8)))
	for name, mode := range map[string]fs.FileMode{"run é.sh": 0o755, "fixed/key": 0o400, "fixed": 0o555} {
		must(t, os.Chmod(from+"/p/"+name, mode))
	}
	t.Cleanup(func() { _, _ = os.Chmod(from+"/p/fixed", 0o755), os.Chmod(to+"/p/fixed", 0o755) })
	want := read(t, from, true)
	info, err := os.Stat(from + "/p")
	must(t, errors.Join(err, syscall.Mkfifo(from+"/p/pipe", 0o600), os.Chmod(from+"/p/run é.sh", 0o755|fs.ModeSetuid)))
	must(t, os.Chtimes(from+"/p", time.Time{}, info.ModTime()))

	summary, err := transfer(t, from+"/p", to, false)
	must(t, err)
	same(t, read(t, to, true), want)
	if diff := cmp.Diff(Summary{Path: to + "/p", Files: 4, Bytes: 6, Skipped: 1, SkippedNames: []string{"pipe"}}, summary); diff != "" {
		t.Error(diff)
	}
}

func TestACopyThatIsCutShortChangesNothing(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	tree{"d/a": strings.Repeat("new", 500), "d/b": "new"}.write(t, from)
	tree{"d/a": "old", "d/b": "old"}.write(t, to)
	want, archive := read(t, to, false), pack(t, from+"/d", false).Bytes()
	for size := 0; size < len(archive); size += 256 { // also between two entries
		if _, err := Unpack(bytes.NewReader(archive[:size]), Destination{Path: to, Name: "d", Open: os.OpenRoot}); !errors.Is(err, ErrCutShort) {
			t.Fatalf("%d bytes of %d: got %v", size, len(archive), err)
		}
		same(t, read(t, to, false), want)
	}
}

// shrinker truncates a file once its first bytes have been sent.
type shrinker struct {
	bytes.Buffer
	name string
}

func (s *shrinker) Write(p []byte) (int, error) {
	_ = os.Truncate(s.name, 1)
	return s.Buffer.Write(p)
}

func TestTheSendersFailureReachesTheReceiver(t *testing.T) {
	folder := t.TempDir()
	tree{"big": strings.Repeat("x", 3*BufferSize), "old": "old"}.write(t, folder)
	source, err := Open(os.OpenRoot, folder+"/big", false)
	must(t, err)
	defer source.Close()
	archive := &shrinker{name: folder + "/big"}
	sending := Pack(archive, source)
	_, receiving := Unpack(archive, Destination{Path: folder + "/old", Open: os.OpenRoot})
	if sending == nil || receiving == nil || !strings.Contains(receiving.Error(), "big: it shrank") {
		t.Fatalf("sending: %v; receiving: %v", sending, receiving)
	}
	same(t, read(t, folder, false), tree{"big": "x", "old": "old"})
}

func TestGuardingFollowsNoLinkOutOfAWorkspace(t *testing.T) {
	folder, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	tree{"work/real/x": "", "work/near": "->real", "work/up": "->../keys", "work/far": "->" + folder + "/keys", "keys/x": "", "own": "->keys", "way": "->work"}.write(t, folder)
	t.Chdir(folder + "/work/real")
	open := Guarding([]string{folder + "/work"})
	for name, allowed := range map[string]bool{
		".": true, "../near": true, "../../keys": true, folder + "/own": true, folder + "/way/near/": true,
		"../up": false, "../far/.": false, folder + "/way/up": false, "../../work/far": false,
	} {
		root, err := open(name)
		if err == nil {
			_, err = root.Stat("x")
			must(t, errors.Join(err, root.Close()))
		}
		if (err == nil) != allowed || err != nil && hint.Of(err) == "" {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// checkConfined unpacks into box/target, which may hold links, and looks at all around it.
func checkConfined(t failer, archive []byte, existing bool) {
	t.Helper()
	folder, err := os.MkdirTemp("", "confined")
	must(t, err)
	defer func() {
		_ = filepath.WalkDir(folder, func(name string, entry fs.DirEntry, _ error) error {
			if entry.IsDir() {
				_ = os.Chmod(name, 0o700)
			}
			return nil
		})
		_ = os.RemoveAll(folder)
	}()
	tree{"box/other/a": "mine", "box/a": "mine", "a": "mine"}.write(t, folder)
	if existing {
		tree{"a": "->../other", "b": "->../a", "c/a": "->" + folder, "c/b": "old"}.write(t, folder+"/box/target")
	}
	around := func() tree {
		files := read(t, folder+"/box/other", true)
		for _, name := range []string{"", "/a", "/box/a", "/box/other"} {
			info, err := os.Lstat(folder + name)
			must(t, err)
			files["/"+name] = fmt.Sprint(info.Mode(), info.Size(), info.ModTime())
		}
		siblings, _ := filepath.Glob(folder + "/box/*")
		files["siblings"] = fmt.Sprint(slices.DeleteFunc(siblings, func(name string) bool { return name == folder+"/box/target" }))
		return files
	}
	before, whole := around(), read(t, folder, false)
	_, err = Unpack(bytes.NewReader(archive), Destination{Path: folder + "/box/target", Open: os.OpenRoot})
	if diff := cmp.Diff(before, around()); diff != "" {
		t.Fatal("it wrote outside its target:\n", diff)
	}
	if err != nil {
		if diff := cmp.Diff(whole, read(t, folder, false)); diff != "" {
			t.Fatal("it failed (", err, ") and yet changed:\n", diff)
		}
	}
}

func archiveOf(t failer, headers ...tar.Header) []byte {
	t.Helper()
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, header := range headers {
		must(t, writer.WriteHeader(&header))
	}
	must(t, writer.Close())
	return archive.Bytes()
}

func TestNoArchiveWritesOutsideItsTarget(t *testing.T) {
	names := rapid.SampledFrom(strings.Fields("a a b c a/a a/a b/a c/a c/b c/a/a a/.. ../a ../other ../other/a .. . /a"))
	entry := rapid.Custom(func(t *rapid.T) tar.Header {
		header := tar.Header{Name: names.Draw(t, "name"), Mode: 0o777}
		header.Typeflag = rapid.SampledFrom([]byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeLink}).Draw(t, "type")
		if header.Typeflag == tar.TypeSymlink || header.Typeflag == tar.TypeLink {
			header.Linkname = names.Draw(t, "target")
		}
		return header
	})
	rapid.Check(t, func(t *rapid.T) {
		headers := rapid.SliceOfN(entry, 1, 4).Draw(t, "entries")
		if rapid.IntRange(0, 4).Draw(t, "bare") < 4 {
			headers = slices.Insert(headers, 0, tar.Header{Name: ".", Typeflag: tar.TypeDir, Mode: 0o777})
		}
		checkConfined(t, archiveOf(t, headers...), rapid.Bool().Draw(t, "existing"))
	})
}

func FuzzUnpackStaysInItsTarget(f *testing.F) {
	top := tar.Header{Name: "top", Typeflag: tar.TypeDir, Mode: 0o755}
	for _, existing := range []bool{false, true} {
		f.Add(archiveOf(f, top, tar.Header{Name: "top/l", Typeflag: tar.TypeSymlink, Linkname: "../other"}, tar.Header{Name: "top/l/a"}), existing)
		f.Add(archiveOf(f, top, tar.Header{Name: "top/a", Typeflag: tar.TypeDir}, tar.Header{Name: "top/a/a"}), existing)
		f.Add(archiveOf(f, top, tar.Header{Name: "top/b"}), existing)
		f.Add(archiveOf(f, top, tar.Header{Name: "top/../a"}), existing)
		f.Add(archiveOf(f, tar.Header{Name: "../a"}), existing)
	}
	f.Fuzz(func(t *testing.T, archive []byte, existing bool) { checkConfined(t, archive, existing) })
}
