package memory

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"testing"
)

func (h home) compare(export []byte) Divergence {
	h.t.Helper()
	d, err := h.Compare(context.Background(), h.store, bytes.NewReader(export))
	h.ok(nil, err)
	return d
}

func TestTwoHomesConverge(t *testing.T) {
	a, b := newHome(t), newHome(t)
	a.put("both.md", "old")
	a.put("gone.md", "old")
	b.pull(a.export())
	equal(t, b.export(), a.export())

	a.put("both.md", "a")
	b.put("both.md", "b1")
	b.put("both.md", "b2")
	b.ok(b.Remove(t.Context(), b.store, "gone.md"))
	equal(t, b.compare(a.export()), Divergence{Behind: 1, Ahead: 3})
	equal(t, b.pull(a.export()).Conflicts, []string{"both.local.md"})
	equal(t, b.compare(a.export()), Divergence{Ahead: 3})
	a.pull(b.export())
	equal(t, a.files(), files{"both.md": "a", "both.local.md": "b2"})
	equal(t, b.export(), a.export())
}

func TestForgettingTravels(t *testing.T) {
	a, b := newHome(t), newHome(t)
	a.put("a.md", "password")
	a.put("a.md", "clean")
	pushed := a.export()
	b.pull(pushed)
	b.put("b.md", "b")
	a.ok(a.Forget(t.Context(), a.store))
	equal(t, a.pull(pushed).Divergence, Divergence{Ahead: 1})
	b.pull(a.export())
	equal(t, b.files(), files{"a.md": "clean", "b.md": "b"})
	equal(t, bytes.Contains(b.export(), []byte("password")), false)
}

func TestForgottenChangesAreMerged(t *testing.T) {
	a, b := newHome(t), newHome(t)
	for _, path := range []string{"a.md", "b.md", "gone.md"} {
		a.put(path, "old")
	}
	b.pull(a.export())
	a.put("a.md", "a")
	b.put("b.md", "b")
	b.ok(b.Remove(t.Context(), b.store, "gone.md"))
	b.ok(b.Forget(t.Context(), b.store))
	b.pull(a.export())
	equal(t, b.files(), files{"a.md": "a", "b.md": "b"})
}

func TestFullHistoriesCanStillMeet(t *testing.T) {
	a, b := newHome(t), newHome(t)
	a.bound.versions, b.bound.versions = 2, 2
	for _, n := range []string{"1", "2"} {
		a.put("a.md", n)
		b.put("b.md", n)
	}
	b.pull(a.export())
	refused(t, b.Export(t.Context(), b.store, new(bytes.Buffer)), ErrFull, "sbx memory forget")
	b.ok(b.Forget(t.Context(), b.store))
	a.pull(b.export())
	equal(t, a.files(), files{"a.md": "2", "b.md": "2"})
}

// sample is an export's first format, without its checksum.
const sample = `sbx-memory 1
{"forgotten":"00000000000000000000000000000000"}
{"version":{"number":7,"id":"11111111111111111111111111111111","at_ms":1,"action":"forget"}}
{"change":{"path":"a.md","bytes":2}}
a
{"version":{"number":8,"id":"22222222222222222222222222222222","at_ms":2,"action":"write","sandbox":"one","run":"r"}}
{"change":{"path":"a.md","remove":true}}
{"change":{"path":"b/c.md"}}
`

func sealed(body []byte) []byte {
	return fmt.Appendf(bytes.Clone(body), "{\"sha256\":\"%x\"}\n", sha256.Sum256(body))
}

func TestDamageChangesNothing(t *testing.T) {
	h, whole := newHome(t), sealed([]byte(sample))
	bad := [][]byte{append(bytes.Clone(whole), 'x')}
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 0x20
		bad = append(bad, whole[:i], flipped)
	}
	for _, swap := range [][2]string{{"b/c.md", "../c.md"}, {`"a.md","remove":true`, `"b"`}, {`:2}}`, `:-1}}`}, {`:8`, `:9`}, {`"one"`, `"\u001b"`}, {"write", "forget"}} {
		bad = append(bad, sealed(bytes.Replace([]byte(sample), []byte(swap[0]), []byte(swap[1]), 1)))
	}
	for _, export := range bad {
		if _, err := h.Import(t.Context(), "new", bytes.NewReader(export)); !errors.Is(err, ErrInvalid) {
			t.Fatalf("got %v for %q", err, export)
		}
	}
	stores, err := h.Stores(t.Context())
	equal(t, []any{len(stores), err}, []any{1, nil})
	h.pull(whole)
	equal(t, h.export(), whole)
}

// FuzzImport adds the checksum, as a hostile writer would.
func FuzzImport(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte("sbx-memory 1\n"))
	db := newHome(f).DB
	f.Fuzz(func(t *testing.T, body []byte) {
		h := home{db, t, "team"}
		h.ok(nil, h.RemoveStore(t.Context(), h.store))
		h.put("b", "mine")
		before := h.export()
		if _, err := h.Import(t.Context(), h.store, bytes.NewReader(sealed(body))); err != nil {
			refused(t, err, ErrInvalid, "sbx")
			equal(t, h.export(), before)
			return
		}
		equal(t, holds(h.files(), "mine"), true)
		h.ok(h.Forget(t.Context(), h.store))
		equal(t, h.compare(h.export()), Divergence{})
	})
}
