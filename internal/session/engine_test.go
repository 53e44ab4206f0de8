//go:build linux

package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sbx/sbx/internal/stream"
)

const (
	begun  = "message:hi status_running "
	ended  = "usage status_idle:end_turn"
	waiter = "printf up; exec sleep 600"
	// asker logs each line of input, and asks for leave once.
	asker = `hear() { read -r line; echo "$line" >>heard; }
hear; hear
printf '{"type":"assistant","message":{"content":[{"type":"text","text":"a"}]}}\n{"type":"assis'
head -c 600000 /dev/zero | tr '\0' ' ' >&2
echo 'tant","message":{"content":[{"type":"text","text":"b"}]}}'
echo '` + question + `'
hear
case $line in *'"allow"'*) result=ran;; *) result=refused;; esac
echo '{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"c","content":"'$result'"}]}}'
echo '{"type":"result"}'
cat >>heard`
	asked = begun + "message:a message:b tool_use status_idle:requires_action "
)

func TestBreaksLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	for seed := range 8 {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			moves := rapid.SliceOfN(rapid.IntRange(0, 14), 40, 40).Example(seed)
			r := newRig(t, Claude, asker)
			shakeUntil := func(part string) {
				r.eventually(part, func() bool {
					if len(moves) > 0 {
						time.Sleep(time.Duration(moves[0]) * 200 * time.Microsecond)
						[]func(){r.restart, r.cut, r.cut}[moves[0]%3]()
						moves = moves[1:]
					}
					return strings.Contains(r.story(), part)
				})
			}
			r.send(message("hi"))
			shakeUntil("requires_action")
			r.restart()
			r.send(allow(eventID(id, 5)))
			shakeUntil("end_turn")
			r.ends(asked + "tool_confirmation status_running tool_result:ran " + ended)
			if heard, _ := os.ReadFile(r.dir + "/heard"); strings.Count(string(heard), "\n") != 3 {
				t.Fatalf("the agent heard %s", heard)
			}
		})
	}
}

func TestLongLineSurvivesRestartOutsideTheState(t *testing.T) {
	t.Parallel()
	r := newRig(t, Codex, `printf '{"type":"item.completed",'; head -c 1200000 /dev/zero | tr '\0' ' '
until [ -e go ]; do sleep 0.01; done
echo '"item":{"type":"agent_message","text":"a"}}'; printf '{"type":"turn.completed"}'`)
	number := func(query string) (n int) {
		r.must(r.engine.db.QueryRowContext(t.Context(), query).Scan(&n))
		return n
	}
	r.send(message("hi"))
	r.eventually("pieces", func() bool { return number(`SELECT count(*) FROM pieces`) > 0 })
	if size := number(`SELECT length(state) FROM sessions`); size > 2000 {
		t.Errorf("the state has %d bytes", size)
	}
	r.restart()
	r.must(os.WriteFile(r.dir+"/go", nil, 0o600))
	r.ends(begun + "message:a " + ended)
	if left := number(`SELECT count(*) FROM pieces`); left > 0 {
		t.Errorf("%d pieces are left", left)
	}
}

func TestClosingHostFailsNoTurn(t *testing.T) {
	for _, step := range []string{"prepare", "started", "attach", "collect"} {
		t.Run(step, func(t *testing.T) {
			var calls atomic.Int32
			r := newRig(t, Text, `read -r line; printf $line`, func(r *rig) {
				r.tune = func(e *Engine) { e.patience = 0 }
				r.before = func(_ context.Context, at string) error {
					if at == step && calls.Add(1) < 3 {
						return fmt.Errorf("wrapped: %w", ErrClosing)
					}
					return nil
				}
			})
			r.send(message("hi"))
			r.ends(begun + "message:hi " + ended)
		})
	}
}

func TestInterruptAtEachStep(t *testing.T) {
	for _, step := range []string{"prepare", "started", "attach"} {
		t.Run(step, func(t *testing.T) {
			var reached atomic.Bool
			r := newRig(t, Claude, `read -r line; read -r line; read -r line`, func(r *rig) {
				r.before = func(ctx context.Context, at string) error {
					if at == step && !reached.Swap(true) {
						<-ctx.Done()
					}
					return ctx.Err()
				}
			})
			r.send(message("hi"))
			r.eventually(step, reached.Load)
			r.send(message("dropped"), interrupt)
			r.restart()
			r.ends(begun + "message:dropped interrupt " + ended)
		})
	}
}

