// Package sshserver answers the user's SSH client for a sandbox. It runs on the
// host, and turns each session and forward into a process in the sandbox.
//
// The sandbox never speaks SSH to the client. So whatever the client offers,
// it cannot open a channel to the user's agent, display or network.
package sshserver

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/stream"
)

// hangUpPatience is how long a process is followed after its client has left.
const hangUpPatience = 2 * time.Second

// Run starts a process in the sandbox, fills in the session's Dial, and follows
// the process to its exit.
type Run func(context.Context, api.ProcessRequest, stream.Session) (exitCode int, err error)

// Serve speaks SSH on in and out until the client leaves or ctx ends, and then
// hangs up on its processes. Nobody authenticates: the client started this process.
func Serve(ctx context.Context, in io.Reader, out io.Writer, key ssh.Signer, run Run) error {
	// OpenSSH reports a closed output only to a server whose name begins like its own.
	config := &ssh.ServerConfig{NoClientAuth: true, ServerVersion: "SSH-2.0-OpenSSH_compatible sbx"}
	config.AddHostKey(key)
	conn := join(in, out)
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if errors.Is(err, io.EOF) || ctx.Err() != nil {
		return nil // the client says why it left
	} else if err != nil {
		return err
	}
	go ssh.DiscardRequests(requests) // refuses every -R
	var serving sync.WaitGroup
	for channel := range channels {
		switch channel.ChannelType() {
		case "session":
			serving.Go(func() { serveSession(ctx, channel, run) })
		case "direct-tcpip", "direct-streamlocal@openssh.com":
			serving.Go(func() { serveForward(ctx, channel, run) })
		default:
			_ = channel.Reject(ssh.UnknownChannelType, "sbx offers sessions and local forwards")
		}
	}
	serving.Wait()
	return nil
}

// join returns a connection whose Close interrupts a read, as a standard stream's does not.
func join(in io.Reader, out io.Writer) net.Conn {
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(far, in)
		_ = far.Close()
	}()
	go func() {
		_, _ = io.Copy(out, far)
		_ = far.Close()
	}()
	return near
}

// hangUp is what a process has of its channel.
type hangUp struct {
	// ctx outlasts the channel by enough to deliver the signal.
	ctx     context.Context
	cancel  context.CancelFunc
	signals chan string
}

func newHangUp(ctx context.Context) *hangUp {
	h := &hangUp{signals: make(chan string, 8)}
	h.ctx, h.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return h
}

func (h *hangUp) signal(name string) {
	select {
	case h.signals <- name:
	default: // the process has not begun, and has enough waiting
	}
}

func (h *hangUp) begin() {
	h.signal("HUP")
	time.AfterFunc(hangUpPatience, h.cancel)
}
