package handover

import (
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Sender is the guest's side. It is safe for concurrent use.
type Sender struct {
	// Path is the daemon's socket.
	Path string

	mu     sync.Mutex
	daemon *net.UnixConn
}

// Send reports whether the daemon now has conn. The caller still closes its own copy.
func (s *Sender) Send(conn syscall.Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.daemon != nil {
		if pass(s.daemon, conn) {
			return true
		}
		_ = s.daemon.Close()
		s.daemon = nil
	}
	daemon, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: s.Path, Net: "unix"})
	if err != nil {
		return false
	}
	if pass(daemon, conn) {
		if n, _ := daemon.Read(make([]byte, 1)); n == 1 {
			s.daemon = daemon
			return true
		}
	}
	_ = daemon.Close()
	return false
}

func pass(daemon *net.UnixConn, conn syscall.Conn) bool {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	closed := raw.Control(func(fd uintptr) { _, _, err = daemon.WriteMsgUnix([]byte{0}, unix.UnixRights(int(fd)), nil) })
	return closed == nil && err == nil
}
