package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// header claims a size, whatever follows it.
type header struct {
	name string
	mode fs.FileMode
	size int64
}

func rawZIP(t testing.TB, headers []header) []byte {
	var data bytes.Buffer
	writer := zip.NewWriter(&data)
	for _, h := range headers {
		entry := &zip.FileHeader{Name: h.name, UncompressedSize64: uint64(h.size)}
		entry.SetMode(h.mode)
		if _, err := writer.CreateRaw(entry); err != nil {
			t.Fatal(err)
		}
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

func rawLayer(t testing.TB, headers []header) []byte {
	var data bytes.Buffer
	compressor := gzip.NewWriter(&data)
	types := map[fs.FileMode]byte{0: tar.TypeReg, fs.ModeSymlink: tar.TypeSymlink, fs.ModeNamedPipe: tar.TypeFifo}
	for _, h := range headers {
		if err := tar.NewWriter(compressor).WriteHeader(&tar.Header{Name: h.name, Typeflag: types[h.mode], Size: h.size}); err != nil {
			t.Fatal(err)
		}
	}
	if err := compressor.Close(); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

var refusals = []struct {
	want    string
	headers []header
}{
	{"stay inside", []header{{name: "../x"}}},
	{"stay inside", []header{{name: "a/../../x"}}},
	{"stay inside", []header{{name: "/x"}}},
	{"stay inside", []header{{name: "C:/x"}}},
	{"the path", []header{{name: `..\x`}}},
	{"control character", []header{{name: "a\nb"}}},
	{"levels deep", []header{{name: strings.Repeat("d/", 64) + "x"}}},
	{"is a link", []header{{name: "x", mode: fs.ModeSymlink}}},
	{"not a file or a folder", []header{{name: "x", mode: fs.ModeNamedPipe}}},
	{"listed twice", []header{{name: "x"}, {name: "x"}}},
	{"ignores case", []header{{name: "x"}, {name: "X"}}},
	{"ignores case", []header{{name: "d/x"}, {name: "D/y"}}},
	{"ignores case", []header{{name: "\u00e9"}, {name: "e\u0301"}}},
	{"both a file and a folder", []header{{name: "x"}, {name: "x/y"}}},
	{"both a file and a folder", []header{{name: "x/y"}, {name: "x"}}},
	{"more than 256 MiB", []header{{name: "x", size: MaxBytes + 1}}},
	{"damaged", []header{{name: "x", size: 1}}},
}

func TestReadersRefuse(t *testing.T) {
	for _, c := range refusals {
		_, zipErr := ReadZIP(rawZIP(t, c.headers))
		_, layerErr := ReadLayer(rawLayer(t, c.headers))
		for _, err := range []error{zipErr, layerErr} {
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%v: want %q, got %v", c.headers, c.want, err)
			}
		}
	}
}

func TestLimitsAddUp(t *testing.T) {
	many := make([]header, MaxEntries+1)
	for i := range many {
		many[i].name = fmt.Sprint(i)
	}
	for want, headers := range map[error][]header{errTooMany: many, errTooLarge: {{name: "a", size: MaxBytes}, {name: "b", size: 1}}} {
		if _, err := ReadZIP(rawZIP(t, headers)); !cmp.Equal(err, want, cmpopts.EquateErrors()) {
			t.Errorf("want %v, got %v", want, err)
		}
	}
}

func writeZIP(files []File) ([]byte, error) {
	var data bytes.Buffer
	err := WriteZIP(&data, files)
	return data.Bytes(), err
}

// fuzz checks that whatever is read stays inside, and survives being written again.
func fuzz(f *testing.F, raw func(testing.TB, []header) []byte, read func([]byte) ([]File, error), write func([]File) ([]byte, error)) {
	sample := []File{{Path: ".DS_Store", Content: []byte("kept")}, {Path: "bin/run", Executable: true, Content: []byte("#!")}}
	seed, err := write(sample)
	if got, readErr := read(seed); err != nil || readErr != nil || !cmp.Equal(got, sample) {
		f.Fatal(got, err, readErr)
	}
	f.Add(seed)
	for _, c := range refusals {
		f.Add(raw(f, c.headers))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		files, err := read(data)
		if err != nil {
			return
		}
		for _, file := range files {
			if !filepath.IsLocal(file.Path) {
				t.Fatalf("%q escapes", file.Path)
			}
		}
		written, err := write(files)
		if again, readErr := read(written); err != nil || readErr != nil || !cmp.Equal(files, again, cmpopts.EquateEmpty()) {
			t.Fatal(files, again, err, readErr)
		}
	})
}

func FuzzReadZIP(f *testing.F)   { fuzz(f, rawZIP, ReadZIP, writeZIP) }
func FuzzReadLayer(f *testing.F) { fuzz(f, rawLayer, ReadLayer, WriteLayer) }
