package portforward

import (
	"context"
	"io"
	"net"
)

func (f *Forward) serveTCP(ctx context.Context, listener *net.TCPListener) {
	slots := make(chan struct{}, f.limits.connections)
	for ctx.Err() == nil {
		client, err := listener.AcceptTCP()
		if err != nil {
			pause(ctx)
			continue
		}
		select {
		case slots <- struct{}{}:
			f.workers.Go(func() {
				defer func() { <-slots }()
				f.carryTCP(ctx, client)
			})
		default:
			reset(client)
		}
	}
}

// reset tells a client that its stream was cut short, where a close would say that it is whole.
func reset(client *net.TCPConn) {
	_ = client.SetLinger(0)
	_ = client.Close()
}

func (f *Forward) carryTCP(ctx context.Context, client *net.TCPConn) {
	service, err := f.dial(ctx)
	if err != nil {
		reset(client)
		return
	}
	cut := func() {
		reset(client)
		_ = service.Close()
	}
	defer context.AfterFunc(ctx, cut)()

	answered := make(chan struct{})
	go func() {
		defer close(answered)
		if _, err := io.Copy(client, service); err != nil {
			cut()
		}
		_ = client.CloseWrite()
	}()
	// A service that stops reading may still have an answer on its way, so only
	// the client's own failure cuts the connection.
	request := &watchedReader{Reader: client}
	_, _ = io.Copy(service, request)
	if request.failed {
		cut()
	} else if half, ok := service.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	<-answered
	_ = client.Close()
	_ = service.Close()
}

type watchedReader struct {
	io.Reader
	failed bool
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.failed = err != nil && err != io.EOF
	return n, err
}
