package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
)

// Errors that calls wrap.
var (
	ErrCommandNotFound = errors.New("command not found")
	ErrNotExecutable   = errors.New("command is not executable")
	ErrNoProcess       = errors.New("no such process")
	ErrQuota           = errors.New("past the quota")
	// ErrDisconnected says that a call got no answer, so it may or may not have had its effect.
	ErrDisconnected = errors.New("lost the connection to the sandbox")
)

const maxErrorText = 2048

type nothing struct{}

// guestError has text that the guest may have chosen, made safe to print.
type guestError struct {
	text  string
	cause error
}

func (e *guestError) Error() string { return e.text }
func (e *guestError) Unwrap() error { return e.cause }

func printable(text string) string {
	return plaintext.Line(strings.ToValidUTF8(text[:min(len(text), maxErrorText)], ""))
}

func untrusted(err error) error { return &guestError{printable(err.Error()), err} }

func disconnected(err error) error { return fmt.Errorf("%w: %w", ErrDisconnected, untrusted(err)) }

// await runs work, which may block for as long as the guest likes, and returns
// when it does or ctx ends. A success that comes too late goes to undo.
func await[T any](ctx context.Context, work func() (T, error), undo func(T)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	var zero T
	if ctx.Err() != nil {
		return zero, whyEnded(ctx)
	}
	finished := make(chan outcome)
	go func() {
		value, err := work()
		select {
		case finished <- outcome{value, err}:
		case <-ctx.Done():
			if err == nil && undo != nil {
				undo(value)
			}
		}
	}()
	select {
	case result := <-finished:
		if result.err != nil && ctx.Err() != nil {
			return zero, whyEnded(ctx)
		}
		return result.value, result.err
	case <-ctx.Done():
		return zero, whyEnded(ctx)
	}
}

// whyEnded prefers the caller's own words for a guest that took too long.
func whyEnded(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return context.Cause(ctx)
	}
	return ctx.Err()
}

// open begins a call and sends its request. It may block.
func (c *Client) open(name string, request any) (ssh.Channel, error) {
	channel, requests, err := c.ssh.OpenChannel(name, nil)
	if refusal := new(ssh.OpenChannelError); errors.As(err, &refusal) {
		if refusal.Reason == ssh.UnknownChannelType {
			return nil, hint.With(fmt.Errorf("the sandbox's guest is older than this sbx, and lacks %s", name), "renew it with `sbx recreate SANDBOX`")
		}
		return nil, fmt.Errorf("the sandbox's guest refused %s: %s", name, printable(refusal.Message))
	}
	if err != nil && c.successor != nil {
		if next := c.successor(); next != nil && next.hello.StartedAt.Equal(c.hello.StartedAt) {
			return next.open(name, request)
		}
	}
	if err != nil {
		return nil, disconnected(err)
	}
	channel, _ = c.count(channel, requests, askedAllowance)
	// If this fails, reading the reply says why.
	_ = protocol.WriteMessage(channel, request)
	return channel, nil
}

// exchange makes a call in which finish does all that follows the request.
func exchange[T any](ctx context.Context, c *Client, name string, request any, finish func(io.ReadWriter) (T, error)) (T, error) {
	return await(ctx, func() (T, error) {
		channel, err := c.open(name, request)
		if err != nil {
			var zero T
			return zero, err
		}
		defer func() { _ = channel.Close() }()
		defer context.AfterFunc(ctx, func() { _ = channel.Close() })()
		return finish(channel)
	}, nil)
}

func call[T any](ctx context.Context, c *Client, name string, request any) (T, error) {
	return exchange(ctx, c, name, request, readReply[T])
}

func readReply[T any](channel io.ReadWriter) (T, error) {
	var reply protocol.Reply[T]
	var zero T
	err := protocol.ReadMessage(channel, protocol.MaxReply, &reply)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return zero, disconnected(err)
	case err != nil:
		return zero, fmt.Errorf("read the sandbox's reply: %w", untrusted(err))
	case reply.Error != nil:
		return zero, &guestError{printable(reply.Error.Message), causeOf(reply.Error.Code)}
	}
	return reply.Result, nil
}

func causeOf(code string) error {
	switch code {
	case protocol.CodeNotExist:
		return fs.ErrNotExist
	case protocol.CodeCommandNotFound:
		return ErrCommandNotFound
	case protocol.CodeNotExecutable:
		return ErrNotExecutable
	case protocol.CodeNoProcess:
		return ErrNoProcess
	case protocol.CodeQuota:
		return hint.With(ErrQuota, "remove some files there, or send less")
	case protocol.CodeProcessLimit:
		return hint.With(errors.New(code), "wait for some to end, or end them all and keep the files: sbx stop SANDBOX")
	}
	return nil
}
