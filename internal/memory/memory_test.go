package memory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sbx/sbx/internal/hint"
)

type files = map[string]string

// failer is what testing and rapid have in common.
type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// home works on one store, and fails the test at any error.
type home struct {
	*DB
	t     failer
	store string
}

func newHome(t testing.TB) home {
	db, err := Open(context.Background(), filepath.Join(t.TempDir(), "memory.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	db.db.SetMaxOpenConns(1)
	h := home{db, t, "team"}
	h.ok(db.db.Exec("PRAGMA synchronous = OFF"))
	h.ok(db.Ensure(context.Background(), h.store))
	return h
}

func (h home) ok(_ any, err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatalf("%v", err)
	}
}

func (h home) put(path, content string) {
	h.t.Helper()
	h.ok(h.Put(context.Background(), h.store, path, []byte(content)))
}

func (h home) files() files {
	h.t.Helper()
	notes, err := h.Notes(context.Background(), h.store)
	h.ok(nil, err)
	all := files{}
	for _, n := range notes {
		content, err := h.Read(context.Background(), h.store, n.Path, 0)
		h.ok(nil, err)
		all[n.Path] = string(content)
	}
	return all
}

func (h home) pending() (changes []Pending, ids []string) {
	h.t.Helper()
	changes, err := h.Pending(context.Background(), h.store, Filter{})
	h.ok(nil, err)
	for _, p := range changes {
		ids = append(ids, p.ID)
	}
	return changes, ids
}

func (h home) export() []byte {
	h.t.Helper()
	var out bytes.Buffer
	h.ok(nil, h.Export(context.Background(), h.store, &out))
	return out.Bytes()
}

func (h home) pull(export []byte) Imported {
	h.t.Helper()
	result, err := h.Import(context.Background(), h.store, bytes.NewReader(export))
	h.ok(nil, err)
	return result
}

// box is a sandbox's folder.
type box struct {
	home
	copy   Copy
	folder files
	found  Folder
}

func (h home) box(name string, mode Mode) *box {
	h.t.Helper()
	b := &box{home: h, copy: Copy{Attachment{h.store, mode}, "id-" + name, name, "run-" + name}, folder: files{}}
	b.sync()
	return b
}

func (b *box) exchange() Outcome {
	b.t.Helper()
	found := b.found
	found.Notes = map[string][]byte{}
	for path, content := range b.folder {
		found.Notes[path] = []byte(content)
	}
	outcome, err := b.Exchange(context.Background(), b.copy, found)
	b.ok(nil, err)
	return outcome
}

func (b *box) apply(edits []Edit) {
	b.t.Helper()
	for _, edit := range edits {
		if content, found := b.folder[edit.Path]; found != (edit.Was != "") || found && textOf([]byte(content)).hash != edit.Was {
			b.t.Fatalf("the edit of %s expects something else there", edit.Path)
		}
		if b.folder[edit.Path] = string(edit.Content); edit.Remove {
			delete(b.folder, edit.Path)
		}
	}
}

func (b *box) sync() Outcome {
	b.t.Helper()
	outcome := b.exchange()
	b.apply(outcome.Edits)
	b.ok(nil, b.Applied(context.Background(), b.copy, outcome.Edits))
	return outcome
}

func equal[T any](t failer, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func refused(t failer, err, kind error, next string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(hint.Of(err), next) {
		t.Fatalf("got %v (next: %s), want %v (next: %s)", err, hint.Of(err), kind, next)
	}
}

func TestParseAttachment(t *testing.T) {
	for text, want := range map[string]Attachment{"a": {"a", ReadOnly}, "a.b:write-only": {"a.b", WriteOnly}} {
		got, err := ParseAttachment(text)
		equal(t, []any{got, err}, []any{want, nil})
	}
	for _, text := range []string{"", "a:", "a:RW", "..", "-a", "a/b", "a#b", strings.Repeat("a", 64)} {
		_, err := ParseAttachment(text)
		refused(t, err, ErrInvalid, "use")
	}
}

func TestReadOnlyUndoesChanges(t *testing.T) {
	h := newHome(t)
	h.put("a.md", "a")
	h.put("empty.md", "")
	b := h.box("one", ReadOnly)
	b.folder = files{"a.md": "mine", "new.md": "new"}
	equal(t, b.sync().Changed, false)
	equal(t, b.folder, files{"a.md": "a", "empty.md": ""})
	equal(t, h.files(), b.folder)
}

func TestConflictsKeepBoth(t *testing.T) {
	h := newHome(t)
	long := strings.Repeat("é", 126) + ".md"
	for _, path := range []string{"both.md", "edited-first.md", "removed-first.md", long} {
		h.put(path, "old")
	}
	one, two := h.box("one", ReadWrite), h.box("two", ReadWrite)
	one.folder = files{"both.md": "1", "edited-first.md": "1", "x": "1", "y/z": "1", long: "1"}
	two.folder = files{"both.md": "2", "removed-first.md": "2", "x/w.md": "2", "y": "2", long: "2"}
	one.sync()
	two.sync()
	one.sync()
	want := files{
		"both.md": "1", "both.two.md": "2", "edited-first.md": "1", "removed-first.md": "2",
		"x": "1", "w.two.md": "2", "y/z": "1", "y.two": "2", long: "1", long[:128] + ".two.md": "2",
	}
	equal(t, []files{h.files(), one.folder, two.folder}, []files{want, want, want})
	log, err := h.Log(t.Context(), h.store, Filter{Run: "run-two"})
	equal(t, []any{len(log), err}, []any{1, nil})
}

func TestLostAndUnreadFilesAreNotDeleted(t *testing.T) {
	h := newHome(t)
	h.put("a.md", "a")
	h.put("d/b.md", "b")
	b := h.box("one", ReadWrite)
	b.folder, b.found = files{}, Folder{Unread: []string{"a.md", "d"}}
	outcome := b.sync()
	equal(t, []any{outcome.Changed, len(outcome.Edits), len(outcome.Warnings)}, []any{false, 0, 2})
	b.found = Folder{Fresh: true}
	b.exchange() // and then a crash
	b.found = Folder{}
	equal(t, b.sync().Changed, false)
	equal(t, b.folder, files{"a.md": "a", "d/b.md": "b"})
}

func TestCrashBeforeAppliedInventsNothing(t *testing.T) {
	for _, mode := range []Mode{ReadWrite, Review} {
		h := newHome(t)
		h.put("a.md", "1")
		h.put("b.md", "1")
		b := h.box("one", mode)
		h.put("a.md", "2")
		h.ok(h.Remove(t.Context(), h.store, "b.md"))
		b.apply(b.exchange().Edits)
		h.put("a.md", "3")
		h.put("b.md", "1")
		equal(t, b.sync().Changed, false)
		equal(t, b.folder, files{"a.md": "3", "b.md": "1"})
	}
}

func TestReview(t *testing.T) {
	h := newHome(t)
	h.put("a.md", "a")
	h.put("b.md", "b")
	b, other := h.box("one", Review), h.box("two", Review)
	b.folder = files{"a.md": "draft", "c.md": ""}
	revision := h.Revision(h.store)
	b.sync()
	other.sync()
	equal(t, h.Revision(h.store) > revision, true)
	equal(t, other.folder, files{"a.md": "a", "b.md": "b"})

	_, shown := h.pending()
	b.folder["a.md"] = "swapped"
	b.sync()
	refused(t, h.Accept(t.Context(), shown, true), ErrNotFound, "sbx memory diff")

	h.put("a.md", "newer")
	changes, ids := h.pending()
	equal(t, []any{changes[0].Stale, changes[0].Current, changes[0].Content, changes[1].Kind, changes[2].Kind}, []any{true, "newer", "swapped", Removed, Added})
	refused(t, h.Accept(t.Context(), ids, false), ErrConflict, "--force")
	equal(t, h.files(), files{"a.md": "newer", "b.md": "b"})

	h.ok(nil, h.Reject(t.Context(), ids[1:2]))
	b.found.Fresh, b.folder = true, files{}
	b.sync()
	equal(t, b.folder, files{"a.md": "swapped", "b.md": "b", "c.md": ""})

	h.put("c.md", "")
	h.ok(nil, h.Detach(t.Context(), b.copy.SandboxID))
	_, left := h.pending()
	equal(t, left, ids[:1])
	h.ok(nil, h.Accept(t.Context(), left, true))
	equal(t, h.files(), b.folder)
}

func TestWriteOnlyTouchesOnlyItsOwn(t *testing.T) {
	h := newHome(t)
	h.put("a.md", "secret")
	h.put("guess.md", "right")
	b := h.box("one", WriteOnly)
	for _, step := range []struct{ folder, added files }{
		{files{"a.md": "1", "guess.md": "right", "own.md": "1"}, files{"a.one.md": "1", "own.md": "1"}},
		{files{"a.md": "2", "guess.md": "wrong", "own.md": "2"}, files{"a.one.md": "2", "guess.one.md": "wrong", "own.md": "2"}},
		{files{}, files{}},
	} {
		b.folder = step.folder
		equal(t, b.sync(), Outcome{Changed: true})
		maps.Copy(step.added, files{"a.md": "secret", "guess.md": "right"})
		equal(t, h.files(), step.added)
	}
	h.bound.versions = 0
	b.folder["late.md"] = "late"
	equal(t, b.sync(), Outcome{})
	index, err := h.Index(t.Context(), b.copy)
	equal(t, []any{index, err}, []any{"", nil})
}

func TestInvalidNotesStayInTheFolder(t *testing.T) {
	h := newHome(t)
	b := h.box("one", ReadWrite)
	bad := files{"big": strings.Repeat("x", MaxNoteBytes+1), "binary": "\xff", "nul": "\x00"}
	for _, path := range []string{"", "../a", "/a", "a//b", "a/.git/b", "a\x1b", "\xff", strings.Repeat("a/", MaxPathDepth) + "a", strings.Repeat("a", MaxPathBytes+1)} {
		bad[path] = "x"
	}
	b.folder = maps.Clone(bad)
	outcome := b.sync()
	equal(t, []any{len(outcome.Warnings), outcome.Changed, b.folder}, []any{len(bad), false, bad})
}

func TestLimits(t *testing.T) {
	for _, mode := range []Mode{ReadWrite, Review} {
		for count, content := range map[int]string{MaxNotes: "x", MaxStoreBytes / MaxNoteBytes: strings.Repeat("x", MaxNoteBytes)} {
			if mode == Review && count == MaxNotes {
				continue // minutes under the race detector
			}
			b := newHome(t).box("one", mode)
			for i := range count + 1 {
				b.folder[fmt.Sprint(i)] = content
			}
			outcome := b.sync()
			equal(t, []int{len(outcome.Warnings), len(outcome.Edits)}, []int{1, 0})
			delete(b.folder, "0")
			equal(t, b.sync(), Outcome{Changed: true})
		}
	}
}

func TestHistory(t *testing.T) {
	h := newHome(t)
	h.bound.versions = 4
	h.put("a", "1")
	_, err := h.Put(t.Context(), h.store, "a/b", nil)
	refused(t, err, ErrConflict, "another path")
	h.ok(h.Remove(t.Context(), h.store, "a"))
	h.put("a/b", "2")
	h.ok(h.Revert(t.Context(), h.store, 1))
	equal(t, h.files(), files{"a": "1"})
	content, err := h.Read(t.Context(), h.store, "a/b", 3)
	equal(t, []any{string(content), err}, []any{"2", nil})

	_, err = h.Put(t.Context(), h.store, "c", nil)
	refused(t, err, ErrFull, "sbx memory forget team")
	h.ok(h.Forget(t.Context(), h.store))
	h.put("c", "3")
	equal(t, h.files(), files{"a": "1", "c": "3"})
	_, err = h.Revert(t.Context(), h.store, 4)
	refused(t, err, ErrNotFound, "sbx memory log")
	stores, err := h.Stores(t.Context())
	equal(t, []any{stores[0].Version, stores[0].Notes, stores[0].Bytes, err}, []any{6, 2, 2, nil})

	h.ok(nil, h.RemoveStore(t.Context(), h.store))
	_, err = h.Notes(t.Context(), h.store)
	refused(t, err, ErrNotFound, "sbx memory ls")
}

func TestIndex(t *testing.T) {
	b := newHome(t).box("one", ReadWrite)
	b.folder = files{"A.md": "\n# Build <!-- x --> \x1b[2J\nmore", "MEMORY.md": "Start here"}
	for i := range 50 {
		b.folder[fmt.Sprint("n", i)] = strings.Repeat("é", 200)
	}
	b.sync()
	index, err := b.Index(t.Context(), b.copy)
	const start = "- MEMORY.md: Start here\n- A.md: Build &lt;!-- x --&gt; \\x1b[2J\n"
	if err != nil || !strings.HasPrefix(index, start) || !strings.HasSuffix(index, " more\n") || len(index) > maxIndexBytes {
		t.Fatalf("%v\n%s", err, index)
	}
}
