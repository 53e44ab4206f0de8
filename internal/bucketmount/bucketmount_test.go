package bucketmount

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/bucket/buckettest"
	"github.com/sbx/sbx/internal/filecopy"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// mount is a bucket, and a folder that stands for its copy in a sandbox.
type mount struct {
	t        *testing.T
	bucket   *bucket.Bucket
	folder   string
	baseline []File
}

func newMount(t *testing.T, location string, names ...string) *mount {
	m := &mount{t: t, bucket: buckettest.Open(t, location), folder: filepath.Join(t.TempDir(), "mount")}
	for _, name := range names {
		m.put(name, "old\n")
	}
	m.put("large", strings.Repeat("x", maxAhead+1))
	var archive bytes.Buffer
	var err error
	left := int64(-1)
	m.baseline, err = Download(t.Context(), m.bucket, &archive, func(done, total int64) { left = total - done })
	check(t, err)
	equal(t, left, 0)
	_, err = filecopy.Unpack(&archive, filecopy.Destination{Path: m.folder, Open: os.OpenRoot})
	check(t, err)
	return m
}

func (m *mount) put(key, content string) {
	_, err := m.bucket.Write(m.t.Context(), key, strings.NewReader(content), bucket.Condition{})
	check(m.t, err)
}

func (m *mount) edit(name, content string) {
	check(m.t, os.MkdirAll(filepath.Dir(filepath.Join(m.folder, name)), 0o755))
	check(m.t, os.WriteFile(filepath.Join(m.folder, name), []byte(content), 0o644))
}

func (m *mount) remove(name string) { check(m.t, os.RemoveAll(filepath.Join(m.folder, name))) }

func (m *mount) pack() []byte {
	source, err := filecopy.Open(os.OpenRoot, m.folder, false)
	check(m.t, err)
	defer source.Close()
	var archive bytes.Buffer
	check(m.t, filecopy.Pack(&archive, source))
	return archive.Bytes()
}

func (m *mount) scan(want ...string) (changes []Change, skipped []string) {
	m.t.Helper()
	changes, skipped, err := Scan(bytes.NewReader(m.pack()), m.baseline, m.t.TempDir())
	check(m.t, err)
	check(m.t, FindConflicts(m.t.Context(), m.bucket, changes))
	var got []string
	for _, c := range changes {
		got = append(got, strings.TrimSpace(fmt.Sprintln(c.Kind, c.Path, c.Conflict+map[bool]string{true: "settled"}[c.Settled])))
	}
	equal(m.t, got, want)
	return changes, skipped
}

func (m *mount) apply(changes []Change, overwrite bool) (err error) {
	m.baseline, err = Apply(m.t.Context(), m.bucket, m.baseline, changes, overwrite, nil)
	return err
}

// agrees checks that a fresh download gives the baseline, and the folder no changes.
func (m *mount) agrees() {
	m.t.Helper()
	fresh, err := Download(m.t.Context(), m.bucket, io.Discard, nil)
	check(m.t, err)
	equal(m.t, m.baseline, fresh)
	m.scan()
}

func TestSync(t *testing.T) {
	for name, location := range map[string]func(*testing.T) string{
		"file": func(t *testing.T) string { return "file://" + t.TempDir() },
		"s3": func(t *testing.T) string {
			server := buckettest.S3(t)
			server.Setenv(t)
			return server.NewBucket(t) + "/data"
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMount(t, location(t), "-first", "é a/kept", "edit", "gone", "both", "same", "vanished", "touched")
			m.agrees()
			for _, name := range []string{"edit", "both", "same", "vanished", "touched", "new/file", "twice"} {
				m.edit(name, "new\n")
			}
			m.remove("gone")
			m.put("both", "theirs\n")
			m.put("twice", "odd\n")
			m.put("same", "new\n")
			m.put("touched", "old\n")
			check(t, m.bucket.Delete(t.Context(), "vanished", bucket.Condition{}))
			changes, _ := m.scan("changed both changed in the bucket", "changed edit", "deleted gone", "added new/file", "changed same settled",
				"changed touched", "added twice added in the bucket too", "changed vanished deleted in the bucket")
			diff, err := Diff(t.Context(), m.bucket, changes[0])
			check(t, err)
			equal(t, diff, "--- bucket/both\n+++ sandbox/both\n@@ -1 +1 @@\n-theirs\n+new\n")
			before := m.baseline
			equal(t, errors.Is(m.apply(changes, false), bucket.ErrChanged), true)
			equal(t, m.baseline, before)
			check(t, m.apply(changes, true))
			m.agrees()
		})
	}
}

