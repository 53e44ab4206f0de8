package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/chat"
	"github.com/sbx/sbx/internal/cli/interrupt"
)

// typedLines reads on demand. Unlike a prompter, it can ask again after a question was interrupted.
type typedLines struct {
	reader *bufio.Reader
	// pending is the read under way, which closes it at the end of the input.
	pending chan string
}

func (c *chatting) readLine(ctx context.Context, question string) (string, error) {
	if c.typed == nil {
		c.typed = &typedLines{reader: bufio.NewReader(c.stdin)}
	}
	fmt.Fprint(c.stderr, question)
	if c.typed.pending == nil {
		c.typed.pending = make(chan string, 1)
		go func(reader *bufio.Reader, result chan<- string) {
			defer close(result)
			if line, err := reader.ReadString('\n'); err == nil {
				result <- strings.TrimSpace(line)
			}
		}(c.typed.reader, c.typed.pending)
	}
	select {
	case line, read := <-c.typed.pending:
		if c.typed.pending = nil; read {
			return line, nil
		}
	case <-ctx.Done():
	}
	fmt.Fprintln(c.stderr)
	return "", cmp.Or(context.Cause(ctx), io.EOF)
}

func (c *chatting) decide(ctx context.Context, call api.SessionEvent) (bool, error) {
	switch {
	case c.approval == "allow", c.approval == "deny":
		c.say("> %.200s (%s)", chat.Describe(call), map[string]string{"allow": "allowed", "deny": "denied"}[c.approval])
		return c.approval == "allow", nil
	case !c.canAsk():
		return false, chat.ErrUndecided
	}
	c.say("> %s", chat.Describe(call))
	answer, err := c.readLine(ctx, "Allow this call? [y/N] ")
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes"), err
}

func (c *chatting) converse(ctx context.Context) error {
	c.say("Session %s. Ctrl-C interrupts a turn, and Ctrl-D leaves.", c.talk.Session)
	defer c.say("Go on with `sbx chat --session %[1]s`, or remove its sandbox with `sbx session rm %[1]s`", c.talk.Session)
	for {
		if c.talk.Busy() {
			// After a turn that merely failed, the next may work.
			if err := c.interruptibleTurn(ctx); err != nil && (c.talk.Busy() || errors.Is(err, chat.ErrEnded)) {
				return err
			} else if err != nil {
				c.printError(err)
			}
		}
		message, err := c.readLine(ctx, "you: ")
		if err == nil && message != "" {
			err = c.talk.Say(ctx, message)
		}
		if errors.Is(err, io.EOF) && ctx.Err() == nil && message == "" {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// interruptibleTurn takes the first Ctrl-C for the turn. A second one ends sbx as usual.
func (c *chatting) interruptibleTurn(ctx context.Context) error {
	turn, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	restore := c.signals.Handle(func(signal syscall.Signal) { cancel(interrupt.Error{Signal: signal}) })
	err := c.talk.Finish(turn)
	restore()
	if cause, signalled := errors.AsType[interrupt.Error](context.Cause(turn)); !signalled || cause.Signal != syscall.SIGINT || !c.talk.Busy() {
		return err
	}
	c.say("Interrupting")
	if err := c.talk.Interrupt(ctx); err != nil {
		return err
	}
	return c.talk.Finish(ctx)
}
