//go:build linux

package network

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/duplex"
	"github.com/sbx/sbx/internal/guest/protocol"
)

const maxResponseHead = 16 << 10

// Gateway carries a sandbox's connections to the daemon.
type Gateway struct {
	// Dial opens a connection to the daemon's proxy, or fails at once.
	Dial func() (duplex.Conn, error)
	// HandOver, if set, offers a connection itself to the proxy, and reports whether it was taken.
	HandOver func(syscall.Conn) bool
	// Hostname resolves to loopback.
	Hostname string
	// Capture says that [InstallCapture] has succeeded. Without it, outside names do not resolve.
	Capture bool

	names *nameTable
}

// ServeProxy listens on the port that the proxy variables name, and serves it
// for the life of the process.
func (g *Gateway) ServeProxy() error { return g.serveProxyAt("127.0.0.1") }

func (g *Gateway) serveProxyAt(host string) error {
	return serve(host+":"+protocol.ProxyPort, g.forward)
}

// ServeNames is like ServeProxy for DNS and for captured connections.
func (g *Gateway) ServeNames() error {
	g.names = newNameTable()
	return g.serveNamesAt(protocol.DNSAddress, "127.0.0.1")
}

func (g *Gateway) serveNamesAt(dnsHost, captureHost string) error {
	address := dnsHost + ":" + strconv.Itoa(dnsPort)
	datagrams, err := net.ListenPacket("udp4", address)
	if err != nil {
		return err
	}
	go g.serveDatagrams(datagrams)
	if err := serve(address, g.serveQueries); err != nil || !g.Capture {
		return err
	}
	return serve(captureHost+":"+strconv.Itoa(capturePort), func(conn duplex.Socket) { g.tunnel(conn.(*net.TCPConn)) })
}

func serve(address string, handle func(duplex.Socket)) error {
	listener, err := net.Listen("tcp4", address)
	if err != nil {
		return err
	}
	go Accept(listener, handle)
	return nil
}

// Accept hands each connection to a goroutine, until the listener is closed.
func Accept(listener net.Listener, handle func(duplex.Socket)) {
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(20 * time.Millisecond) // Out of descriptors, for now.
		default:
			go handle(conn.(duplex.Socket))
		}
	}
}

func (g *Gateway) forward(conn duplex.Socket) {
	if g.HandOver != nil && g.HandOver(conn.(*net.TCPConn)) {
		_ = conn.Close()
		return
	}
	daemon, err := g.Dial()
	if err == nil {
		duplex.Join(conn, daemon)
		return
	}
	defer conn.Close()
	body := fmt.Sprintf("This sandbox has no network because it cannot reach the sbx daemon (%v).\nOn the host, run: sbx daemon start\n", err)
	// Clients drop a connection that answers before it is asked, and closing
	// over unread bytes would reset it and lose the answer.
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	_, _ = conn.Read(make([]byte, 1))
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 502 The sbx daemon is unreachable\r\nContent-Type: text/plain; charset=utf-8\r\n"+
		"Content-Length: %d\r\nConnection: close\r\n\r\n%s", len(body), body)
	_ = conn.CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
}

func (g *Gateway) tunnel(conn *net.TCPConn) {
	daemon, err := g.connect(conn)
	if err != nil {
		// The protocol is unknown, so a reset is the only way to say no.
		_ = conn.SetLinger(0)
		_ = conn.Close()
		return
	}
	duplex.Join(conn, daemon)
}

func (g *Gateway) connect(conn *net.TCPConn) (duplex.Conn, error) {
	destination, err := originalDestination(conn)
	if err != nil {
		return nil, err
	}
	if destination.Addr().IsLoopback() || destination.Addr().String() == ownAddress {
		return nil, errors.New("the connection was not redirected")
	}
	daemon, err := g.Dial()
	if err != nil {
		return nil, err
	}
	target := g.names.host(destination.Addr()) + ":" + strconv.Itoa(int(destination.Port()))
	_, err = fmt.Fprintf(daemon, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n%[2]s: 1\r\n\r\n", target, protocol.CapturedHeader)
	if err == nil {
		err = readConsent(daemon)
	}
	if err != nil {
		_ = daemon.Close()
		return nil, err
	}
	return daemon, nil
}

// readConsent reads the head of a 200 response. It goes byte by byte because a
// server that speaks first has its greeting right behind.
func readConsent(daemon io.Reader) error {
	var head []byte
	for next := make([]byte, 1); !bytes.HasSuffix(head, []byte("\r\n\r\n")); head = append(head, next[0]) {
		if len(head) == maxResponseHead {
			return errors.New("the proxy's response has no end")
		}
		if _, err := io.ReadFull(daemon, next); err != nil {
			return err
		}
	}
	if fields := bytes.Fields(head); len(fields) < 2 || string(fields[1]) != "200" {
		return errors.New("the proxy refused the connection")
	}
	return nil
}

// originalDestination returns the address that the program dialled.
func originalDestination(conn *net.TCPConn) (netip.AddrPort, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, err
	}
	// The option yields a sockaddr_in, which no getter returns; this one has room for it.
	var value *unix.IPv6Mreq
	closed := raw.Control(func(fd uintptr) { value, err = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST) })
	if err = errors.Join(closed, err); err != nil {
		return netip.AddrPort{}, err
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(value.Multiaddr[4:8])), binary.BigEndian.Uint16(value.Multiaddr[2:4])), nil
}
