package handover

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// daemon returns a way to a receiver, and what that takes.
func daemon(t *testing.T) (*Sender, <-chan net.Conn) {
	path, taken := filepath.Join(t.TempDir(), "s"), make(chan net.Conn, 4)
	listener := must(net.Listen("unix", path))
	t.Cleanup(func() { listener.Close() })
	receiver := &Receiver{Serve: func(conn net.Conn) { taken <- conn }}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			receiver.Receive(t.Context(), conn)
		}
	}()
	return &Sender{Path: path}, taken
}

func tcpPair(t *testing.T) (client, accepted *net.TCPConn) {
	listener := must(net.Listen("tcp4", "127.0.0.1:0"))
	defer listener.Close()
	client, accepted = must(net.Dial("tcp", listener.Addr().String())).(*net.TCPConn), must(listener.Accept()).(*net.TCPConn)
	t.Cleanup(func() { client.Close(); accepted.Close() })
	return client, accepted
}

func TestConnectionsOutliveTheGuestsCopies(t *testing.T) {
	sender, taken := daemon(t)
	for range 3 {
		client, accepted := tcpPair(t)
		if !sender.Send(accepted) {
			t.Fatal("refused")
		}
		accepted.Close()
		conn := <-taken
		must(io.WriteString(client, "ping"))
		_ = client.CloseWrite()
		if got := string(must(io.ReadAll(conn))); got != "ping" {
			t.Errorf("the daemon read %q", got)
		}
		const size = 8 << 20
		go func() { must(conn.Write(make([]byte, size))); conn.Close() }()
		if got := must(io.Copy(io.Discard, client)); got != size {
			t.Errorf("the client read %d bytes", got)
		}
	}
}

func TestOnlyTCPIsTaken(t *testing.T) {
	sender, taken := daemon(t)
	file, datagrams := must(os.Open(os.DevNull)), must(net.ListenPacket("udp4", "127.0.0.1:0"))
	local := must(net.Listen("unix", filepath.Join(t.TempDir(), "u")))
	for _, other := range []io.Closer{file, datagrams, local} {
		if sender.Send(other.(syscall.Conn)) || len(taken) > 0 {
			t.Errorf("a %T was taken", other)
		}
		other.Close()
	}
	_, accepted := tcpPair(t)
	if (&Sender{Path: sender.Path + "-absent"}).Send(accepted) || !sender.Send(accepted) {
		t.Error("a connection must be taken by a daemon, and only by one")
	}
}

func TestGuestCannotMakeTheDaemonBlock(t *testing.T) {
	sender, taken := daemon(t)
	_, accepted := tcpPair(t)
	sender.Send(accepted)
	conn := <-taken
	_ = must(accepted.SyscallConn()).Control(func(socket uintptr) { _ = unix.SetNonblock(int(socket), false) })
	_ = conn.SetDeadline(time.Now().Add(50 * time.Millisecond))
	_, writeErr := conn.Write(make([]byte, 64<<20))
	_ = conn.SetDeadline(time.Now().Add(50 * time.Millisecond))
	_, readErr := conn.Read(make([]byte, 1))
	if !errors.Is(readErr, os.ErrDeadlineExceeded) || !errors.Is(writeErr, os.ErrDeadlineExceeded) {
		t.Error(readErr, writeErr)
	}
	conn.Close()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		t.Error(err)
	}
}

func TestALingeringSocketDoesNotKeepItsPeerOpen(t *testing.T) {
	sender, taken := daemon(t)
	client, accepted := tcpPair(t)
	_ = accepted.SetLinger(3600)
	sender.Send(accepted)
	conn := <-taken
	accepted.Close()
	_ = conn.SetDeadline(time.Now().Add(50 * time.Millisecond))
	_, _ = conn.Write(make([]byte, 64<<20))
	conn.Close()
	time.Sleep(20 * time.Millisecond) // for that close to come first
	sender.Send(client)
	select {
	case conn := <-taken:
		conn.Close()
	case <-time.After(time.Minute):
		t.Error("the first close is still waiting")
	}
}
