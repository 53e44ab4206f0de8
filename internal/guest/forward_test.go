//go:build linux

package guest_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

// serviceHosts returns where a service may listen on this machine.
func serviceHosts() []string {
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		return []string{"127.0.0.1", ""}
	}
	_ = probe.Close()
	return []string{"127.0.0.1", "[::1]", ""}
}

func TestForwardTCPWithHalfClose(t *testing.T) {
	s := newSandbox(t)
	for _, host := range serviceHosts() {
		listener, err := net.Listen("tcp", host+":0")
		must(t, err)
		go func() {
			if conn, err := listener.Accept(); err == nil {
				size, _ := io.Copy(io.Discard, conn)
				_, _ = fmt.Fprint(conn, size)
				_ = conn.Close()
			}
		}()
		port := listener.Addr().(*net.TCPAddr).Port
		conn, err := s.Dial(s.ctx, "tcp", port)
		must(t, err)
		_, err = conn.Write(make([]byte, 5_000_000))
		must(t, err)
		must(t, conn.(interface{ CloseWrite() error }).CloseWrite())
		if answer, err := io.ReadAll(conn); string(answer) != "5000000" || err != nil {
			t.Errorf("%q: got %q, %v", host, answer, err)
		}
		must(t, conn.Close())
		must(t, listener.Close())
		if _, err := s.Dial(s.ctx, "tcp", port); !strings.Contains(fmt.Sprint(err), "nothing in the sandbox answers") {
			t.Errorf("%q: a closed port gave %v", host, err)
		}
	}
	for network, port := range map[string]int{"unix": 1, "tcp": 65536, "udp": 0} {
		if _, err := s.Dial(s.ctx, network, port); !strings.Contains(fmt.Sprint(err), "cannot forward") {
			t.Errorf("%s port %d gave %v", network, port, err)
		}
	}
}

func TestForwardKeepsDatagramsApart(t *testing.T) {
	s := newSandbox(t)
	for _, host := range serviceHosts() {
		service, err := net.ListenPacket("udp", host+":0")
		must(t, err)
		go func() {
			for buffer := make([]byte, 1<<16); ; {
				size, from, err := service.ReadFrom(buffer)
				if err != nil {
					return
				}
				_, _ = service.WriteTo(buffer[:size], from)
			}
		}()
		conn, err := s.Dial(s.ctx, "udp", service.LocalAddr().(*net.UDPAddr).Port)
		must(t, err)
		datagrams := [][]byte{[]byte("a"), {}, bytes.Repeat([]byte("b"), 65507), []byte("c")}
		for _, datagram := range datagrams {
			_, err := conn.Write(datagram)
			must(t, err)
		}
		buffer := make([]byte, 1<<16)
		for _, want := range datagrams {
			if size, err := conn.Read(buffer); err != nil || !bytes.Equal(buffer[:size], want) {
				t.Fatalf("%q: got %d bytes, %v; want %d", host, size, err, len(want))
			}
		}
		must(t, service.Close())
		_, err = conn.Write([]byte("anyone?"))
		must(t, err)
		if _, err := conn.Read(buffer); err == nil {
			t.Errorf("%q: the session outlived its service", host)
		}
		must(t, conn.Close())
	}
}
