package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"
)

var (
	errTurnGone = errors.New("the turn has ended")
	errLingers  = errors.New("the agent did not end by itself")
)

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
		case t.Process == "" && !t.Exited && (t.Starting || !t.Interrupted):
			err = e.launch(ctx, l, t)
		case t.Process != "" && !t.Exited:
			err = e.converse(ctx, l, t.Process)
		default:
			err = e.finish(ctx, l, t)
		}
		switch {
		case err == nil || ctx.Err() != nil || gone(err):
		case errors.Is(err, ErrClosing):
			pause(ctx, e.retry)
		default:
			e.log.Warn("cannot store a session's events, and will try again", "session", l.id, "error", err)
			pause(ctx, 4*e.retry)
		}
	}
}

// gone reports whether a commit failed because the session was terminated or deleted.
func gone(err error) bool { return errors.Is(err, errTurnGone) || errors.Is(err, ErrNotFound) }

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
	} else if errors.Is(cause, ErrClosing) {
		return cause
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
		return cmp.Or(err, errors.New("the turn's message is missing"))
	}
	var message Input
	if err := json.Unmarshal(events[0].Body, &message); err != nil {
		return e.giveUp(ctx, l, err)
	}
	wanted, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		_ = l.until(wanted, func(s *state) bool { return s.Turn == nil || s.Turn.Interrupted && !s.Turn.Starting })
	}()
	setup, err := e.host.Prepare(wanted, l.id, message.Content)
	if wanted.Err() != nil {
		return nil
	} else if err != nil {
		return e.giveUp(ctx, l, err)
	}
	var conversation string
	var starting bool
	err = e.inTurn(l, func(d *draft) {
		// A process that is already there keeps the rules that it was started with.
		if !d.Turn.Starting && !d.Turn.Interrupted {
			d.Turn.Starting, d.config, d.newConfig = true, setup.Config, true
			if setup.Warning != "" {
				d.report(Failure{Message: setup.Warning}, "retrying")
			}
		}
		starting, conversation, setup.Config = d.Turn.Starting, d.Conversation, d.config
	})
	if err != nil || !starting {
		return err
	}
	adapter, process := AdapterFor(setup.Command), Process{Label: "turn-" + strconv.FormatInt(t.Message, 10)}
	process.Command, process.Env = adapter.speaker().command(setup, conversation)
	id, err := e.host.Start(ctx, l.id, process)
	if err != nil {
		return e.giveUp(ctx, l, err)
	}
	err = e.inTurn(l, func(d *draft) {
		// An interrupted process gets no input, whose end would set it to work, but only a signal.
		if d.Turn.Process, d.Turn.Over = id, d.Turn.Interrupted; !d.Turn.Over {
			d.Turn.Adapter = adapter
			adapter.speaker().open(d, setup.Message)
		}
	})
	if gone(err) {
		_ = e.host.Stop(ctx, l.id, id) // its sandbox may have gone already
	}
	return err
}

// converse sees a process to its end, by force if need be.
func (e *Engine) converse(ctx context.Context, l *live, process string) error {
	wanted, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(e.outstays(wanted, l)) }()
	lost, err := e.stayAttached(wanted, l, process)
	switch {
	case ctx.Err() != nil:
		return ctx.Err() // the next engine takes the process over
	case gone(err) || gone(lost):
		_ = e.host.Stop(ctx, l.id, process) // its sandbox may have gone already
		return errTurnGone
	case lost == nil:
		return err
	case !errors.Is(lost, ErrNoProcess) && !errors.Is(lost, ErrNoSandbox) && !errors.Is(lost, ErrClosing):
		lost = errors.Join(lost, e.host.Stop(ctx, l.id, process))
	}
	return e.giveUp(ctx, l, lost)
}

// outstays returns when a turn's process should have ended, whatever its connection does.
func (e *Engine) outstays(ctx context.Context, l *live) error {
	var t *turn
	_ = l.until(ctx, func(s *state) bool { t = s.Turn; return t == nil || t.Over || t.Interrupted })
	if t == nil {
		return errTurnGone
	}
	grace := e.grace
	if t.Interrupted && t.Adapter != Claude {
		grace /= 10 // it had a signal, and has nothing to report
	}
	pause(ctx, grace)
	return errLingers
}

// stayAttached returns why the process is out of reach, or else why its output could not be stored.
func (e *Engine) stayAttached(ctx context.Context, l *live, process string) (lost, err error) {
	for deadline := time.Now().Add(e.patience); ctx.Err() == nil; pause(ctx, e.retry) {
		conn, err := e.host.Attach(ctx, l.id, process)
		if err == nil {
			p := pump{Engine: e, live: l, conn: conn}
			if err = p.run(ctx); !errors.Is(err, errDetached) {
				return nil, err
			} else if p.welcomed {
				deadline = time.Now().Add(e.patience)
				continue
			}
		}
		if errors.Is(err, ErrNoProcess) || errors.Is(err, ErrNoSandbox) || errors.Is(err, ErrClosing) || time.Now().After(deadline) {
			return err, nil
		}
	}
	return context.Cause(ctx), nil
}

func (e *Engine) finish(ctx context.Context, l *live, t turn) error {
	var uncollected error
	if t.Process != "" {
		uncollected = e.host.Collect(ctx, l.id)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if errors.Is(uncollected, ErrClosing) {
		return uncollected
	}
	return e.inTurn(l, func(d *draft) {
		if uncollected != nil && d.Turn.Failure == nil {
			d.report(Failure{Message: uncollected.Error()}, "retrying") // after the next turn
		}
		d.endTurn()
	})
}
