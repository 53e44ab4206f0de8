package snapshot_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/internal/snapshot/snapshottest"
)

type files = snapshottest.Files

var must, newStore, noise = snapshottest.Must, snapshottest.NewStore, snapshottest.Noise

func chunkFile(store snapshottest.Store, chunk filetree.Chunk) string {
	name := chunk.String()[:64]
	return filepath.Join(store.Folder, "chunks", name[:2], name)
}

func TestUnchangedDataIsReadAndStoredOnce(t *testing.T) {
	store, large := newStore(t), noise(1, 6<<20)
	before := files{"/copy": large, "/empty": "", "/large": large, "/small": "text"}
	first, _ := store.Take("first", before)
	if first.Files != 4 || first.Bytes != 12<<20+4 || first.AddedBytes > 6<<20+8<<10 {
		t.Errorf("first: %+v", first)
	}
	if same, read := store.Take("same", before); read != nil || same.AddedBytes != 0 || same.Digest != first.Digest {
		t.Errorf("read %q again for %+v", read, same)
	}
	after := maps.Clone(before)
	after["/large"] = large[:1<<20] + "inserted" + large[1<<20:]
	if next, read := store.Take("then", after); !slices.Equal(read, []string{"/large"}) || next.AddedBytes > 1<<20 {
		t.Errorf("read %q for %+v", read, next)
	}
	store.Expect("first", before)
	store.Expect("then", after)
	opened, err := store.Open("first")
	must(t, err)
	defer opened.Close()
	if size, err := opened.BytesIn("/"); size != first.Bytes {
		t.Errorf("the root folder has %d bytes: %v", size, err)
	}
}

func TestRemovalFreesExactlyItsOwnChunks(t *testing.T) {
	store := newStore(t)
	store.Take("kept", files{"/a": "shared", "/b": "kept"})
	want := store.OnDisk()
	store.Take("gone", files{"/a": "shared", "/b": "replaced"})
	store.Take("gone", files{"/a": "shared", "/b": "removed"})
	if _, err := os.Stat(chunkFile(store, filetree.ChunkOf([]byte("replaced")))); err == nil {
		t.Error("a replaced snapshot has left its chunk")
	}
	must(t, store.Remove("gone"))
	if got := store.OnDisk(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	must(t, store.Remove("KEPT"))
	if err := store.Remove("kept"); !errors.Is(err, snapshot.ErrNotFound) || store.OnDisk() != nil {
		t.Errorf("%v; left %q", err, store.OnDisk())
	}
}

func TestOpenSnapshotOutlastsItsRemoval(t *testing.T) {
	store, content := newStore(t), files{"/a": "text"}
	store.Take("one", content)
	opened, err := store.Open("one")
	must(t, err)
	must(t, store.Remove("one"))
	if got, err := snapshottest.Contents(opened); !maps.Equal(got, content) {
		t.Errorf("%q, %v", got, err)
	}
	if opened.Close(); store.OnDisk() != nil {
		t.Errorf("left %q", store.OnDisk())
	}
}

func TestDraftKeepsTheChunksThatItShares(t *testing.T) {
	store, content := newStore(t), files{"/a": "text"}
	store.Take("old", content)
	_, err := store.Make(snapshot.Info{Name: "new"}, snapshottest.Limit, func(draft *snapshot.Draft) error {
		return errors.Join(snapshottest.Capture(draft, &snapshottest.Scanner{Files: content}), store.Remove("old"))
	})
	must(t, err)
	store.Expect("new", content)
}

func TestTakingAndRemovingAtOnce(t *testing.T) {
	store := newStore(t)
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			for round := range 3 {
				name, content := fmt.Sprint("w", worker), files{"/own": fmt.Sprint(worker, round), "/shared": "text"}
				store.Take(name, content)
				store.Expect(name, content)
				must(t, store.Remove(name))
			}
		})
	}
	if workers.Wait(); store.OnDisk() != nil {
		t.Errorf("left %q", store.OnDisk())
	}
}

