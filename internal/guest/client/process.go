package client

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/stream"
)

// killPatience is how long a cancelled Run waits for the guest to confirm the kill.
const killPatience = 250 * time.Millisecond

// Start starts a process, which outlives the connection, and returns its ID:
// up to 64 lower-case letters and digits. Errors may wrap [ErrCommandNotFound]
// or [ErrNotExecutable].
func (c *Client) Start(ctx context.Context, spec protocol.ProcessSpec) (id string, err error) {
	return await(ctx, func() (string, error) {
		// The reply is awaited regardless, so that an unwanted process can be killed.
		id, err := call[string](context.WithoutCancel(ctx), c, protocol.CallStart, spec)
		if err == nil && !validID(id) {
			return "", errInvalidID
		}
		return id, err
	}, c.abandon)
}

var errInvalidID = errors.New("the sandbox's guest sent an invalid process ID")

func validID(id string) bool {
	return id != "" && len(id) <= 64 && strings.Trim(id, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}

// Processes lists, oldest first, the processes whose exit nobody has collected.
func (c *Client) Processes(ctx context.Context) ([]protocol.ProcessInfo, error) {
	processes, err := call[[]protocol.ProcessInfo](ctx, c, protocol.CallProcesses, nothing{})
	for _, process := range processes {
		if !validID(process.ID) {
			return nil, errInvalidID
		}
	}
	return processes, err
}

// Kill kills a process's group and discards its output. It may wrap [ErrNoProcess].
func (c *Client) Kill(ctx context.Context, id string) error {
	_, err := call[nothing](ctx, c, protocol.CallKill, id)
	return err
}

func (c *Client) abandon(id string) {
	killed := make(chan struct{})
	go func() {
		defer close(killed)
		_ = c.Kill(context.Background(), id) // It ends with the connection at the latest.
	}()
	select {
	case <-killed:
	case <-time.After(killPatience):
	}
}

// Attach returns a connection to a process for a [stream.Session], or wraps
// [ErrNoProcess]. The context bounds only the call. Closing the connection
// interrupts its reads and writes, and leaves the process running.
func (c *Client) Attach(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	if conn, err := c.attachByLane(ctx, id); conn != nil || err != nil {
		return conn, err
	}
	return await(ctx, func() (io.ReadWriteCloser, error) {
		channel, err := c.open(protocol.CallAttach, id)
		if err != nil {
			return nil, err
		}
		if _, err := readReply[nothing](channel); err != nil {
			_ = channel.Close()
			return nil, err
		}
		return interruptible(channel), nil
	}, func(conn io.ReadWriteCloser) { _ = conn.Close() })
}

// interruptible puts a pipe before channel, whose own reads and writes return
// only when the guest agrees to close it.
func interruptible(channel ssh.Channel) io.ReadWriteCloser {
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(far, channel)
		_ = far.Close()
	}()
	go func() {
		_, _ = io.Copy(channel, far)
		_, _ = io.Copy(io.Discard, far) // Writers must not block while the rest is read.
		_ = channel.Close()
	}()
	return near
}

// Run runs a process with no input, and copies both of its outputs to output.
// If ctx ends first, it kills the process's group.
func (c *Client) Run(ctx context.Context, spec protocol.ProcessSpec, output io.Writer) (exitCode int, err error) {
	spec.Stdin = false
	id, err := c.Start(ctx, spec)
	if err != nil {
		return 0, err
	}
	exitCode, err = stream.Session{
		Dial:   func(ctx context.Context) (io.ReadWriteCloser, error) { return c.Attach(ctx, id) },
		Stdout: output,
		Stderr: output,
	}.Run(ctx)
	if err != nil {
		c.abandon(id)
	}
	return exitCode, err
}
