package protocol

import (
	"bytes"
	"testing"
)

type closingBuffer struct{ bytes.Buffer }

func (*closingBuffer) Close() error { return nil }

func FuzzDatagramsKeepTheirBounds(f *testing.F) {
	f.Add([]byte("longer than the buffer"), []byte{}, uint8(4))
	f.Fuzz(func(t *testing.T, first, second []byte, room uint8) {
		datagrams := Datagrams{&closingBuffer{}}
		var sent [][]byte
		for _, datagram := range [][]byte{first, second} {
			if _, err := datagrams.Write(datagram); err == nil {
				sent = append(sent, datagram[:min(len(datagram), int(room))])
			} else if len(datagram) <= MaxDatagram {
				t.Fatal(err)
			}
		}
		buffer := make([]byte, room)
		for _, want := range sent {
			if size, err := datagrams.Read(buffer); err != nil || !bytes.Equal(buffer[:size], want) {
				t.Fatalf("got %q, %v; want %q", buffer[:size], err, want)
			}
		}
	})
}
