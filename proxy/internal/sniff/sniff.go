// Package sniff tells what a client speaks from its first bytes.
package sniff

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
)

// Protocol is the kind of stream that a client opened.
type Protocol int

// The protocols that are told apart.
const (
	Other Protocol = iota
	TLS
	HTTP
)

const (
	firstReadSize = 4 << 10
	maxHelloBytes = 128 << 10
)

// Opening describes the start of a stream.
type Opening struct {
	Protocol Protocol
	// ServerName is the SNI of a TLS stream, as sent, or "".
	ServerName string
	// Bytes is everything that was read, for the caller to pass on.
	Bytes []byte
}

// Read blocks until the client has sent enough to tell. An empty stream is
// Other. A stream that looks like TLS but has no readable ClientHello is an
// error, since its server name cannot be checked.
func Read(r io.Reader) (Opening, error) {
	first := make([]byte, firstReadSize)
	n, err := io.ReadAtLeast(r, first, 1)
	if n == 1 && isRecordType(first[0]) {
		var more int
		more, err = io.ReadAtLeast(r, first[1:], 1)
		n += more
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return Opening{}, err
	}
	first = first[:n]
	const tlsMajorVersion = 3
	switch {
	case n > 1 && isRecordType(first[0]) && first[1] == tlsMajorVersion:
		return readHello(first, r)
	case isRequestLine(first):
		return Opening{Protocol: HTTP, Bytes: first}, nil
	}
	return Opening{Bytes: first}, nil
}

// isRecordType covers more than handshakes, as some servers skip an alert or
// a change of cipher that comes before the hello.
func isRecordType(b byte) bool { return 20 <= b && b <= 23 }

func isRequestLine(b []byte) bool {
	line, _, complete := bytes.Cut(b, []byte("\n"))
	if complete {
		return bytes.Contains(line, []byte(" HTTP/1."))
	}
	method, _, found := bytes.Cut(line, []byte(" /"))
	return found && slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}, string(method))
}

// readHello lets crypto/tls parse the hello, however it is fragmented, and
// stops the handshake there.
func readHello(first []byte, rest io.Reader) (Opening, error) {
	seen := bytes.NewBuffer(first)
	conn := readOnlyConn{r: io.MultiReader(bytes.NewReader(first), io.TeeReader(io.LimitReader(rest, maxHelloBytes), seen))}
	var opening Opening
	err := tls.Server(conn, &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			opening = Opening{Protocol: TLS, ServerName: hello.ServerName, Bytes: seen.Bytes()}
			return nil, errors.ErrUnsupported
		},
	}).Handshake()
	if opening.Protocol != TLS {
		return Opening{}, fmt.Errorf("read the TLS ClientHello: %w", err)
	}
	return opening, nil
}

// readOnlyConn drops the alert that ends the handshake.
type readOnlyConn struct {
	net.Conn
	r io.Reader
}

func (c readOnlyConn) Read(p []byte) (int, error) { return c.r.Read(p) }
func (readOnlyConn) Write(p []byte) (int, error)  { return len(p), nil }