func TestUnusableNameChangesNothing(t *testing.T) {
	store := newStore(t)
	store.Take("taken", files{"/a": "first"})
	want := store.OnDisk()
	for _, name := range []string{"TAKEN", "", "../x", "a/b", ".a", "-a", "é", strings.Repeat("a", 129)} {
		draft, err := store.NewDraft(snapshottest.Limit)
		must(t, err)
		must(t, snapshottest.Capture(draft, &snapshottest.Scanner{Files: files{"/a": "second"}}))
		_, err = draft.Commit(snapshot.Info{Name: name}, nil, false)
		if draft.Close(); err == nil || errors.Is(err, snapshot.ErrExists) != (name == "TAKEN") || !slices.Equal(store.OnDisk(), want) {
			t.Errorf("%q: %v; the store has %q", name, err, store.OnDisk())
		}
	}
}

func TestDamagedChunkIsNoticedAndHealed(t *testing.T) {
	store, content := newStore(t), files{"/a": "damaged", "/b": "sound"}
	store.Take("one", content)
	opened, err := store.Open("one")
	must(t, err)
	defer opened.Close()
	for name, test := range map[string]struct {
		chunk filetree.Chunk
		read  []string
	}{
		"of a file":   {filetree.ChunkOf([]byte("damaged")), []string{"/a"}},
		"of the list": {opened.Root.Tree[0], []string{"/a", "/b"}},
	} {
		must(t, os.WriteFile(chunkFile(store, test.chunk), []byte("rot"), 0o600))
		if _, err := snapshottest.Contents(opened); !errors.Is(err, snapshot.ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
		if _, read := store.Take("two", content); !slices.Equal(read, test.read) {
			t.Errorf("%s: read %q", name, read)
		}
		store.Expect("one", content)
	}
}

func TestUnreadableSnapshotKeepsItsChunksUntilItIsRemoved(t *testing.T) {
	store := newStore(t)
	store.Take("bad", files{"/a": "precious"})
	store.Take("good", files{"/a": "other"})
	must(t, os.WriteFile(store.Folder+"/names/bad.json", []byte("{"), 0o600))
	if all, err := store.List(); len(all) != 1 || !errors.Is(err, snapshot.ErrDamaged) {
		t.Errorf("%v, %v", all, err)
	}
	must(t, store.Remove("good"))
	_, err := os.Stat(chunkFile(store, filetree.ChunkOf([]byte("precious"))))
	must(t, err)
	if must(t, store.Remove("bad")); store.OnDisk() != nil {
		t.Errorf("left %q", store.OnDisk())
	}
}

// The fixture is a store's folder after Take("one", Version1()). It must never be made afresh.
func TestVersion1KeepsOpening(t *testing.T) {
	store := newStore(t)
	must(t, os.CopyFS(store.Folder, os.DirFS("testdata/v1")))
	store.Expect("one", snapshottest.Version1())
	opened, err := store.Open("one")
	must(t, err)
	defer opened.Close()
	if record, err := opened.Record(); err != nil || !reflect.DeepEqual(record, snapshottest.Record()) {
		t.Errorf("%+v, %v", record, err)
	}
}

func TestNewerVersionIsRefusedByName(t *testing.T) {
	store := newStore(t)
	store.Take("one", files{"/a": "text"})
	must(t, os.WriteFile(store.Folder+"/names/one.json", []byte(`{"version":2,"root":{"tree":["other"]}}`), 0o600))
	want := store.OnDisk()
	_, unopened := store.Open("one")
	for _, err := range []error{unopened, store.Remove("one"), snapshot.Root{Version: 2}.Check()} {
		if err == nil || !strings.Contains(err.Error(), "newer release of sbx (format 2)") {
			t.Error(err)
		}
	}
	if !slices.Equal(store.OnDisk(), want) {
		t.Errorf("the store has %q", store.OnDisk())
	}
}
