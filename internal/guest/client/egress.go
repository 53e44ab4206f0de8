package client

import (
	"context"
	"net"
	"os"
	"syscall"

	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/guest/duplex"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// maxEgress bounds a relayed guest's simultaneous connections to the proxy.
const maxEgress = 512

// serveEgress answers the channels that the guest opens, until the connection ends.
func (c *Client) serveEgress(channels <-chan ssh.NewChannel, egress func(net.Conn)) {
	connected, disconnect := context.WithCancel(context.Background())
	defer disconnect()
	slots := make(chan struct{}, maxEgress)
	for request := range channels {
		if egress == nil || request.ChannelType() != protocol.EgressChannel {
			_ = request.Reject(ssh.Prohibited, "the daemon does not accept this channel")
			continue
		}
		select {
		case slots <- struct{}{}:
			go func() {
				defer func() { <-slots }()
				c.relay(connected, request, egress)
			}()
		default:
			_ = request.Reject(ssh.ResourceShortage, "the sandbox has too many open connections")
		}
	}
}

func (c *Client) relay(connected context.Context, request ssh.NewChannel, egress func(net.Conn)) {
	near, far, err := socketPair()
	if err != nil {
		_ = request.Reject(ssh.ResourceShortage, "the daemon cannot open another socket")
		return
	}
	channel, requests, err := request.Accept()
	if err != nil {
		_ = near.Close()
		_ = far.Close()
		return
	}
	// Or what a stalled host has not taken would outlast the connection, and its backlog.
	defer context.AfterFunc(connected, func() { _ = near.Close() })()
	go egress(far)
	duplex.Join(near, duplex.NewChannel(c.count(channel, requests, 0)))
}

func socketPair() (near, far *net.UnixConn, err error) {
	// macOS has no SOCK_CLOEXEC, so forks must wait.
	syscall.ForkLock.RLock()
	descriptors, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(descriptors[0])
		syscall.CloseOnExec(descriptors[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	if near, err = adopt(descriptors[0]); err != nil {
		_ = syscall.Close(descriptors[1])
		return nil, nil, err
	}
	if far, err = adopt(descriptors[1]); err != nil {
		_ = near.Close()
		return nil, nil, err
	}
	return near, far, nil
}

func adopt(descriptor int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(descriptor), "egress")
	defer func() { _ = file.Close() }()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}
