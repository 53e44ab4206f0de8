//go:build linux

package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/guest/process"
	"github.com/sbx/sbx/internal/guest/protocol"
)

const id = "sesn_test"

// rig is an engine with one session, and its [Host], whose agent is a shell script.
type rig struct {
	*testing.T
	engine *Engine
	dir    string
	table  *process.Table
	setup  Setup
	// tune sees each new engine, and before each call of the host, which it may fail.
	tune   func(*Engine)
	before func(ctx context.Context, step string) error
	// serve, if set, stands in for the guest's side of a connection.
	serve func(net.Conn)

	mu   sync.Mutex
	conn net.Conn
}

func newRig(t *testing.T, adapter Adapter, script string, options ...func(*rig)) *rig {
	t.Helper()
	r := &rig{T: t, dir: t.TempDir(), tune: func(*Engine) {}, before: func(context.Context, string) error { return nil }}
	program := r.dir + "/" + string(adapter)
	r.must(errors.Join(os.Mkdir(r.dir+"/etc", 0o755),
		os.WriteFile(r.dir+"/etc/passwd", fmt.Appendf(nil, "agent:x:%d:%d::/:/bin/sh\n", os.Getuid(), os.Getgid()), 0o644),
		os.WriteFile(program, []byte("#!/bin/sh\ncd "+r.dir+"\n"+script), 0o755)))
	r.table = process.NewTable(r.dir, nil, false)
	r.setup = Setup{Command: []string{program}, Config: Config{Builtin: map[string]Policy{"bash": Ask}}}
	for _, option := range options {
		option(r)
	}
	r.open()
	r.must(r.engine.Create(t.Context(), id))
	t.Cleanup(func() {
		r.must(r.engine.Close())
		r.table.Shutdown(time.Second)
	})
	return r
}

func (r *rig) must(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) open() {
	engine, err := Open(r.Context(), r.dir+"/sessions.db", r, slog.New(slog.DiscardHandler))
	r.must(err)
	r.engine, engine.retry, engine.grace = engine, time.Millisecond, time.Hour
	r.tune(engine)
	r.must(engine.Resume(r.Context()))
}

func (r *rig) restart() {
	r.must(r.engine.Close())
	r.open()
}

func (r *rig) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conn != nil {
		_ = r.conn.Close()
	}
}

func (r *rig) Prepare(ctx context.Context, _ string, message []Block) (Setup, error) {
	setup := r.setup
	setup.Message = message
	return setup, r.before(ctx, "prepare")
}

func (r *rig) Start(ctx context.Context, _ string, p Process) (started string, err error) {
	for _, other := range r.table.List() {
		if other.Label == p.Label {
			started = other.ID
		}
	}
	if started == "" {
		started, err = r.table.Start(protocol.ProcessSpec{Command: p.Command, Env: p.Env, Label: p.Label, Stdin: true, Supervised: true})
	}
	return started, errors.Join(err, r.before(ctx, "started"), ctx.Err())
}

func (r *rig) Attach(ctx context.Context, _, started string) (io.ReadWriteCloser, error) {
	p, err := r.table.Find(started)
	if err != nil {
		return nil, ErrNoProcess
	} else if err := r.before(ctx, "attach"); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	near, far := net.Pipe()
	if r.conn = near; r.serve != nil {
		go r.serve(far)
	} else {
		go p.Serve(far)
	}
	return near, nil
}

func (r *rig) Stop(_ context.Context, _, started string) error { return r.table.Kill(started) }

func (r *rig) Collect(ctx context.Context, _ string) error { return r.before(ctx, "collect") }

func (r *rig) send(inputs ...Input) {
	r.Helper()
	_, err := r.engine.Send(r.Context(), id, inputs)
	r.must(err)
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("no %s after: %.2000s", what, r.story())
		}
	}
}

func (r *rig) events() (all []Event) {
	for more := true; more; {
		var batch []Stored
		var err error
		batch, more, err = r.engine.Events(r.Context(), id, Query{After: int64(len(all)), Limit: batchEvents})
		r.must(err)
		for _, stored := range batch {
			var event Event
			r.must(json.Unmarshal(stored.Body, &event))
			all = append(all, event)
		}
	}
	return all
}

func (r *rig) story() string { return tell(r.events()) }

func (r *rig) await(part string) {
	r.Helper()
	r.eventually(part, func() bool { return strings.Contains(r.story(), part) })
}

func (r *rig) summary() Summary {
	summary, err := r.engine.Summary(r.Context(), id)
	r.must(err)
	return summary
}

// ends checks the whole story, once there is no turn, and that no process is left.
func (r *rig) ends(want string) {
	r.Helper()
	r.eventually("end", func() bool { return !r.summary().InTurn })
	if got := r.story(); got != want {
		r.Fatalf("got  %.2000s\nwant %.2000s", got, want)
	}
	r.awaitNoProcess()
}

func (r *rig) awaitNoProcess() {
	r.Helper()
	r.eventually("end of the process", func() bool {
		for _, p := range r.table.List() {
			if !p.Exited {
				return false
			}
		}
		return true
	})
}
