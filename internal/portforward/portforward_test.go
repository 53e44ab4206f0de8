package portforward

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/hint"
)

var anyPort = netip.MustParseAddrPort("127.0.0.1:0")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, network string, dial dialer, bounds limits) *Forward {
	f := must(listen(network, anyPort, dial, bounds))
	t.Cleanup(func() {
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	})
	return f
}

func connect(t *testing.T, network string, f *Forward) net.Conn {
	conn := must(net.Dial(network, f.Address().String()))
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn
}

// echoes dials a service that returns each write, and notes when it is closed.
func echoes(closed chan<- struct{}) dialer {
	return func(context.Context) (io.ReadWriteCloser, error) {
		near, far := net.Pipe()
		go func() {
			_, _ = io.Copy(far, far)
			closed <- struct{}{}
		}()
		return near, nil
	}
}

func wantEcho(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	must(conn.Write([]byte(text)))
	buffer := make([]byte, 100)
	if size, err := conn.Read(buffer); err != nil || string(buffer[:size]) != text {
		t.Fatalf("got %q, %v; want %q", buffer[:size], err, text)
	}
}

func wantReset(t *testing.T, f *Forward) {
	t.Helper()
	conn, err := net.Dial("tcp", f.Address().String())
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
		_ = conn.Close()
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v, want a reset", err)
	}
}

func TestHalfClose(t *testing.T) {
	service := must(net.Listen("tcp", anyPort.String()))
	defer service.Close()
	go func() {
		conn := must(service.Accept())
		defer conn.Close()
		must(conn.Write(must(io.ReadAll(conn))))
	}()
	f := open(t, "tcp4", func(context.Context) (io.ReadWriteCloser, error) { return net.Dial("tcp", service.Addr().String()) }, limits{connections: 1})
	conn, request := connect(t, "tcp", f), strings.Repeat("request", 1<<20)
	must(io.WriteString(conn, request))
	_ = conn.(*net.TCPConn).CloseWrite()
	if answer := must(io.ReadAll(conn)); string(answer) != request {
		t.Errorf("got %d bytes of %d", len(answer), len(request))
	}
}

func TestFailedDialResets(t *testing.T) {
	wantReset(t, open(t, "tcp4", func(context.Context) (io.ReadWriteCloser, error) { return nil, io.ErrClosedPipe }, limits{connections: 1}))
}

func TestConnectionsAreBoundedAndCut(t *testing.T) {
	closed := make(chan struct{}, 1)
	f := open(t, "tcp4", echoes(closed), limits{connections: 1})
	conn := connect(t, "tcp", f)
	wantEcho(t, conn, "first")
	wantReset(t, f)
	wantEcho(t, conn, "still")
	_ = f.Close()
	<-closed
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Error("the connection outlived Close")
	}
}

func TestCloseEndsADial(t *testing.T) {
	for _, network := range []string{"tcp4", "udp4"} {
		dialling, returned := make(chan struct{}), false
		f := open(t, network, func(ctx context.Context) (io.ReadWriteCloser, error) {
			close(dialling)
			<-ctx.Done()
			returned = true
			return nil, ctx.Err()
		}, limits{1, 1, time.Hour})
		must(connect(t, network, f).Write([]byte("x")))
		<-dialling
		if _ = f.Close(); !returned {
			t.Errorf("%s: Close did not wait", network)
		}
	}
}

func TestSessionsAreApartAndBounded(t *testing.T) {
	closed := make(chan struct{}, 4)
	f := open(t, "udp4", echoes(closed), limits{sessions: 2, idle: time.Hour})
	first, second := connect(t, "udp", f), connect(t, "udp", f)
	wantEcho(t, first, "1")
	wantEcho(t, second, "2")
	wantEcho(t, first, "11")
	if len(closed) != 0 {
		t.Error("a session ended below the limit")
	}
	wantEcho(t, connect(t, "udp", f), "3")
	<-closed
	wantEcho(t, second, "22")
}

func TestIdleSessionExpires(t *testing.T) {
	closed := make(chan struct{}, 2)
	conn := connect(t, "udp", open(t, "udp4", echoes(closed), limits{sessions: 2, idle: 10 * time.Millisecond}))
	for range 2 {
		must(conn.Write([]byte("x")))
		<-closed
	}
}

func TestRefusals(t *testing.T) {
	for _, network := range []string{"tcp4", "udp4"} {
		busy := open(t, network, nil, limits{}).Address()
		if _, err := Listen(network, busy, nil); !errors.Is(err, syscall.EADDRINUSE) || !strings.Contains(err.Error(), busy.String()) || hint.Of(err) == "" {
			t.Errorf("%s: a busy port gave %v", network, err)
		}
	}
	for network, address := range map[string]netip.AddrPort{"tcp": anyPort, "tcp4": {}} {
		if _, err := Listen(network, address, nil); err == nil {
			t.Errorf("listened on %s %v", network, address)
		}
	}
}
