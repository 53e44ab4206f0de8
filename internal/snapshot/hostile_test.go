package snapshot_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/internal/snapshot/snapshottest"
	"github.com/sbx/sbx/sandbox"
)

const (
	rootLine = `{"path":"/","kind":"folder"}` + "\n"
	endLine  = `{"kind":"end"}` + "\n"
	limit    = 1 << 20
)

// refused wants an error, and a store that is as it was.
func refused(t *testing.T, store snapshottest.Store, fill func(*snapshot.Draft) error) error {
	t.Helper()
	before := store.OnDisk()
	_, err := store.Make(snapshot.Info{Name: "new"}, limit, fill)
	if err == nil || !slices.Equal(store.OnDisk(), before) {
		t.Fatalf("%v; the store has %q", err, store.OnDisk())
	}
	return err
}

func scanOf(stream string) func(*snapshot.Draft) error {
	return func(draft *snapshot.Draft) error {
		return snapshottest.Capture(draft, snapshottest.Conn{Reader: strings.NewReader(stream), Writer: io.Discard})
	}
}

func TestHostileScanChangesNothing(t *testing.T) {
	store := newStore(t)
	store.Take("old", files{"/a": "text"})
	var names strings.Builder
	for i := range limit / 256 {
		fmt.Fprintf(&names, `{"path":"/%06d","kind":"folder"}`+"\n", i)
	}
	for name, test := range map[string]struct{ lines, want string }{
		"endless file":       {`{"path":"/a","kind":"file","follows":true}` + "\n\xff\xff\xff\xff" + strings.Repeat("x", 2*limit), "too large"},
		"endless names":      {names.String(), "too large"},
		"endless attributes": {`{"path":"/a","kind":"file","follows":true,"attributes":{"user.a":"` + strings.Repeat("AAAA", limit/2) + `"}}` + "\n\x00\x00\x00\x00", "too large"},
		"guessed stamp":      {`{"path":"/a","kind":"file","stamp":1}` + "\n", "did not send"},
		"named chunk":        {`{"path":"/b","kind":"file","chunks":["` + filetree.ChunkOf([]byte("text")).String() + `"]}` + "\n", "did not send"},
		"name that climbs":   {`{"path":"/../a","kind":"folder"}` + "\n", "clean"},
	} {
		if err := refused(t, store, scanOf(rootLine+test.lines+endLine)); !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestScanThatIsCutShortCannotBeCommitted(t *testing.T) {
	store := newStore(t)
	stream := rootLine + `{"path":"/a","kind":"file","follows":true}` + "\n\x00\x00\x00\x02hi\x00\x00\x00\x00" + endLine
	for _, length := range []int{0, len(rootLine), strings.Index(stream, "hi") + 1, len(stream) - len(endLine), len(stream) - 1} {
		_ = refused(t, store, func(draft *snapshot.Draft) error {
			if err := scanOf(stream[:length])(draft); !errors.Is(err, filetree.ErrCutShort) {
				t.Errorf("%d bytes: %v", length, err)
			}
			return nil
		})
	}
}

var encoder = sync.OnceValue(func() *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	return encoder
})

// forgery is a pulled snapshot of anyone's making.
type forgery struct {
	root   snapshot.Root
	frames bytes.Buffer
}

func (f *forgery) add(data string) []filetree.Chunk {
	chunk := filetree.ChunkOf([]byte(data))
	f.addAs(chunk, data)
	return []filetree.Chunk{chunk}
}

func (f *forgery) addAs(chunk filetree.Chunk, data string) {
	_ = snapshot.Frame{Chunk: chunk, Packed: encoder().EncodeAll([]byte(data), nil)}.Write(&f.frames)
}

func (f *forgery) setRecord(edit func(*snapshot.Record)) {
	record := snapshottest.Record()
	edit(&record)
	text, _ := json.Marshal(record)
	f.root.Record = f.add(string(text))
}

func (f *forgery) setFile(chunks []filetree.Chunk) {
	line, _ := json.Marshal(filetree.Entry{Path: "/a", Kind: filetree.File, Chunks: chunks})
	f.root.Tree = f.add(rootLine + string(line) + "\n" + endLine)
}

func (f *forgery) fill(draft *snapshot.Draft) error { return draft.Import(f.root, &f.frames) }

// newForgery is sound until it is edited.
func newForgery() *forgery {
	f := &forgery{root: snapshot.Root{Version: 1}}
	f.setRecord(func(*snapshot.Record) {})
	f.setFile(f.add("text"))
	return f
}

func TestHostileImportChangesNothingAndTakesLittleMemory(t *testing.T) {
	store, absent := newStore(t), filetree.ChunkOf([]byte("absent"))
	record := func(edit func(*snapshot.Record)) func(*forgery) { return func(f *forgery) { f.setRecord(edit) } }
	for name, test := range map[string]struct {
		edit func(*forgery)
		want string
	}{
		"no version":            {func(f *forgery) { f.root.Version = 0 }, "root"},
		"null in the root":      {func(f *forgery) { f.root.Tree = append(f.root.Tree, filetree.Chunk{}) }, "root"},
		"missing content":       {func(f *forgery) { f.setFile([]filetree.Chunk{absent}) }, "lacks"},
		"missing end of list":   {func(f *forgery) { f.root.Tree = append(f.root.Tree, absent) }, "lacks"},
		"missing end of record": {func(f *forgery) { f.root.Record = append(f.root.Record, absent) }, "missing"},
		"list without an end":   {func(f *forgery) { f.root.Tree = f.add(rootLine) }, "cut short"},
		"name that climbs":      {func(f *forgery) { f.root.Tree = f.add(rootLine + `{"path":"/..","kind":"file"}` + "\n" + endLine) }, "clean"},
		"other content":         {func(f *forgery) { f.addAs(absent, "forged") }, "does not match"},
		"compression bomb":      {func(f *forgery) { f.addAs(absent, string(make([]byte, 16<<20))) }, "does not match"},
		"misstated size":        {func(f *forgery) { f.setFile([]filetree.Chunk{{Sum: f.add("longer")[0].Sum, Size: 1}}) }, "lacks"},
		"impossible header":     {func(f *forgery) { f.frames.WriteString(strings.Repeat("\xff", 40)) }, "impossible"},
		"one chunk, many times": {func(f *forgery) { f.setFile(slices.Repeat(f.add(strings.Repeat("x", 4096)), 257)) }, "too large"},
		"endless list":          {func(f *forgery) { f.root.Tree = slices.Repeat(f.add(strings.Repeat(" ", 1<<20)), 1000) }, "too large"},
		"endless record":        {func(f *forgery) { f.root.Record = slices.Repeat(f.add(strings.Repeat(" ", 1<<20)), 1000) }, "root"},
		"long record":           {func(f *forgery) { f.root.Record = slices.Repeat(f.add(strings.Repeat(" ", 1<<20)), 500) }, "only 64 MiB"},
		"kits within kits": {func(f *forgery) {
			nest := strings.Repeat(`{"parent":`, 5000) + "{}" + strings.Repeat("}", 5000) + ","
			f.root.Record = slices.Concat(f.add(`{"kits":[`), slices.Repeat(f.add(nest), 150), f.add(`{}]}`))
		}, "too many values"},
		"chunks that no file has": {func(f *forgery) {
			for seed := range byte(6) {
				f.add(noise(seed, limit/2))
			}
		}, "too large"},
		"a million kits": {func(f *forgery) {
			f.root.Record = slices.Concat(f.add(`{"kits":[`), slices.Repeat(f.add(strings.Repeat("{},", 1000)), 1000), f.add(`{}]}`))
		}, "too many values"},
		"no kit":             {record(func(r *snapshot.Record) { r.Kits = nil }), "no kit"},
		"volume that climbs": {record(func(r *snapshot.Record) { r.Volumes = []string{"/a/../b"} }), "clean"},
		"option as a commit": {record(func(r *snapshot.Record) { r.GitBase = "--output=a" }), "malformed"},
		"line as a user":     {record(func(r *snapshot.Record) { r.Accounts = sandbox.Accounts{RunAs: "a\nb"} }), "user"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newForgery()
			test.edit(f)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := refused(t, store, f.fill)
			runtime.ReadMemStats(&after)
			if took := after.TotalAlloc - before.TotalAlloc; !strings.Contains(err.Error(), test.want) || took > 64<<20 {
				t.Errorf("after %d bytes: %v", took, err)
			}
		})
	}
}

