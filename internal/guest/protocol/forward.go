package protocol

import (
	"encoding/binary"
	"fmt"
	"io"
)

// MaxDatagram is the most bytes in one datagram.
const MaxDatagram = 1<<16 - 1

// Forward names a service on the sandbox's loopback.
type Forward struct {
	// Network is "tcp" or "udp".
	Network string `json:"network"`
	Port    int    `json:"port"`
}

// Datagrams carries datagrams over a stream, each behind a 16-bit length. One
// Read or Write is one datagram.
type Datagrams struct{ io.ReadWriteCloser }

// Read drops the part of a datagram that does not fit, as a socket does.
func (d Datagrams) Read(p []byte) (int, error) {
	var length uint16
	if err := binary.Read(d.ReadWriteCloser, binary.BigEndian, &length); err != nil {
		return 0, err
	}
	kept := min(len(p), int(length))
	if _, err := io.ReadFull(d.ReadWriteCloser, p[:kept]); err != nil {
		return 0, err
	}
	if _, err := io.CopyN(io.Discard, d.ReadWriteCloser, int64(int(length)-kept)); err != nil {
		return 0, err
	}
	return kept, nil
}

// Write refuses more than [MaxDatagram] bytes.
func (d Datagrams) Write(p []byte) (int, error) {
	if len(p) > MaxDatagram {
		return 0, fmt.Errorf("a datagram of %d bytes exceeds the limit of %d", len(p), MaxDatagram)
	}
	if _, err := d.ReadWriteCloser.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(p))), p...)); err != nil {
		return 0, err
	}
	return len(p), nil
}
