//go:build linux

package process

import (
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/stream"
)

// attachment is one connection to a process, and what has been sent on it.
type attachment struct {
	session              uint64
	output, acknowledged uint64
	sending              stream.Loan
}

// Serve speaks package stream's frames on conn until it ends or is replaced,
// and closes it.
func (p *Process) Serve(conn io.ReadWriteCloser) {
	defer conn.Close()
	reader := stream.NewReader(conn)
	frame, err := reader.Next()
	if err != nil || frame.Kind() != stream.KindAttach {
		return
	}
	greeting, err := stream.Decode[stream.Attach](frame)
	if err != nil {
		return
	}
	a, answer := p.admit(greeting)
	if a == nil {
		_, _ = conn.Write(answer)
		return
	}
	go func() {
		p.send(conn, a, answer)
		_ = conn.Close()
	}()
	for {
		if frame, err = reader.Next(); err != nil {
			break
		}
		if reader.Keep(); !p.accept(a, frame) {
			break
		}
	}
	p.update(func() {
		if p.attached == a {
			p.attached, p.aloneSince = nil, time.Now()
		}
	})
}

// admit returns the first frame for a greeting, and an attachment unless the
// greeting is out of date.
func (p *Process) admit(greeting stream.Attach) (*attachment, stream.Frame) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.changed.Broadcast()
	same := greeting.Session == p.owner.Session
	if (same && greeting.Attempt <= p.owner.Attempt) || (!same && greeting.Resumed) {
		return nil, stream.NewFrame(stream.KindTakenOver, nil)
	}
	if greeting.Resumed {
		p.output.Release(greeting.Output)
	}
	p.catchUp(greeting)
	if p.child.terminal != nil && (p.owner.Attempt > 0 || p.dropped) {
		// Full-screen programs redraw on this, which adds whatever a picture lacks.
		p.child.terminal.signalForeground(unix.SIGWINCH)
	}
	p.owner = greeting
	p.attached = &attachment{session: greeting.Session, output: p.output.Start(), acknowledged: p.input.Start()}
	return p.attached, stream.Encode(stream.KindWelcome, stream.Welcome{
		Output:        p.output.Start(),
		InputConsumed: p.input.Start(),
		InputReceived: p.input.End(),
		Signals:       p.signals,
	})
}

// accept takes over a frame, acts on it without blocking, and reports whether it was valid.
func (p *Process) accept(a *attachment, frame stream.Frame) bool {
	collected := false
	defer func() {
		if collected {
			p.table.forget(p)
		}
	}()
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.changed.Broadcast()
	if p.attached != a {
		return true // The sender hangs up, once it has said why.
	}
	switch frame.Kind() {
	case stream.KindInput, stream.KindInputEnd:
		if p.input.Full() {
			return false
		}
		p.input.Push(frame)
	case stream.KindAck:
		offset, err := stream.Decode[uint64](frame)
		if err != nil || offset > a.output {
			return false
		}
		p.output.Release(offset)
		collected = !p.finishedAt.IsZero() && offset == p.output.End()
	case stream.KindResize:
		if size, err := stream.Decode[stream.Size](frame); err == nil {
			p.resize(size)
		}
	case stream.KindSignal:
		p.signals++
		p.onSignal(unix.SignalNum("SIG" + string(frame.Payload())))
	case stream.KindCloseOutput:
		if len(frame.Payload()) > 0 {
			p.closeOutput(stream.Kind(frame.Payload()[0]))
		}
	default:
	}
	return true
}

// send writes frames, beginning with first, until a is no longer attached.
func (p *Process) send(conn io.Writer, a *attachment, first stream.Frame) {
	for frame := first; frame != nil; frame = p.nextFrame(a) {
		// After a failure the reader ends too, but may have an acknowledgement to read first.
		if _, _ = conn.Write(frame); frame.Kind() == stream.KindTakenOver {
			return
		}
	}
}

func (p *Process) nextFrame(a *attachment) stream.Frame {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.output.Return(&a.sending)
	for p.attached == a {
		if a.acknowledged != p.input.Start() {
			a.acknowledged = p.input.Start()
			return stream.Encode(stream.KindAck, a.acknowledged)
		}
		if a.sending = p.output.Lend(a.output); a.sending.Frame != nil {
			a.output += a.sending.Frame.Span()
			return a.sending.Frame
		}
		p.changed.Wait()
	}
	if p.owner.Session != a.session {
		return stream.NewFrame(stream.KindTakenOver, nil)
	}
	return nil
}
