package proxy

import (
	"crypto/tls"
	"io"
	"net"
	"sync"
)

// Package tls makes a system call for each record of 16 KiB, and each call
// wakes the other side. A large HTTP/1 download moves many at once instead.
const (
	bulkThreshold  = 1 << 20
	bulkBufferSize = 256 << 10
	// wireRecord is more than one TLS record takes on the wire.
	wireRecord = 17 << 10
)

// copyInBulk copies a body of known length. It never waits to fill a buffer.
func (x *exchange) copyInBulk(copyBody copier, dst io.Writer, body io.Reader, length int64) error {
	if host := x.host.Load(); host != nil {
		body = &gatherer{body: body, left: length, ahead: &host.ahead, buffer: make([]byte, bulkBufferSize)}
	}
	out := &batcher{w: dst, client: x.client, buffer: make([]byte, 0, bulkBufferSize+wireRecord)}
	return copyBody(out, body, make([]byte, bulkBufferSize))
}

// beneathTLS returns nil for a connection without TLS.
func beneathTLS(conn net.Conn) *ownedConn {
	secured, ok := conn.(*tls.Conn)
	if !ok {
		return nil
	}
	owned, _ := secured.NetConn().(*ownedConn)
	return owned
}

// readAhead reads more than it is asked for, while it has been lent a buffer.
type readAhead struct{ lent, unread []byte }

func (a *readAhead) read(conn io.Reader, p []byte) (int, error) {
	if len(a.unread) == 0 {
		if a.lent == nil {
			return conn.Read(p)
		}
		n, err := conn.Read(a.lent)
		if n == 0 {
			return 0, err
		}
		a.unread = a.lent[:n]
	}
	n := copy(p, a.unread)
	if a.unread = a.unread[n:]; len(a.unread) == 0 {
		a.unread = nil
	}
	return n, nil
}

// gatherer returns in one read all the records that have arrived.
type gatherer struct {
	body   io.Reader
	left   int64
	ahead  *readAhead
	buffer []byte
}

func (g *gatherer) Read(p []byte) (total int, err error) {
	defer func() { g.left -= int64(total) }()
	if g.left <= int64(len(p)) { // at the body's end, the connection passes to another goroutine
		return g.body.Read(p)
	}
	g.ahead.lent = g.buffer
	defer func() { g.ahead.lent = nil }()
	for more := true; more; more = err == nil && total < len(p) && len(g.ahead.unread) >= wireRecord {
		var n int
		n, err = g.body.Read(p[total:])
		total += n
	}
	return total, err
}

// batcher sends all the records of one write in one system call.
type batcher struct {
	w      io.Writer
	client *clientConn
	buffer []byte
}

func (b *batcher) Write(p []byte) (int, error) {
	b.client.batch.begin(b.buffer)
	n, err := b.w.Write(p)
	if sendErr := b.client.batch.end(b.client.Conn); err == nil {
		err = sendErr
	}
	return n, err
}

// writeBatch holds a connection's writes between begin and end.
type writeBatch struct {
	mu   sync.Mutex
	held []byte // nil outside a batch
}

func (b *writeBatch) begin(buffer []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held = buffer[:0]
}

func (b *writeBatch) write(conn io.Writer, p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held == nil {
		return conn.Write(p)
	}
	b.held = append(b.held, p...)
	return len(p), nil
}

func (b *writeBatch) end(conn io.Writer) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, err := conn.Write(b.held)
	b.held = nil
	return err
}
