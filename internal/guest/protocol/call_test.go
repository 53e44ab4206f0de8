package protocol

import (
	"bytes"
	"encoding/binary"
	"testing"
)

func FuzzMessageIsReadExactly(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x0e{\"result\":\"a\"}content"))
	f.Add([]byte("\xff\xff\xff\xff{}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 100
		reader := bytes.NewReader(data)
		err := ReadMessage(reader, limit, new(Reply[string]))
		read := len(data) - reader.Len()
		if read > 4+limit || (err == nil && read != 4+int(binary.BigEndian.Uint32(data))) {
			t.Fatalf("read %d bytes of %q, error %v", read, data, err)
		}
	})
}
