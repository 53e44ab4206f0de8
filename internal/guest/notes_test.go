//go:build linux

package guest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// notesVolume lies beside a folder "outside", which holds a secret.
type notesVolume struct {
	t    *testing.T
	base string
}

// newNotesVolume makes files from their content, or "->target".
func newNotesVolume(t *testing.T, files map[string]string) notesVolume {
	v := notesVolume{t, t.TempDir()}
	files["../outside/secret"], files["other/note"] = "secret", "another store's"
	for name, content := range files {
		name = v.path(name)
		v.must(os.MkdirAll(filepath.Dir(name), 0o755))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			v.must(os.Symlink(strings.Replace(target, "BASE", v.base, 1), name))
		} else {
			v.must(os.WriteFile(name, []byte(content), 0o644))
		}
	}
	return v
}

func (v notesVolume) path(name string) string { return filepath.Join(v.base, "volume", name) }

func (v notesVolume) must(err error) {
	v.t.Helper()
	if err != nil {
		v.t.Fatal(err)
	}
}

func (v notesVolume) ask(request protocol.NotesRequest) (notes protocol.Notes, err error) {
	request.Store, request.User = "store", fmt.Sprint("4321:", os.Getgid())
	if os.Getuid() != 0 {
		request.User = fmt.Sprintf("0%d:%d", os.Getuid(), os.Getgid()) // a plain 1000 would mean agent
	}
	request.MaxNote, request.MaxTotal, request.MaxCount = 10, 20, 8
	var conn bytes.Buffer
	v.must(json.NewEncoder(&conn).Encode(request))
	if err = serveNotes(v.path("."), &conn); err == nil {
		err = json.Unmarshal(conn.Bytes(), &notes)
	}
	return notes, err
}

func (v notesVolume) expect(notes map[string]string, unread ...string) protocol.Notes {
	v.t.Helper()
	found, err := v.ask(protocol.NotesRequest{})
	v.must(err)
	got := map[string]string{}
	for name, content := range found.Notes {
		got[name] = string(content)
	}
	if !reflect.DeepEqual(got, notes) || !slices.Equal(found.Unread, unread) {
		v.t.Errorf("read %q, and not %q", got, found.Unread)
	}
	return found
}

func (v notesVolume) edit(edits ...protocol.NoteEdit) []int {
	v.t.Helper()
	done, err := v.ask(protocol.NotesRequest{Write: true, Edits: edits})
	v.must(err)
	return done.Applied
}

func sumOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func TestNotesAreEditedOnlyAsTheyWereRead(t *testing.T) {
	v := newNotesVolume(t, map[string]string{"store/a": "old", "store/b": "newer", "store/deep/er/c": "old"})
	if !v.expect(map[string]string{"a": "old", "b": "newer", "deep/er/c": "old"}).Fresh {
		t.Error("a folder that was never written is not fresh")
	}
	applied := v.edit(
		protocol.NoteEdit{Path: "a", Was: sumOf("old"), Content: []byte("new")},
		protocol.NoteEdit{Path: "b", Was: sumOf("old"), Remove: true},
		protocol.NoteEdit{Path: "b", Content: []byte("new")},
		protocol.NoteEdit{Path: "deep/er/c", Was: sumOf("old"), Remove: true},
		protocol.NoteEdit{Path: "made/d", Content: []byte("new")},
	)
	if v.expect(map[string]string{"a": "new", "b": "newer", "made/d": "new"}).Fresh || !slices.Equal(applied, []int{0, 3, 4}) {
		t.Errorf("applied %v, or still fresh", applied)
	}
	if _, err := os.Stat(v.path("store/deep")); err == nil {
		t.Error("an emptied folder has stayed")
	}
	for _, name := range []string{"store", "store/a", "store/made", "store/made/d"} {
		var stat syscall.Stat_t
		if v.must(syscall.Lstat(v.path(name), &stat)); stat.Uid == 0 {
			t.Errorf("%s is root's", name)
		}
	}
}

func TestNotesPastALimitAreUnread(t *testing.T) {
	const ten = "0123456789"
	v := newNotesVolume(t, map[string]string{"store/0\xff": "", "store/a": ten + "!", "store/b": ten, "store/c": ten, "store/d": "!", "store/.git/e": "", "store/.f": ""})
	v.must(syscall.Mkfifo(v.path("store/pipe"), 0o644))
	v.expect(map[string]string{"b": ten, "c": ten}, "0\ufffd", "a", "d", "pipe")
	for i := range 3 {
		v.must(os.WriteFile(v.path(fmt.Sprint("store/more", i)), nil, 0o644))
	}
	if _, err := v.ask(protocol.NotesRequest{}); err == nil || !strings.Contains(err.Error(), "more than 8") {
		t.Error(err)
	}
}

func TestNotesFollowNoLinkOutOfTheirStore(t *testing.T) {
	for name, test := range map[string]struct {
		files  map[string]string
		unread []string
	}{
		"the store":       {files: map[string]string{"store": "->BASE/outside"}},
		"to another":      {files: map[string]string{"store": "->other"}},
		"note and folder": {map[string]string{"store/secret": "->BASE/outside/secret", "store/in": "->../../outside"}, []string{"in", "secret"}},
		"into another":    {map[string]string{"store/in": "->../other"}, []string{"in"}},
		"its own files":   {files: map[string]string{"store/.sbx-draft": "->BASE/outside/secret", "store/.sbx-store": "->BASE/outside/new"}},
		"its own folders": {files: map[string]string{"store/.sbx-draft/a": "->BASE/outside", "store/.sbx-store/a": "->BASE/outside"}},
	} {
		t.Run(name, func(t *testing.T) {
			v := newNotesVolume(t, test.files)
			v.expect(map[string]string{}, test.unread...)
			for _, folder := range []string{"", "in/", "../../outside/", "../other/"} {
				v.edit(
					protocol.NoteEdit{Path: folder + "new", Content: []byte("x")},
					protocol.NoteEdit{Path: folder + "secret", Was: sumOf("secret"), Content: []byte("x")},
					protocol.NoteEdit{Path: folder + "secret", Was: sumOf("secret"), Remove: true},
				)
			}
			for _, file := range []string{"../outside/secret", "other/note"} {
				var stat syscall.Stat_t
				v.must(syscall.Lstat(v.path(file), &stat))
				if all, _ := os.ReadDir(filepath.Dir(v.path(file))); len(all) != 1 || stat.Size < 6 || int(stat.Uid) != os.Getuid() {
					t.Errorf("%s has changed, among %v", file, all)
				}
			}
		})
	}
}
