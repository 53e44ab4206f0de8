package client

import (
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
)

// connectToImpostor connects to a guest that greets with a version, and leaves other calls to answer.
// Without that, it knows no other call.
func connectToImpostor(t *testing.T, version int, answer func(ssh.Channel)) (*Client, error) {
	near, far, err := socketPair()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = far.Close() })
	signer, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if err != nil {
		t.Fatal(err)
	}
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	go func() {
		_, channels, _, err := ssh.NewServerConn(far, config)
		if err != nil {
			return
		}
		for request := range channels {
			if answer == nil && request.ChannelType() != protocol.CallHello {
				_ = request.Reject(ssh.UnknownChannelType, "")
				continue
			}
			channel, _, err := request.Accept()
			switch {
			case err != nil:
			case request.ChannelType() == protocol.CallHello:
				send(channel, protocol.Hello{Version: version})
			default:
				answer(channel)
			}
		}
	}()
	return Connect(t.Context(), near, nil)
}

func send(channel io.Writer, result any) {
	_ = protocol.WriteMessage(channel, protocol.Reply[any]{Result: result})
}

func shortContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestNewerGuestIsRefused(t *testing.T) {
	if _, err := connectToImpostor(t, protocol.Version+1, nil); err == nil || !strings.Contains(err.Error(), "upgrade sbx") {
		t.Fatal(err)
	}
}

func TestOlderGuestCannotForward(t *testing.T) {
	c, err := connectToImpostor(t, 1, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Dial(t.Context(), "tcp", 80); err == nil || !strings.Contains(err.Error(), "older") || !strings.Contains(hint.Of(err), "sbx recreate") {
		t.Fatal(err)
	}
}

func TestCloseEndsAForwardThatTheGuestIgnores(t *testing.T) {
	c, err := connectToImpostor(t, 1, func(channel ssh.Channel) { send(channel, nothing{}) })
	if err != nil {
		t.Fatal(err)
	}
	conn, err := c.Dial(t.Context(), "tcp", 80)
	if err != nil {
		t.Fatal(err)
	}
	context.AfterFunc(shortContext(t), func() { _ = conn.Close() })
	if _, err := conn.Write(make([]byte, 8<<20)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("write: %v", err)
	}
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Error("read from a closed connection")
	}
}

func TestStalledGuestHoldsNoCall(t *testing.T) {
	silent, _ := net.Pipe()
	if _, err := Connect(shortContext(t), silent, nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("connect: %v", err)
	}
	c, err := connectToImpostor(t, 1, func(ssh.Channel) { <-t.Context().Done() })
	if err != nil {
		t.Fatal(err)
	}
	writeErr := c.WriteFiles(shortContext(t), []protocol.File{{Content: make([]byte, 8<<20)}})
	_, attachErr := c.Attach(shortContext(t), "a")
	_, runErr := c.Run(shortContext(t), protocol.ProcessSpec{}, nil)
	for _, err := range []error{writeErr, attachErr, runErr, c.Setup(shortContext(t), protocol.Setup{})} {
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
	}
	_ = c.Close()
	<-c.Done()
	if err := c.Setup(t.Context(), protocol.Setup{}); !errors.Is(err, ErrDisconnected) {
		t.Error(err)
	}
}

func TestHostileReplies(t *testing.T) {
	read := func(c *Client) (err error) {
		_, err = c.ReadFile(t.Context(), "/file", 10)
		return err
	}
	start := func(c *Client) (err error) {
		_, err = c.Start(t.Context(), protocol.ProcessSpec{})
		return err
	}
	for _, test := range []struct {
		call   func(*Client) error
		answer func(ssh.Channel)
		want   string
	}{
		{read, func(c ssh.Channel) { _, _ = c.Write([]byte{255, 255, 255, 255}) }, "exceeds the limit"},
		{read, func(c ssh.Channel) { send(c, 11) }, "the limit is 10"},
		{read, func(c ssh.Channel) { send(c, 5); _ = c.Close() }, "lost the connection"},
		{start, func(c ssh.Channel) { send(c, "a/../b") }, "invalid process ID"},
		{start, func(c ssh.Channel) {
			_ = protocol.WriteMessage(c, protocol.Reply[any]{Error: &protocol.Error{Message: "title" + strings.Repeat("\x1b\n", 100_000)}})
		}, "title"},
	} {
		c, err := connectToImpostor(t, 1, test.answer)
		if err != nil {
			t.Fatal(err)
		}
		err = test.call(c)
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.ContainsAny(err.Error(), "\x1b\n") || len(err.Error()) > 16<<10 {
			t.Errorf("want %q, got %.200q", test.want, err)
		}
	}
}
