package session

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"github.com/sbx/sbx/internal/stream"
)

var errDetached = errors.New("the connection to the agent broke")

// A state larger than smallState is written at no more than stateRate bytes a second.
const smallState, stateRate = 1 << 20, 32 << 20

// pump is one connection to a turn's process. Unlike a [stream.Session], it
// goes on from offsets that are stored, in both directions.
type pump struct {
	*Engine
	live *live
	conn io.ReadWriteCloser

	welcomed, signalled, committed bool
	// lines says that only a whole line makes an event.
	lines bool
	// received is the offset of the next frame of output, and unstored holds those before it that wait for a commit.
	received, acknowledged uint64
	unstored               []numbered
	// sent and consumed are offsets of input.
	sent, consumed uint64
}

type numbered struct {
	stream.Frame
	offset uint64
}

// run returns nil once the process's exit is stored. The end of ctx also ends a write that the guest does not take.
func (p *pump) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = p.conn.Close() })
	frames := make(chan stream.Frame, 64)
	go readFrames(ctx, p.conn, frames)
	p.send(stream.Encode(stream.KindAttach, stream.Attach{Session: rand.Uint64(), Attempt: 1})) //nolint:gosec // it only tells connections apart
	for {
		var t *turn // a stored state is never changed, only replaced
		var size int
		changed := p.live.look(func(s *state) { t, size = s.Turn, len(p.live.stored) })
		if t == nil {
			return errTurnGone
		}
		p.lines = t.Adapter == Claude || t.Adapter == Codex
		if t.Interrupted && t.Adapter != Claude && !p.signalled {
			p.signalled = true
			p.send(stream.NewFrame(stream.KindSignal, []byte("INT")))
		}
		if p.flush(t); t.Exited {
			return nil
		}
		if p.committed && size > smallState {
			pause(ctx, time.Duration(size)*time.Second/stateRate)
		}
		p.committed = false
		select {
		case <-changed:
		case frame := <-frames:
			if err := p.receive(frame, frames); err != nil {
				return err
			}
		case <-ctx.Done():
			return errDetached
		}
	}
}

func readFrames(ctx context.Context, conn io.Reader, frames chan<- stream.Frame) {
	defer close(frames)
	for reader := stream.NewReader(conn); ; {
		frame, err := reader.Next()
		if err != nil {
			return
		}
		select {
		case frames <- bytes.Clone(frame):
		case <-ctx.Done():
			return
		}
	}
}

// send leaves a failure for the reader to notice.
func (p *pump) send(frame stream.Frame) { _, _ = p.conn.Write(frame) }

// flush acknowledges the output that is stored, and sends the input that is.
func (p *pump) flush(t *turn) {
	if !p.welcomed {
		return
	}
	if stored := min(t.Output, p.received); stored > p.acknowledged {
		p.acknowledged = stored
		p.send(stream.Encode(stream.KindAck, stored))
	}
	offset := t.Input
	for _, frame := range t.Outbox {
		if offset == p.sent && p.sent-p.consumed < stream.Window {
			p.send(frame)
			p.sent += frame.Span()
		}
		offset += frame.Span()
	}
}

// receive takes a frame and those that wait behind it, in one commit.
func (p *pump) receive(frame stream.Frame, waiting <-chan stream.Frame) (err error) {
	due := false
	for more := len(waiting); err == nil; more-- {
		var urgent bool
		urgent, err = p.note(frame)
		if due = due || urgent; more == 0 {
			break
		}
		frame = <-waiting
	}
	if len(p.unstored) > 0 && (due || p.received-p.acknowledged >= stream.Window/2) {
		if failed := p.inTurn(p.live, p.apply); failed != nil {
			return failed
		}
		p.unstored, p.committed = nil, true
	}
	return err
}

// note reports whether a frame may complete an event.
func (p *pump) note(frame stream.Frame) (urgent bool, err error) {
	if frame == nil || p.welcomed == (frame.Kind() == stream.KindWelcome) {
		return false, errDetached
	}
	switch frame.Kind() {
	case stream.KindWelcome:
		welcome, err := stream.Decode[stream.Welcome](frame)
		if err != nil {
			return false, errDetached
		}
		p.received, p.acknowledged, p.sent, p.consumed = welcome.Output, welcome.Output, welcome.InputReceived, welcome.InputConsumed
		p.welcomed = true
	case stream.KindAck:
		if p.consumed, err = stream.Decode[uint64](frame); err != nil {
			return false, errDetached
		}
	case stream.KindStdout, stream.KindStderr, stream.KindExit:
		p.unstored = append(p.unstored, numbered{frame, p.received})
		p.received += frame.Span()
		endsLine := frame.Kind() == stream.KindStdout && bytes.IndexByte(frame.Payload(), '\n') >= 0
		return !p.lines || endsLine || frame.Kind() == stream.KindExit, nil
	case stream.KindTakenOver:
		return false, errDetached
	default:
	}
	return false, nil
}

func (p *pump) apply(d *draft) {
	t := d.Turn
	for len(t.Outbox) > 0 && t.Input+t.Outbox[0].Span() <= p.consumed {
		t.Input, t.Outbox = t.Input+t.Outbox[0].Span(), t.Outbox[1:]
	}
	for _, frame := range p.unstored {
		if frame.offset < t.Output || t.Exited {
			continue // an earlier connection stored it
		} else if frame.offset > t.Output {
			d.abort("another client attached to the agent, and took some of its output")
		}
		t.Output = frame.offset + frame.Span()
		switch payload := frame.Payload(); {
		case frame.Kind() == stream.KindExit:
			d.exited(int(append(payload, 1)[0]))
		case t.Over:
		case d.Bytes > MaxHistoryBytes:
			d.abort("%s", historyFull)
		default:
			t.Adapter.speaker().read(d, frame.Kind(), payload)
		}
	}
}
