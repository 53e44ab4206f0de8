//go:build linux

package guest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/guest/duplex"
	"github.com/sbx/sbx/internal/guest/network"
	"github.com/sbx/sbx/internal/guest/protocol"
)

const (
	firstRedial   = 20 * time.Millisecond
	slowestRedial = 250 * time.Millisecond
	// relaySocket is in /dev, which is new at each boot, writable, and in no snapshot.
	relaySocket = "/dev/.sbx/relay.sock"
	// socketPatience is how long a socket may take to appear, or to have room in its backlog.
	socketPatience = 5 * time.Second
)

// keepDialling serves the daemon whenever it is there.
func keepDialling(server *Server) {
	for pause := firstRedial; ; pause = min(pause*5/4, slowestRedial) {
		conn, err := net.Dial("unix", filepath.Join(protocol.SocketFolder, protocol.ControlSocket))
		if err == nil && server.Serve(conn) == nil {
			pause = firstRedial
		}
		time.Sleep(pause)
	}
}

func dialEgressSocket() (duplex.Conn, error) {
	// EAGAIN means a full backlog: the daemon is there, but behind.
	return dialWhile(filepath.Join(protocol.SocketFolder, protocol.EgressSocket), syscall.EAGAIN)
}

// dialWhile dials a socket, and again for a while if it fails in one of the passing ways.
func dialWhile(path string, passing ...error) (duplex.Conn, error) {
	for deadline := time.Now().Add(socketPatience); ; time.Sleep(5 * time.Millisecond) {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path, Net: "unix"})
		if err == nil {
			return conn, nil
		}
		if time.Now().After(deadline) || !slices.ContainsFunc(passing, func(target error) bool { return errors.Is(err, target) }) {
			return nil, err
		}
	}
}

// acceptRelays serves each relay that connects. Only root can enter the socket's folder.
func acceptRelays(server *Server) error {
	if err := os.MkdirAll(filepath.Dir(relaySocket), 0o700); err != nil {
		return err
	}
	listener, err := net.Listen("unix", relaySocket)
	if err != nil {
		return err
	}
	go network.Accept(listener, func(conn duplex.Socket) { _ = server.Serve(conn) })
	return nil
}

// pipe joins standard input and output to PID 1, until either side ends.
func pipe() error {
	conn, err := dialWhile(relaySocket, syscall.ENOENT, syscall.ECONNREFUSED, syscall.EAGAIN)
	if err != nil {
		return fmt.Errorf("reach the sandbox's PID 1: %w", err)
	}
	ended := make(chan error, 2)
	pour := func(destination io.Writer, source io.Reader) {
		_, err := io.Copy(destination, source)
		ended <- err
	}
	go pour(conn, os.Stdin)
	go pour(os.Stdout, conn)
	return <-ended
}