func TestFilesAndFoldersTradePlaces(t *testing.T) {
	m := newMount(t, "file://"+t.TempDir(), "a", "b/c")
	m.remove("a")
	m.remove("b")
	m.edit("a/c", "x")
	m.edit("b", "x")
	changes, _ := m.scan("deleted a", "added a/c", "added b", "deleted b/c")
	check(t, m.apply(changes, false))
	m.agrees()
	m.edit("d", "x")
	m.edit("e/f", "x")
	m.put("d/theirs", "x")
	m.put("e", "x")
	m.scan("added d a folder in the bucket", "added e/f its folder is a file in the bucket")
}

func TestOnlyWhatWasShownIsApplied(t *testing.T) {
	m := newMount(t, "file://"+t.TempDir(), "edit", "gone")
	m.edit("edit", "new\n")
	m.remove("gone")
	changes, _ := m.scan("changed edit", "deleted gone")
	check(t, os.WriteFile(changes[0].spooled, []byte("bad\n"), 0o600))
	equal(t, m.apply(changes, false) != nil, true)
	changes, _ = m.scan("changed edit", "deleted gone")
	m.put("gone", "theirs\n")
	equal(t, errors.Is(m.apply(changes, true), bucket.ErrChanged), true)
	m.scan("deleted gone changed in the bucket")
}

func TestLinksAndOddNamesAreSkippedNotDeleted(t *testing.T) {
	m := newMount(t, "file://"+t.TempDir(), "file", "folder/inner")
	for _, name := range []string{"file", "folder"} {
		m.remove(name)
		check(t, os.Symlink("large", filepath.Join(m.folder, name)))
	}
	m.edit("line\nbreak/inner", "x")
	_, skipped := m.scan()
	equal(t, skipped, []string{"file", "folder", "line\nbreak"})
}

func TestBrokenArchivesAreNotDeletions(t *testing.T) {
	m := newMount(t, "file://"+t.TempDir(), "a", "b/c")
	m.remove("large")
	whole := m.pack()
	var archives [][]byte
	for size := 0; size < len(whole); size += 128 {
		archives = append(archives, whole[:size])
	}
	top := tar.Header{Name: "m", Typeflag: tar.TypeDir}
	for _, headers := range [][]tar.Header{
		{}, {{Name: "m", Typeflag: tar.TypeSymlink}}, {top, {Name: "m/../x"}}, {top, {Name: "/x"}}, {top, {Name: "m//x"}},
		{top, {Name: "m/a"}, {Name: "m/a"}}, {top, {Name: "m/a"}, {Name: "m/a/b"}},
		{top, {Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"SBX.error": "permission denied"}}},
	} {
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		for _, header := range headers {
			check(t, writer.WriteHeader(&header))
		}
		check(t, writer.Close())
		archives = append(archives, archive.Bytes())
	}
	for i, archive := range archives {
		if changes, _, err := Scan(bytes.NewReader(archive), m.baseline, ""); err == nil {
			t.Errorf("archive %d gave %v", i, changes)
		}
	}
}

func TestListedNames(t *testing.T) {
	var keys []string
	b := buckettest.Open(t, buckettest.StandIn(t, func(w http.ResponseWriter, _ *http.Request) { buckettest.Listing(w, keys...) }))
	for _, keys = range [][]string{
		{"../x"}, {"a/../../x"}, {"/etc/x"}, {"a//b"}, {"/"}, {"./a"}, {"a__0x0__"}, {"..__0x2f__x"}, {"a", "a/b"}, {"a", "a/"},
		{"a/.sbx-cp-1"}, {strings.Repeat("x", 256)}, {strings.Repeat("a/", 65)},
	} {
		var archive bytes.Buffer
		if _, err := Download(t.Context(), b, &archive, nil); err == nil || !strings.Contains(err.Error(), "cannot be mounted") || archive.Len() > 0 {
			t.Errorf("%q gave %d bytes and %v", keys, archive.Len(), err)
		}
	}
	keys = []string{"marked/empty/"}
	var archive bytes.Buffer
	_, err := Download(t.Context(), b, &archive, nil)
	check(t, err)
	folder := t.TempDir()
	_, err = filecopy.Unpack(&archive, filecopy.Destination{Path: folder, Open: os.OpenRoot})
	check(t, err)
	_, err = os.ReadDir(filepath.Join(folder, "marked/empty"))
	check(t, err)
}
