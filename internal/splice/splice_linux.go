package splice

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

const pipeSize = 512 << 10

// between moves bytes through a pipe until either socket ends or fails, which
// its next use shows. It fails only if bytes are lost between sound sockets.
func between(to, from syscall.Conn) error {
	sink, sinkErr := to.SyscallConn()
	source, sourceErr := from.SyscallConn()
	var pipe [2]int
	if errors.Join(sinkErr, sourceErr) != nil || unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil //nolint:nilerr // an ordinary copy goes on
	}
	defer func() { _, _ = unix.Close(pipe[0]), unix.Close(pipe[1]) }()
	_, _ = unix.FcntlInt(uintptr(pipe[0]), unix.F_SETPIPE_SZ, pipeSize) // a small one works too
	_ = sink.Control(func(socket uintptr) { _ = unix.SetsockoptInt(int(socket), unix.SOL_SOCKET, unix.SO_SNDBUF, pipeSize) })
	for {
		held, _ := move(source.Read, func(socket int) (int, int) { return socket, pipe[1] }, pipeSize)
		if held <= 0 {
			return nil
		}
		for held > 0 {
			sent, err := move(sink.Write, func(socket int) (int, int) { return pipe[0], socket }, held)
			if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
				return nil
			} else if err != nil {
				return err
			}
			held -= sent
		}
	}
}

// move makes one splice, as soon as the socket is ready for it.
func move(whenReady func(func(uintptr) bool) error, ends func(socket int) (from, to int), most int) (moved int, err error) {
	closed := whenReady(func(socket uintptr) bool {
		from, to := ends(int(socket))
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			n, failure := unix.Splice(from, nil, to, nil, most, unix.SPLICE_F_NONBLOCK)
			moved, err = int(n), failure
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if closed != nil {
		return 0, closed
	}
	return moved, err
}
