package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// farewell is how long one direction of a connection may outlast the other.
const farewell = time.Second

// link is one connection of a session, and what has been sent on it.
type link struct {
	conn     io.ReadWriteCloser
	welcomed bool
	// ending tells the sender to acknowledge what is consumed and stop.
	ending bool

	acknowledged  uint64
	input         uint64
	sending       Loan
	size          Size
	signals       int
	closedOutputs int
}

// converse uses one connection until the process exits or the connection fails.
func (a *attacher) converse(ctx context.Context, l *link) (int, error) {
	hangUp := func() { _ = l.conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()

	a.attempts++
	a.mu.Lock()
	attach := Attach{Session: a.id, Attempt: a.attempts, Resumed: a.resumed, Output: a.output, Size: a.size}
	a.mu.Unlock()
	if _, err := l.conn.Write(Encode(KindAttach, attach)); err != nil {
		return 0, fmt.Errorf("%w: %w", errBroken, err)
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if a.send(l) != nil {
			// What is still unread may say why the other side has gone.
			time.AfterFunc(farewell, hangUp)
		}
	}()
	exitCode, err := a.receive(l)
	a.update(func() { l.ending = true })
	if err != nil {
		hangUp()
	}
	defer time.AfterFunc(farewell, hangUp).Stop()
	<-sent
	return exitCode, err
}

func (a *attacher) receive(l *link) (int, error) {
	reader := NewReader(l.conn)
	for {
		frame, err := reader.Next()
		if err != nil {
			if errors.Is(err, ErrMalformed) {
				return 0, err
			}
			return 0, fmt.Errorf("%w: %w", errBroken, err)
		}
		kind := frame.Kind()
		if kind == KindTakenOver {
			return 0, ErrTakenOver
		}
		if l.welcomed == (kind == KindWelcome) {
			return 0, fmt.Errorf("%w: a frame of kind %d is out of order", ErrMalformed, kind)
		}
		switch kind {
		case KindWelcome:
			err = a.welcome(l, frame)
		case KindAck:
			var offset uint64
			offset, err = Decode[uint64](frame)
			a.update(func() { a.input.Release(offset) })
		case KindStdout:
			a.deliver(frame, a.Stdout)
		case KindStderr:
			a.deliver(frame, a.Stderr)
		case KindExit:
			if len(frame.Payload()) == 0 {
				return 0, fmt.Errorf("%w: the exit code is missing", ErrMalformed)
			}
			a.update(func() { a.output += frame.Span() })
			return int(frame.Payload()[0]), nil
		default:
		}
		if err != nil {
			return 0, err
		}
	}
}

func (a *attacher) welcome(l *link, frame Frame) error {
	welcome, err := Decode[Welcome](frame)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.changed.Broadcast()
	if !a.resumed {
		// Numbering continues from earlier attachers, so input waits until here.
		a.resumed = true
		a.input = Queue{start: welcome.InputConsumed, end: welcome.InputReceived}
		a.firstSignal = welcome.Signals
		if a.Stdin != nil {
			go a.collectInput()
		}
	}
	signals := welcome.Signals - a.firstSignal
	if welcome.InputReceived > a.input.End() || signals > uint64(len(a.signals)) {
		return fmt.Errorf("%w: the process claims input that was never sent", ErrMalformed)
	}
	a.input.Release(welcome.InputConsumed)
	a.output = welcome.Output
	l.acknowledged, l.input, l.signals, l.welcomed = welcome.Output, welcome.InputReceived, int(signals), true
	return nil
}

func (a *attacher) deliver(frame Frame, destination io.Writer) {
	var err error
	if destination != nil && !slices.Contains(a.closedOutputs, frame.Kind()) {
		_, err = destination.Write(frame.Payload())
	}
	a.update(func() {
		a.output += frame.Span()
		if err != nil {
			a.closedOutputs = append(a.closedOutputs, frame.Kind())
			a.noteFailure("write the process's output", err)
		}
	})
}

func (a *attacher) send(l *link) error {
	for {
		a.mu.Lock()
		frame := a.nextFrame(l)
		for frame == nil && !l.ending {
			a.changed.Wait()
			frame = a.nextFrame(l)
		}
		a.mu.Unlock()
		if frame == nil {
			return nil
		}
		if _, err := l.conn.Write(frame); err != nil {
			return err
		}
	}
}

// nextFrame returns the most urgent frame that l has not carried, or nil.
func (a *attacher) nextFrame(l *link) Frame {
	a.input.Return(&l.sending)
	switch {
	case !l.welcomed:
		return nil
	case l.signals < len(a.signals):
		l.signals++
		return NewFrame(KindSignal, []byte(a.signals[l.signals-1]))
	case l.size != a.size:
		l.size = a.size
		return Encode(KindResize, a.size)
	case l.closedOutputs < len(a.closedOutputs):
		l.closedOutputs++
		return NewFrame(KindCloseOutput, []byte{byte(a.closedOutputs[l.closedOutputs-1])})
	case l.acknowledged != a.output:
		l.acknowledged = a.output
		return Encode(KindAck, a.output)
	case l.ending:
		return nil
	}
	if l.sending = a.input.Lend(l.input); l.sending.Frame != nil {
		l.input += l.sending.Frame.Span()
	}
	return l.sending.Frame
}
