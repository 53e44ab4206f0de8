package gitfetch

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"slices"
	"strings"
	"testing"
)

func TestReadPackRefusesWhatExpandsTooFar(t *testing.T) {
	start := func(objects uint32) []byte {
		return binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), objects)
	}
	delta := func(result uint64) []byte {
		sizes := binary.AppendUvarint([]byte{1}, result)
		var compressed bytes.Buffer
		writer := zlib.NewWriter(&compressed)
		_, _ = writer.Write(sizes)
		_ = writer.Close()
		return slices.Concat([]byte{0x70 | byte(len(sizes))}, make([]byte, 20), compressed.Bytes())
	}
	for _, c := range []struct {
		want string
		pack []byte
	}{
		{"more than 1000000 objects", start(maxObjects + 1)},
		{"a file passes 256 MiB", binary.AppendUvarint(append(start(1), 0xb1), maxObjectBytes>>4)},
		{"a file passes 256 MiB", append(start(1), delta(maxObjectBytes+1)...)},
		{"more than 4 GiB", append(start(17), bytes.Repeat(delta(maxObjectBytes), 17)...)},
	} {
		if _, err := readPack(t.Context(), bytes.NewReader(c.pack)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q, got %v", c.want, err)
		}
	}
}
