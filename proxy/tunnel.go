package proxy

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
)

// tunnel copies bytes between a client and a host. It starts with the host's
// direction alone, so that a host can greet a client that has not yet spoken.
type tunnel struct {
	proxy        *Proxy
	client, host io.ReadWriteCloser
	received     countingWriter
	abandoned    atomic.Bool
	hostDone     chan error
}

// copier copies src to dst through buf until src ends.
type copier func(dst io.Writer, src io.Reader, buf []byte) error

func copyPlain(dst io.Writer, src io.Reader, buf []byte) error {
	_, err := io.CopyBuffer(dst, struct{ io.Reader }{src}, buf) // hide WriteTo, which ignores buf
	return err
}

func startTunnel(p *Proxy, client, host io.ReadWriteCloser, fromHost copier) *tunnel {
	t := &tunnel{proxy: p, client: client, host: host, received: countingWriter{w: client}, hostDone: make(chan error, 1)}
	go func() {
		err := p.withBuffer(func(buf []byte) error { return fromHost(&t.received, host, buf) })
		switch {
		case t.abandoned.Load():
		case err == nil:
			_ = closeWrite(client)
		default:
			_ = client.Close()
			_ = host.Close()
		}
		t.hostDone <- err
	}()
	return t
}

// finish adds the client's direction and waits for both to end.
func (t *tunnel) finish(record *Record) error {
	defer t.host.Close()
	sent := countingWriter{w: t.host}
	sendErr := t.proxy.withBuffer(func(buf []byte) error { return copyPlain(&sent, t.client, buf) })
	// A host that has stopped reading may still have an answer on its way.
	if sendErr == nil || sent.failed {
		_ = closeWrite(t.host)
	} else {
		_ = t.host.Close()
	}
	receiveErr := <-t.hostDone
	record.BytesSent, record.BytesReceived = sent.n, t.received.n
	for _, err := range []error{receiveErr, sendErr} {
		if err != nil && !errors.Is(err, net.ErrClosed) {
			return err
		}
	}
	return nil
}

// abandon drops the host and leaves the client open.
func (t *tunnel) abandon(record *Record) {
	t.abandoned.Store(true)
	_ = t.host.Close()
	<-t.hostDone
	record.BytesReceived = t.received.n
}

type countingWriter struct {
	w      io.Writer
	n      int64
	failed bool
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.n += int64(n)
	c.failed = err != nil
	return n, err
}
