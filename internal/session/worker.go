package session

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"
)

const retryPause = 500 * time.Millisecond

var errTurnGone = errors.New("the turn has ended")

// work takes a session's turns, one step at a time. Each step ends in a commit,
// and may be repeated if the daemon dies before that.
func (e *Engine) work(l *live) {
	defer e.release(l)
	for ctx := e.lifetime; ctx.Err() == nil; {
		var t turn
		var due bool
		l.look(func(s *state) {
			if l.working, due = s.Turn != nil, s.Turn != nil; due {
				t = *s.Turn
			}
		})
		var err error
		switch {
		case !due:
			return
		case t.Process == "" && !t.Over && !t.Interrupted:
			err = e.launch(ctx, l, t)
		case t.Process != "" && !t.Exited:
			err = e.converse(ctx, l, t.Process)
		default:
			err = e.finish(ctx, l, t)
		}
		if err != nil && ctx.Err() == nil && !errors.Is(err, errTurnGone) && !errors.Is(err, ErrNotFound) {
			e.log.Warn("cannot store a session's events, and will try again", "session", l.id, "error", err)
			pause(ctx, 4*retryPause)
		}
	}
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// inTurn is a commit for the worker, whose turn may have been ended from outside.
func (e *Engine) inTurn(l *live, edit func(*draft)) error {
	return e.commit(l, func(d *draft) error {
		if d.Turn == nil {
			return errTurnGone
		}
		edit(d)
		return nil
	})
}

// giveUp ends a turn whose process cannot be reached.
func (e *Engine) giveUp(ctx context.Context, l *live, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return e.inTurn(l, func(d *draft) {
		if errors.Is(cause, ErrNoSandbox) {
			d.terminate(&Failure{Message: cause.Error()})
			return
		}
		if d.Turn.Exited = true; !d.Turn.Over && !d.Turn.Interrupted {
			d.Turn.Failure, _ = errors.AsType[*Failure](cause)
			d.abort("%v", cause)
		}
	})
}

func (e *Engine) launch(ctx context.Context, l *live, t turn) error {
	events, _, err := e.Events(ctx, l.id, Query{After: t.Message - 1, Limit: 1})
	if err != nil || len(events) == 0 {
		return errors.Join(err, errTurnGone)
	}
	var message Input
	if err := json.Unmarshal(events[0].Body, &message); err != nil {
		return e.giveUp(ctx, l, err)
	}
	wanted, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		_ = l.until(wanted, func(s *state) bool { return s.Turn == nil || s.Turn.Interrupted })
	}()
	setup, err := e.host.Prepare(wanted, l.id, message.Content)
	if wanted.Err() != nil {
		return nil
	} else if err != nil {
		return e.giveUp(ctx, l, err)
	}
	var conversation string
	l.look(func(s *state) { conversation = s.Conversation })
	adapter, process := AdapterFor(setup.Command), Process{Label: "turn-" + strconv.FormatInt(t.Message, 10)}
	process.Command, process.Env = adapter.speaker().command(setup, conversation)
	id, err := e.host.Start(ctx, l.id, process)
	if err != nil {
		return e.giveUp(ctx, l, err)
	}
	return e.inTurn(l, func(d *draft) {
		d.Turn.Process, d.Turn.Adapter, d.config, d.newConfig = id, adapter, setup.Config, true
		if d.Turn.Interrupted {
			d.Turn.endInput()
		} else {
			adapter.speaker().open(d, setup.Message)
		}
	})
}

// converse stays attached to a process until it has ended.
func (e *Engine) converse(ctx context.Context, l *live, process string) error {
	for deadline := time.Now().Add(e.patience); ; pause(ctx, retryPause) {
		conn, err := e.host.Attach(ctx, l.id, process)
		if err == nil {
			p := pump{Engine: e, live: l, conn: conn}
			if err = p.run(ctx); !errors.Is(err, errDetached) && !errors.Is(err, errLingers) {
				return err
			} else if p.progressed {
				deadline = time.Now().Add(e.patience)
			}
		}
		if errors.Is(err, errLingers) || time.Now().After(deadline) {
			return e.giveUp(ctx, l, errors.Join(err, e.host.Stop(ctx, l.id, process)))
		} else if errors.Is(err, ErrNoProcess) || errors.Is(err, ErrNoSandbox) || ctx.Err() != nil {
			return e.giveUp(ctx, l, err)
		}
	}
}

func (e *Engine) finish(ctx context.Context, l *live, t turn) error {
	var uncollected error
	if t.Process != "" {
		uncollected = e.host.Collect(ctx, l.id)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return e.inTurn(l, func(d *draft) {
		if uncollected != nil && d.Turn.Failure == nil {
			d.report(Failure{Message: uncollected.Error()}, "retrying") // after the next turn
		}
		d.endTurn()
	})
}
