package filetree

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

const (
	rootLine = `{"path":"/","kind":"folder"}` + "\n"
	endLine  = `{"kind":"end"}` + "\n"
)

func must(t interface {
	Helper()
	Fatal(...any)
}, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readAll(r io.Reader) (entries []Entry, _ error) {
	for entry, err := range Read(bufio.NewReader(r)) {
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// duplex is a connection whose other side has said all that it will.
type duplex struct {
	io.Reader
	io.Writer
}

// hostileLines each come between the root folder and the end.
func hostileLines() map[string]string {
	return map[string]string{
		"relative":             `{"path":"a","kind":"file"}`,
		"no path":              `{"kind":"file"}`,
		"dots":                 `{"path":"/../a","kind":"file"}`,
		"encoded dots":         `{"path":"/%2E%2E","kind":"folder"}`,
		"encoded NUL":          `{"path":"/a%00","kind":"file"}`,
		"bad encoding":         `{"path":"/%zz","kind":"file"}`,
		"final slash":          `{"path":"/a/","kind":"folder"}`,
		"long path":            `{"path":"/` + strings.Repeat("a", maxPath) + `","kind":"file"}`,
		"root again":           `{"path":"/","kind":"symlink","target":"x"}`,
		"twice":                `{"path":"/a","kind":"folder"}` + "\n" + `{"path":"/a","kind":"symlink","target":"/"}`,
		"out of order":         `{"path":"/b","kind":"file"}` + "\n" + `{"path":"/a","kind":"file"}`,
		"no parent":            `{"path":"/a/b","kind":"file"}`,
		"behind a link":        `{"path":"/a","kind":"symlink","target":"/etc"}` + "\n" + `{"path":"/a/b","kind":"file"}`,
		"device":               `{"path":"/a","kind":"device"}`,
		"type in the mode":     `{"path":"/a","kind":"file","mode":8192}`,
		"owner -1":             `{"path":"/a","kind":"file","uid":4294967295}`,
		"empty link":           `{"path":"/a","kind":"symlink"}`,
		"hard link to itself":  `{"path":"/a","kind":"hardlink","target":"/a"}`,
		"hard link forward":    `{"path":"/a","kind":"hardlink","target":"/b"}`,
		"hard link with dots":  `{"path":"/a","kind":"hardlink","target":"/../a"}`,
		"folder with content":  `{"path":"/a","kind":"folder","follows":true}`,
		"trusted attribute":    `{"path":"/a","kind":"file","attributes":{"trusted.overlay.opaque":""}}`,
		"engine's attribute":   `{"path":"/a","kind":"file","attributes":{"user.overlay.redirect":""}}`,
		"null chunk":           `{"path":"/a","kind":"file","chunks":[null]}`,
		"empty chunk":          `{"path":"/a","kind":"file","chunks":["` + strings.Repeat("a", 64) + `/0"]}`,
		"oversized chunk":      `{"path":"/a","kind":"file","chunks":["` + strings.Repeat("a", 64) + `/2097153"]}`,
		"chunk with short sum": `{"path":"/a","kind":"file","chunks":["aa/1"]}`,
		"no JSON":              "\x1b[2J",
	}
}

func TestHostileListIsRefused(t *testing.T) {
	lists := map[string]string{"no root": endLine, "file as root": `{"path":"/","kind":"file"}` + "\n" + endLine}
	for name, lines := range hostileLines() {
		lists[name] = rootLine + lines + "\n" + endLine
	}
	for name, list := range lists {
		if _, err := readAll(strings.NewReader(list)); err == nil || len(err.Error()) > 400 || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%s: %q", name, err)
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	p[0] = byte(e)
	for filled := 1; filled < len(p); {
		filled += copy(p[filled:], p[:filled])
	}
	return len(p), nil
}

func TestEndlessLineIsRefused(t *testing.T) {
	if _, err := readAll(endless(' ')); err == nil || !strings.Contains(err.Error(), "longer than") {
		t.Error(err)
	}
}

func TestTinyValuesAreRefusedBeforeTheyAreDecoded(t *testing.T) {
	list := rootLine + `{"path":"/a","kind":"file","chunks":[` + strings.Repeat("0,", 1<<20) + "0]}\n" + endLine
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := readAll(strings.NewReader(list))
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; err == nil || took > 10*uint64(len(list)) {
		t.Errorf("%d bytes took %d: %v", len(list), took, err)
	}
}

func TestScanThatIsCutAnywhereIsRefused(t *testing.T) {
	var stream bytes.Buffer
	must(t, cmp.Or(
		Write(&stream, Entry{Path: "/", Kind: Folder}),
		Write(&stream, Entry{Path: "/a", Kind: File, Follows: true}), writePiece(&stream, []byte("one")), writePiece(&stream, []byte("two")), writePiece(&stream, nil),
		End(&stream),
	))
	for length := range stream.Len() + 1 {
		var got bytes.Buffer
		err := Receive(duplex{bytes.NewReader(stream.Bytes()[:length]), io.Discard}, nil, func(_ Entry, content io.Reader) (err error) {
			if content != nil {
				_, err = got.ReadFrom(content)
			}
			return err
		})
		if whole := length == stream.Len(); whole && (err != nil || got.String() != "onetwo") || !whole && !errors.Is(err, ErrCutShort) {
			t.Errorf("%d of %d bytes: %q, %v", length, stream.Len(), &got, err)
		}
	}
}

func TestSandboxCannotNameChunks(t *testing.T) {
	list := rootLine + `{"path":"/a","kind":"file","chunks":["` + ChunkOf([]byte("another's")).String() + `"]}` + "\n" + endLine
	must(t, Receive(duplex{strings.NewReader(list), io.Discard}, nil, func(entry Entry, _ io.Reader) error {
		if entry.Chunks != nil {
			t.Errorf("%s has %v", entry.Path, entry.Chunks)
		}
		return nil
	}))
}

// FuzzRead wants whatever is accepted to be a tree, and to survive being stored.
func FuzzRead(f *testing.F) {
	f.Add(rootLine + `{"path":"/%FF%25","kind":"folder"}` + "\n" + `{"path":"/%FF%25/a","kind":"file","attributes":{"user.%FE":"AA=="}}` + "\n" + endLine)
	for _, lines := range hostileLines() {
		f.Add(rootLine + lines + "\n" + endLine)
	}
	f.Fuzz(func(t *testing.T, list string) {
		entries, err := readAll(strings.NewReader(list))
		if err != nil {
			return
		}
		kinds := map[Name]Kind{}
		var stored bytes.Buffer
		for i, entry := range entries {
			if kinds[entry.Path] != "" || i > 0 && kinds[parent(entry.Path)] != Folder || strings.Contains(string(entry.Path)+"/", "/../") {
				t.Fatalf("accepted %q", entry.Path)
			}
			kinds[entry.Path] = entry.Kind
			must(t, Write(&stored, entry))
		}
		must(t, End(&stored))
		again, err := readAll(&stored)
		must(t, err)
		for i, entry := range entries {
			if again[i].Path != entry.Path || again[i].Target != entry.Target || len(entry.Attributes) > 0 && !reflect.DeepEqual(again[i].Attributes, entry.Attributes) {
				t.Fatalf("%+v came back as %+v", entry, again[i])
			}
		}
	})
}