func TestInterruptWithItsMessageEndsIdle(t *testing.T) {
	r := newRig(t, Text, waiter)
	r.send(message("hi"), interrupt)
	r.ends("message:hi interrupt status_running " + ended)
}

func TestInterruptWhileParked(t *testing.T) {
	r := newRig(t, Claude, asker)
	r.send(message("hi"))
	r.await("requires_action")
	r.send(interrupt)
	r.ends(asked + "interrupt status_running tool_result:refused " + ended)
}

func TestInterruptEndsTurnWhoseGuestReadsNothing(t *testing.T) {
	attached := make(chan net.Conn, 1)
	r := newRig(t, Text, waiter, func(r *rig) {
		r.tune, r.serve = func(e *Engine) { e.grace = 0 }, func(conn net.Conn) { attached <- conn }
	})
	r.send(message("hi"))
	defer (<-attached).Close()
	r.send(interrupt)
	r.ends(begun + "interrupt " + ended)
}

func TestQuietTurnOutlastsPatience(t *testing.T) {
	var connections atomic.Int32
	r := newRig(t, Text, "true", func(r *rig) {
		r.tune = func(e *Engine) { e.patience = 0 }
		r.serve = func(conn net.Conn) {
			defer conn.Close()
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			_, _ = conn.Write(stream.Encode(stream.KindWelcome, stream.Welcome{}))
			if connections.Add(1) == 3 {
				_, _ = conn.Write(stream.NewFrame(stream.KindExit, []byte{0}))
			}
		}
	})
	r.send(message("hi"))
	r.ends(begun + ended)
}

func TestEndingASessionStopsItsAgent(t *testing.T) {
	for name, end := range map[string]func(*rig) error{
		"terminate": func(r *rig) error { return r.engine.Terminate(r.Context(), id, nil) },
		"delete":    func(r *rig) error { return r.engine.Delete(r.Context(), id) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Text, waiter)
			r.send(message("hi"))
			r.await("up")
			r.must(end(r))
			r.awaitNoProcess()
			if _, err := r.engine.Send(t.Context(), id, []Input{message("hi")}); err == nil {
				t.Error("it took a message")
			}
		})
	}
}

func TestAwaitEndsWithTheEngine(t *testing.T) {
	r := newRig(t, Text, waiter)
	r.send(message("hi"))
	r.engine.Stop()
	if _, err := r.engine.Await(t.Context(), id); !errors.Is(err, ErrClosing) {
		t.Fatal(err)
	}
}

func TestCrashLosesNoEvent(t *testing.T) {
	r := newRig(t, Codex, `echo '{"type":"item.completed","item":{"type":"agent_message","text":"a"}}'; echo oh >&2; exit 3`)
	r.send(message("hi"))
	r.ends(begun + "message:a error usage status_idle:retries_exhausted")
	if failure := r.summary().Failure; !strings.Contains(failure, "code 3") || !strings.HasSuffix(failure, "oh") {
		t.Error(failure)
	}
}

func TestQueue(t *testing.T) {
	r := newRig(t, Text, `read -r line; printf $line`)
	var many []Input
	for range MaxQueue + 2 {
		many = append(many, message("x"))
	}
	accepted, err := r.engine.Send(t.Context(), id, many)
	if refusal, ok := errors.AsType[*Refusal](err); !ok || refusal.Index != MaxQueue+1 || accepted != nil {
		t.Fatal(err)
	}
	r.send(message("a"), message("b"))
	r.ends("message:a message:b status_running message:a usage message:b " + ended)
}

func TestSlowReaderHoldsUpNobody(t *testing.T) {
	r := newRig(t, Text, `printf a`)
	r.must(r.engine.Note(t.Context(), id, eventOf("session.updated")))
	var readers, stuck sync.WaitGroup
	wake := make(chan struct{})
	const events = 7
	for range 10 { // more than the database has connections
		stuck.Add(1)
		readers.Go(func() {
			var last int64
			err := r.engine.Follow(t.Context(), id, 0, time.Hour, func(batch []Stored) error {
				if last == 0 {
					stuck.Done()
					<-wake
				}
				for _, event := range batch {
					if last++; event.Position != last {
						t.Errorf("event %d came as number %d", event.Position, last)
					}
				}
				return nil
			})
			if err != nil || last != events {
				t.Errorf("%d events, error %v", last, err)
			}
		})
	}
	stuck.Wait()
	r.send(message("hi"))
	r.ends("updated " + begun + "message:a " + ended)
	r.must(r.engine.Terminate(t.Context(), id, nil))
	close(wake)
	readers.Wait()
}
