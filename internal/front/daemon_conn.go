package front

import (
	"errors"
	"net"
	"sync"
	"time"
)

// daemonConn reports a failed write late. The daemon hangs up once it has refused
// a request whose body is still coming, and the transport would drop that answer.
type daemonConn struct {
	net.Conn
	closing sync.Once
	closed  chan struct{}
}

func (c *daemonConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil {
		select {
		case <-c.closed:
		case <-time.After(2 * time.Second):
		}
	}
	return n, err
}

func (c *daemonConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// CloseWrite passes on the end of an attached client's input.
func (c *daemonConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
