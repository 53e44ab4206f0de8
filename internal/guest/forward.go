//go:build linux

package guest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/guest/duplex"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// forwardPatience bounds the wait for a service whose backlog is full.
const forwardPatience = 10 * time.Second

// forward joins the channel to a service on the loopback.
func forward(channel io.ReadWriteCloser, wanted protocol.Forward) {
	service, err := dialService(wanted)
	if reply(channel, nothing{}, err); err != nil {
		return
	}
	if socket, isStream := service.(*net.TCPConn); isStream {
		duplex.Join(socket, channel.(duplex.Conn))
		return
	}
	datagrams := protocol.Datagrams{ReadWriteCloser: channel}
	go func() {
		copyDatagrams(datagrams, service)
		_ = channel.Close()
	}()
	copyDatagrams(service, datagrams)
	_ = service.Close()
}

// copyDatagrams differs from io.Copy in passing on empty and large datagrams.
func copyDatagrams(destination io.Writer, source io.Reader) {
	for buffer := make([]byte, protocol.MaxDatagram); ; {
		size, err := source.Read(buffer)
		if err != nil {
			return
		}
		if _, err := destination.Write(buffer[:size]); err != nil && !errors.Is(err, syscall.EMSGSIZE) {
			return
		}
	}
}

func dialService(wanted protocol.Forward) (net.Conn, error) {
	if wanted.Network != "tcp" && wanted.Network != "udp" || wanted.Port < 1 || wanted.Port > 65535 {
		return nil, fmt.Errorf("cannot forward to port %d over %q: it takes tcp or udp, and a port from 1 to 65535", wanted.Port, wanted.Network)
	}
	addresses := []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	// Connecting a UDP socket succeeds whether or not anything listens.
	if wanted.Network == "udp" && !isBound("udp", addresses[0], wanted.Port) && isBound("udp6", addresses[1], wanted.Port) {
		slices.Reverse(addresses)
	}
	var failures []error
	for _, address := range addresses {
		service, err := net.DialTimeout(wanted.Network, netip.AddrPortFrom(address, uint16(wanted.Port)).String(), forwardPatience)
		if err == nil {
			return service, nil
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf("nothing in the sandbox answers on %s port %d: %w", wanted.Network, wanted.Port, failures[0])
}

// isBound reports whether a table in /proc/net has a socket on the port, at
// that address or at every address. Addresses there are native 32-bit words.
func isBound(table string, address netip.Addr, port int) bool {
	sockets, _ := os.ReadFile("/proc/net/" + table)
	for _, candidate := range [][]byte{address.AsSlice(), make([]byte, address.BitLen()/8)} {
		entry := []byte(": ")
		for word := range slices.Chunk(candidate, 4) {
			entry = fmt.Appendf(entry, "%08X", binary.NativeEndian.Uint32(word))
		}
		if bytes.Contains(sockets, fmt.Appendf(entry, ":%04X ", port)) {
			return true
		}
	}
	return false
}
