package remote

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/snapshot"
)

func TestHostileParcelIsRefused(t *testing.T) {
	there := inFolder(t, t.TempDir())
	_, sound := there.pushed(t, "one", files{"/a": "text"})
	put := func(content []byte) Blob {
		must(t, there.open().Put(t.Context(), blobOf(content), content))
		return blobOf(content)
	}
	list := func(one item) Blob {
		text, _ := binary.Append(nil, binary.BigEndian, one)
		return put(text)
	}
	pack, err := os.ReadFile(there.file(sound.Packs[0]))
	must(t, err)
	for name, edit := range map[string]func(*Parcel){
		"digest that climbs":   func(p *Parcel) { p.List.Digest = "sha256:../../secret" },
		"digest with no colon": func(p *Parcel) { p.Packs[0].Digest = "x" },
		"huge list":            func(p *Parcel) { p.List.Size = 40 << 40 },
		"huge pack":            func(p *Parcel) { p.Packs[0].Size = 1 << 40 },
		"negative size":        func(p *Parcel) { p.Packs[0].Size = -1 },
		"understated size":     func(p *Parcel) { p.Packs[0].Size-- },
		"no packs":             func(p *Parcel) { p.Packs = nil },
		"no root":              func(p *Parcel) { p.Root = snapshot.Root{} },
		"ragged list":          func(p *Parcel) { p.List = put(make([]byte, 41)) },
		"pack out of range":    func(p *Parcel) { p.List = list(item{p.Root.Tree[0], 1<<32 - 1}) },
		"huge chunk":           func(p *Parcel) { p.List = list(item{Chunk: filetree.Chunk{Size: 1 << 31}}) },
		"list that omits":      func(p *Parcel) { p.List = list(item{Chunk: p.Root.Tree[0]}) },
		"pack of no frames":    func(p *Parcel) { p.Packs[0] = put(bytes.Repeat([]byte{0xff}, 99)) },
		"pack of a header":     func(p *Parcel) { p.Packs[0] = put(pack[:40]) },
		"pack cut short":       func(p *Parcel) { p.Packs[0] = put(pack[:len(pack)-1]) },
	} {
		parcel := Parcel{sound.Root, sound.List, slices.Clone(sound.Packs)}
		edit(&parcel)
		must(t, there.open().SetParcel(t.Context(), "bad", parcel))
		if err := there.refusal(t, "bad"); !errors.Is(err, snapshot.ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
		// Nor does it keep anyone from pushing beside it.
		if _, err := (Push{Name: "other", Chunks: sound.Root.Tree}).findPacks(t.Context(), there.open()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	expectNoGoroutines(t)
}

func TestLongListIsNeverHeldWhole(t *testing.T) {
	there := inFolder(t, t.TempDir())
	_, parcel := there.pushed(t, "one", files{"/a": "text"})
	sound, err := os.ReadFile(there.file(parcel.List))
	must(t, err)
	const count = 100_000
	long := bytes.Repeat(sound[:itemBytes], count)
	parcel.List = blobOf(long)
	must(t, errors.Join(there.open().Put(t.Context(), parcel.List, long), there.open().SetParcel(t.Context(), "one", parcel)))
	asked, most, imports := 0, 0, 0
	pull := Pull{
		Name: "one", Import: func(snapshot.Root, io.Reader) error { imports++; return nil },
		Lacking: func(chunks []filetree.Chunk) ([]filetree.Chunk, error) {
			asked, most = asked+len(chunks), max(most, len(chunks))
			return nil, nil
		},
	}
	if err := pull.From(t.Context(), there.open()); err != nil || asked != count || most > count/4 {
		t.Errorf("asked about %d chunks, %d at once: %v", asked, most, err)
	}
	long[len(long)-itemBytes]++ // well formed, so only the digest tells
	must(t, os.WriteFile(there.file(parcel.List), long, 0o600))
	if err := pull.From(t.Context(), there.open()); !errors.Is(err, snapshot.ErrDamaged) || imports != 1 {
		t.Errorf("a list with a changed end, after %d imports: %v", imports, err)
	}
}

func TestSnapshotThatCouldNotBePulledIsNotPushed(t *testing.T) {
	there := inFolder(t, t.TempDir())
	push, _ := there.pushed(t, "one", files{"/a": "text"})
	push.Name, push.Root.Record = "large", slices.Repeat([]filetree.Chunk{{Size: filetree.MaxChunk}}, 33)
	if _, err := push.To(t.Context(), there.open()); err == nil || !isMissing(there.refusal(t, "large")) {
		t.Error(err)
	}
}

func TestPackThatIsListedOftenIsFetchedOnce(t *testing.T) {
	there := inFolder(t, t.TempDir())
	_, parcel := there.pushed(t, "one", files{"/a": "text"})
	parcel.Packs = slices.Repeat(parcel.Packs, 1000)
	must(t, there.open().SetParcel(t.Context(), "one", parcel))
	if fetched, err := pull(t.Context(), there.open(), "one", newStore(t)); err != nil || fetched != parcel.Packs[0].Size {
		t.Errorf("fetched %d: %v", fetched, err)
	}
}

func TestParcelOfTinyValuesIsNotDecoded(t *testing.T) {
	if _, err := parseParcel([]byte(`{"packs":[` + strings.Repeat("{},", 1000) + `{}]}`)); !errors.Is(err, snapshot.ErrDamaged) {
		t.Error(err)
	}
}

func TestNewerParcelIsRefusedByName(t *testing.T) {
	folder := t.TempDir()
	must(t, os.Mkdir(folder+"/snapshots", 0o700))
	must(t, os.WriteFile(folder+"/snapshots/one.json", []byte(`{"list":7,"root":{"tree":["other"],"version":2}}`), 0o600))
	if err := inFolder(t, folder).refusal(t, "one"); !strings.Contains(err.Error(), "newer release of sbx (format 2)") {
		t.Error(err)
	}
}

// FuzzParcel wants whatever is accepted to be safe to follow.
func FuzzParcel(f *testing.F) {
	text, err := os.ReadFile("testdata/v1/snapshots/one.json")
	must(f, err)
	parcel, err := parseParcel(text)
	must(f, err)
	list, err := os.ReadFile("testdata/v1/" + blobKey(parcel.List))
	must(f, err)
	f.Add(text, list)
	f.Fuzz(func(t *testing.T, text, list []byte) {
		parcel, err := parseParcel(text)
		if err != nil || parcel.check() != nil {
			return
		}
		items, _ := parseList(list, len(parcel.Packs))
		blobs := []Blob{parcel.List}
		for _, one := range items {
			blobs = append(blobs, parcel.Packs[one.Pack])
		}
		for _, blob := range blobs {
			if strings.Trim(blob.Digest.Encoded(), "0123456789abcdef") != "" || blob.Size <= 0 || blob.Size > maxList {
				t.Fatalf("accepted %+v", blob)
			}
		}
	})
}
