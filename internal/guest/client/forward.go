package client

import (
	"bytes"
	"context"
	"io"
	"net"

	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// Dial connects over "tcp" or "udp" to a service in the sandbox that listens on
// 127.0.0.1, ::1 or every address. The context bounds only the connecting.
//
// A TCP connection has a CloseWrite method. On a UDP one, each Read and Write
// is one datagram. Close ends blocked calls even if the guest stalls.
func (c *Client) Dial(ctx context.Context, network string, port int) (io.ReadWriteCloser, error) {
	channel, err := await(ctx, func() (ssh.Channel, error) {
		channel, err := c.open(protocol.CallForward, protocol.Forward{Network: network, Port: port})
		if err != nil {
			return nil, err
		}
		stop := context.AfterFunc(ctx, func() { _ = channel.Close() })
		if _, err = readReply[nothing](channel); !stop() {
			err = ctx.Err()
		}
		if err != nil {
			_ = channel.Close()
		}
		return channel, err
	}, func(late ssh.Channel) { _ = late.Close() })
	if err != nil {
		return nil, err
	}
	if network == "udp" {
		return protocol.Datagrams{ReadWriteCloser: newForward(channel)}, nil
	}
	return newForward(channel), nil
}

// forward keeps its caller out of the channel's own methods, which return only
// when the guest lets them.
type forward struct {
	*io.PipeReader
	channel  ssh.Channel
	lifetime context.Context
	end      context.CancelFunc
}

func newForward(channel ssh.Channel) *forward {
	reader, writer := io.Pipe()
	go func() {
		_, err := io.Copy(writer, channel)
		writer.CloseWithError(err)
	}()
	lifetime, end := context.WithCancel(context.Background())
	context.AfterFunc(lifetime, func() { _ = channel.Close() })
	return &forward{PipeReader: reader, channel: channel, lifetime: lifetime, end: end}
}

func (f *forward) Write(p []byte) (int, error) {
	data := bytes.Clone(p) // the write may outlive this call
	return f.send(func() (int, error) { return f.channel.Write(data) })
}

// CloseWrite ends the service's input and leaves its answer open.
func (f *forward) CloseWrite() error {
	_, err := f.send(func() (int, error) { return 0, f.channel.CloseWrite() })
	return err
}

func (f *forward) send(work func() (int, error)) (int, error) {
	written, err := await(f.lifetime, work, nil)
	if err != nil && f.lifetime.Err() != nil {
		err = net.ErrClosed
	}
	return written, err
}

func (f *forward) Close() error {
	f.end()
	return f.PipeReader.Close()
}
