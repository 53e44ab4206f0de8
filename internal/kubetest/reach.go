package kubetest

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

const (
	serviceIP = "10.96.0.1" // the API server's, to pods
	outsideIP = "203.0.113.1"
)

// Outside returns the host:port of a server that a pod reaches through its
// default route. To whatever connects, it sends an HTTP response of "outside\n".
func (c *Cluster) Outside() string {
	if c.Real {
		panic("kubetest: a real cluster has no outside server")
	}
	return outsideIP + ":8080"
}

// Forward returns an address on loopback that leads to a pod's host:port until the test ends.
func (c *Cluster) Forward(t testing.TB, address string) string {
	t.Helper()
	pods := c.standIn(t).network
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	go accept(l, func(near net.Conn) {
		var far net.Conn
		if pods.inside(func() (err error) { far, err = net.DialTimeout("tcp4", address, 10*time.Second); return err }) == nil {
			join(near, far)
		}
	})
	return l.Addr().String()
}

// Listen opens another port beside that server's, until the test ends.
func (c *Cluster) Listen(t testing.TB) (l net.Listener) {
	t.Helper()
	if err := c.standIn(t).network.inside(func() (err error) { l, err = net.Listen("tcp4", outsideIP+":0"); return err }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// servePods starts the two servers that pods can reach.
func (c *Cluster) servePods() error {
	for address, serve := range map[string]func(net.Conn){
		c.Outside(): func(conn net.Conn) {
			_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\noutside\n")
			_ = conn.(*net.TCPConn).CloseWrite()
			_, _ = io.Copy(io.Discard, conn)
		},
		serviceIP + ":443": func(near net.Conn) {
			if far, err := net.Dial("tcp", strings.TrimPrefix(c.admin.Host, "https://")); err == nil {
				join(near, far)
			}
		},
	} {
		var l net.Listener
		if err := c.node.network.inside(func() (err error) { l, err = net.Listen("tcp4", address); return err }); err != nil {
			return err
		}
		c.undo = append(c.undo, func() { _ = l.Close() })
		go accept(l, serve)
	}
	return nil
}

func accept(l net.Listener, serve func(net.Conn)) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			serve(conn)
		}()
	}
}

func join(near, far net.Conn) {
	defer far.Close()
	go pass(far, near)
	pass(near, far)
}

func pass(to net.Conn, from io.Reader) {
	_, _ = io.Copy(to, from)
	_ = to.(*net.TCPConn).CloseWrite()
}
