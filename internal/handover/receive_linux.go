package handover

import (
	"context"
	"net"
	"sync"

	"golang.org/x/sys/unix"
)

// Receiver is the daemon's side, for one sandbox.
//
// Closing what a guest has sent can block for as long as the guest likes, as
// with SO_LINGER. So nothing waits for a close, one runs at a time, and no
// connection is taken meanwhile: the guest holds up only itself.
type Receiver struct {
	// Serve takes ownership of a connection, and returns at once.
	Serve func(net.Conn)

	closing sync.Mutex
}

// Receive takes connections until the guest leaves or sends anything else, or
// ctx ends, and closes guest. Call it for one guest at a time.
func (r *Receiver) Receive(ctx context.Context, guest net.Conn) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer guest.Close()
		defer context.AfterFunc(ctx, func() { _ = guest.Close() })()
		if socket, ok := guest.(*net.UnixConn); ok {
			r.receive(socket)
		}
	}()
	select {
	case <-ended:
	case <-ctx.Done():
	}
}

func (r *Receiver) receive(guest *net.UnixConn) {
	mark, control := make([]byte, 1), make([]byte, unix.CmsgSpace(4))
	for first := true; ; first = false {
		_, length, _, _, err := guest.ReadMsgUnix(mark, control)
		if err != nil {
			return
		}
		conn := r.adopt(descriptorsIn(control[:length]))
		if conn == nil {
			return
		}
		if first {
			_, _ = guest.Write(mark) // if this fails, so does the next read
		}
		r.Serve(conn)
	}
}

func descriptorsIn(control []byte) (descriptors []int) {
	messages, _ := unix.ParseSocketControlMessage(control) // the kernel wrote it
	for _, message := range messages {
		more, _ := unix.ParseUnixRights(&message)
		descriptors = append(descriptors, more...)
	}
	return descriptors
}

// adopt closes all but a single TCP socket, and then returns nil.
func (r *Receiver) adopt(descriptors []int) net.Conn {
	r.closing.Lock()
	defer r.closing.Unlock()
	if len(descriptors) == 1 && isTCP(descriptors[0]) {
		return newConn(descriptors[0], &r.closing)
	}
	for _, descriptor := range descriptors {
		doNotLinger(descriptor)
		_ = unix.Close(descriptor)
	}
	return nil
}

func isTCP(descriptor int) bool {
	is := func(option, want int) bool {
		got, err := unix.GetsockoptInt(descriptor, unix.SOL_SOCKET, option)
		return err == nil && got == want
	}
	return is(unix.SO_DOMAIN, unix.AF_INET) && is(unix.SO_TYPE, unix.SOCK_STREAM) && is(unix.SO_PROTOCOL, unix.IPPROTO_TCP)
}