func TestImportThatIsCutAnywhereIsRefused(t *testing.T) {
	store, whole := newStore(t), newForgery()
	for length := range whole.frames.Len() {
		err := refused(t, store, func(draft *snapshot.Draft) error {
			return draft.Import(whole.root, bytes.NewReader(whole.frames.Bytes()[:length]))
		})
		if !errors.Is(err, snapshot.ErrDamaged) {
			t.Fatalf("%d bytes: %v", length, err)
		}
	}
	_, err := store.Make(snapshot.Info{Name: "whole"}, limit, whole.fill)
	must(t, err)
	store.Expect("whole", files{"/a": "text"})
}

func TestMisstatedSizeDoesNotCostAnotherSnapshotItsChunk(t *testing.T) {
	store, f := newStore(t), newForgery()
	store.Take("mine", files{"/a": "precious"})
	f.root.Record = []filetree.Chunk{{Sum: filetree.ChunkOf([]byte("precious")).Sum, Size: 1}}
	_ = refused(t, store, f.fill)
	store.Expect("mine", files{"/a": "precious"})
}

func TestExportGivesOnlyTheSnapshotsOwnChunks(t *testing.T) {
	store := newStore(t)
	store.Take("private", files{"/a": "private"})
	store.Take("public", files{"/a": "public"})
	opened, err := store.Open("public")
	must(t, err)
	defer opened.Close()
	var frames bytes.Buffer
	if err := opened.Export(&frames, []filetree.Chunk{filetree.ChunkOf([]byte("private"))}); err == nil || frames.Len() > 0 {
		t.Errorf("%q, %v", &frames, err)
	}
}

// FuzzFrames wants a stream that is accepted to be exactly its frames.
func FuzzFrames(f *testing.F) {
	f.Add(newForgery().frames.Bytes())
	f.Fuzz(func(t *testing.T, stream []byte) {
		var again bytes.Buffer
		for frame, err := range snapshot.Frames(bytes.NewReader(stream)) {
			if err != nil {
				if !errors.Is(err, snapshot.ErrDamaged) {
					t.Fatal(err)
				}
				return
			}
			if data, err := snapshot.Unpack(frame.Chunk, frame.Packed); err == nil && filetree.ChunkOf(data) != frame.Chunk {
				t.Fatalf("accepted %q as %s", data, frame.Chunk)
			}
			must(t, frame.Write(&again))
		}
		if !bytes.Equal(again.Bytes(), stream) {
			t.Fatalf("%q came back as %q", stream, &again)
		}
	})
}
