package remote

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/internal/snapshot/snapshottest"
)

func TestSecondPushAndPullMoveLittle(t *testing.T) {
	everywhere(t, func(t *testing.T, there site) {
		here, elsewhere, large := newStore(t), newStore(t), noise(1, 1<<20)
		for _, step := range []struct {
			name        string
			least, most int64
		}{{"monday", 1 << 20, 2 << 20}, {"tuesday", 1, 8 << 10}} {
			content := files{"/day": step.name, "/large": large}
			taken, _ := here.Take(step.name, content)
			sent, err := pushOf(t, here, step.name).To(t.Context(), there.open())
			must(t, err)
			fetched, err := pull(t.Context(), there.open(), step.name, elsewhere)
			must(t, err)
			if min(sent, fetched) < step.least || max(sent, fetched) > step.most {
				t.Errorf("%s: sent %d, fetched %d", step.name, sent, fetched)
			}
			elsewhere.Expect(step.name, content)
			if info, err := elsewhere.Find(step.name); info.Digest != taken.Digest {
				t.Errorf("%+v, %v", info, err)
			}
		}
		if err := there.refusal(t, "sunday"); !errors.Is(err, fs.ErrNotExist) {
			t.Error(err)
		}
	})
}

func TestPushReplacesOnlyWhenAskedTo(t *testing.T) {
	everywhere(t, func(t *testing.T, there site) {
		same, _ := there.pushed(t, "one", files{"/a": "first"})
		_, err := same.To(t.Context(), there.open())
		must(t, err)
		store := newStore(t)
		store.Take("one", files{"/a": "second"})
		other := pushOf(t, store, "one")
		if _, err := other.To(t.Context(), there.open()); !errors.Is(err, snapshot.ErrExists) {
			t.Error(err)
		}
		there.expect(t, "one", files{"/a": "first"})
		other.Replace = true
		_, err = other.To(t.Context(), there.open())
		must(t, err)
		there.expect(t, "one", files{"/a": "second"})
	})
}

var errBroken = errors.New("the connection broke")

// fullPacksOnly fails at the last pack, once the first has arrived.
type fullPacksOnly struct {
	Place
	arrived chan struct{}
}

func (p fullPacksOnly) Put(ctx context.Context, blob Blob, content []byte) error {
	if blob.Size < packBytes {
		<-p.arrived
		return errBroken
	}
	defer close(p.arrived)
	return p.Place.Put(ctx, blob, content)
}

func TestInterruptedPushResumes(t *testing.T) {
	store, content := newStore(t), files{"/large": noise(2, packBytes+1<<20)}
	store.Take("one", content)
	push := pushOf(t, store, "one")
	everywhere(t, func(t *testing.T, there site) {
		if _, err := push.To(t.Context(), fullPacksOnly{there.open(), make(chan struct{})}); !errors.Is(err, errBroken) {
			t.Fatal(err)
		}
		if err := there.refusal(t, "one"); !errors.Is(err, fs.ErrNotExist) {
			t.Error(err)
		}
		if sent, err := push.To(t.Context(), there.open()); err != nil || sent > 2<<20 {
			t.Errorf("sent %d: %v", sent, err)
		}
		there.expect(t, "one", content)
	})
}

func TestPushOfAShortExportDoesNotAppear(t *testing.T) {
	store, there := newStore(t), inFolder(t, t.TempDir())
	store.Take("one", files{"/a": "text"})
	push := pushOf(t, store, "one")
	export := push.Export
	push.Export = func(wanted []filetree.Chunk) (io.ReadCloser, error) { return export(wanted[:1]) }
	if _, err := push.To(t.Context(), there.open()); err == nil || !errors.Is(there.refusal(t, "one"), fs.ErrNotExist) {
		t.Error(err)
	}
}

func TestRepairMendsOrSaysThatItCannot(t *testing.T) {
	everywhere(t, func(t *testing.T, there site) {
		content := files{"/a": "text"}
		push, parcel := there.pushed(t, "one", content)
		push.Repair = true
		for _, blob := range []Blob{parcel.Packs[0], parcel.List} {
			rot(t, there.file(blob))
			if err := there.refusal(t, "one"); !errors.Is(err, snapshot.ErrDamaged) {
				t.Error(err)
			}
			_, err := push.To(t.Context(), there.open())
			if _, isRegistry := there.open().(*InRegistry); isRegistry {
				if err == nil || !strings.Contains(err.Error(), "has not replaced it") {
					t.Fatal(err)
				}
				must(t, os.Remove(there.file(blob)))
				if err := there.refusal(t, "one"); !errors.Is(err, snapshot.ErrDamaged) {
					t.Error(err)
				}
				_, err = push.To(t.Context(), there.open())
			}
			must(t, err)
			there.expect(t, "one", content)
		}
	})
}

// stalled never delivers a pack.
type stalled struct {
	Place
	list    Blob
	begun   chan struct{}
	reading *atomic.Int32
}

func (p stalled) Open(ctx context.Context, blob Blob) (io.ReadCloser, error) {
	if blob == p.list {
		return p.Place.Open(ctx, blob)
	}
	p.reading.Add(1)
	defer p.reading.Add(-1)
	close(p.begun)
	<-ctx.Done()
	time.Sleep(20 * time.Millisecond)
	return nil, ctx.Err()
}

func TestFailedImportEndsTheFetchingFirst(t *testing.T) {
	there := inFolder(t, t.TempDir())
	_, parcel := there.pushed(t, "one", files{"/a": "text"})
	place := stalled{there.open(), parcel.List, make(chan struct{}), new(atomic.Int32)}
	err := Pull{
		Name: "one", Lacking: func(all []filetree.Chunk) ([]filetree.Chunk, error) { return all, nil },
		Import: func(snapshot.Root, io.Reader) error { <-place.begun; return errBroken },
	}.From(t.Context(), place)
	if !errors.Is(err, errBroken) || place.reading.Load() != 0 {
		t.Errorf("%v, with %d reads under way", err, place.reading.Load())
	}
}

// The fixture is a folder after a push of Version1() as "one". It must never be made afresh.
func TestVersion1KeepsPulling(t *testing.T) {
	folder := t.TempDir()
	must(t, os.CopyFS(folder, os.DirFS("testdata/v1")))
	inFolder(t, folder).expect(t, "one", snapshottest.Version1())
}
