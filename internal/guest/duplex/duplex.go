// Package duplex joins two connections, passing on the end of each direction.
package duplex

import (
	"io"
	"net"
	"time"

	"golang.org/x/crypto/ssh"
)

// Conn is a connection whose sending half can end alone.
type Conn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Socket is a [Conn] with deadlines.
type Socket interface {
	net.Conn
	CloseWrite() error
}

// Channel is an SSH channel that tells a full close from a half-close.
type Channel struct {
	ssh.Channel
	closed chan struct{}
}

// NewChannel wraps a channel and refuses its requests.
func NewChannel(channel ssh.Channel, requests <-chan *ssh.Request) *Channel {
	c := &Channel{Channel: channel, closed: make(chan struct{})}
	go func() {
		ssh.DiscardRequests(requests)
		close(c.closed)
	}()
	return c
}

// Join copies both ways until both have ended, then closes both connections.
func Join(socket Socket, other Conn) {
	if channel, ok := other.(*Channel); ok {
		go func() {
			<-channel.closed
			// Nobody is left to hear the socket, however long it stays open.
			_ = socket.SetReadDeadline(time.Now())
		}()
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		pour(other, socket)
	}()
	pour(socket, other)
	<-done
	_ = socket.Close()
	_ = other.Close()
}

// pour leaves the opposite direction alone even after an error, since it may
// still hold the answer that explains it.
func pour(destination, source Conn) {
	_, _ = io.Copy(destination, source)
	_ = destination.CloseWrite()
}
