package unixsock

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// RefuseDescriptors keeps peers from sending descriptors to a listener's
// connections, and reports whether the kernel can: Linux 6.16 or later. A read
// closes those that it does not take, and the sender can make that block.
func RefuseDescriptors(listener syscall.Conn) (refused bool) {
	if raw, err := listener.SyscallConn(); err == nil {
		_ = raw.Control(func(socket uintptr) {
			refused = unix.SetsockoptInt(int(socket), unix.SOL_SOCKET, unix.SO_PASSRIGHTS, 0) == nil
		})
	}
	return refused
}
