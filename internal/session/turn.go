package session

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/stream"
)

// turn is one message, and the process that answers it.
type turn struct {
	// Message is the position of its event.
	Message int64   `json:"message"`
	Adapter Adapter `json:"adapter,omitempty"`
	// Starting says that a process may be there although Process is empty.
	Starting bool `json:"starting,omitempty"`
	// Process is empty until one has started, and it is given no input before.
	Process string `json:"process,omitempty"`

	// Output is the offset up to which the process's frames have become events.
	Output  uint64 `json:"output"`
	partial partial
	// Split holds the start of a character, for standard output and standard error.
	Split [2][]byte `json:"split,omitzero"`
	// Complaint is the end of standard error.
	Complaint []byte `json:"complaint,omitempty"`
	// Outbox holds the frames of input from the offset Input, until the process has them.
	Input      uint64         `json:"input"`
	Outbox     []stream.Frame `json:"outbox,omitempty"`
	InputEnded bool           `json:"input_ended,omitempty"`

	Calls []*call `json:"calls,omitempty"`
	// Asked is what the last idle event named.
	Asked []string `json:"asked,omitempty"`

	Interrupted bool `json:"interrupted,omitempty"`
	// Over says that the agent has no more to say, and Exited that its process needs no stopping.
	Over    bool     `json:"over,omitempty"`
	Exited  bool     `json:"exited,omitempty"`
	Refused bool     `json:"refused,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
}

// adapter speaks to one kind of agent. It keeps nothing itself.
type adapter interface {
	// command says how to start a turn of a conversation, which is empty for the first.
	command(setup Setup, conversation string) (command, env []string)
	// open gives a new process its message.
	open(d *draft, message []Block)
	// read makes events of output.
	read(d *draft, kind stream.Kind, output []byte)
}

func (a Adapter) speaker() adapter {
	switch a {
	case Claude:
		return claude{}
	case Codex:
		return codex{}
	default:
		return plain{}
	}
}

func (t *turn) write(input []byte) {
	for chunk := range slices.Chunk(input, stream.Chunk) {
		if !t.InputEnded {
			t.Outbox = append(t.Outbox, stream.NewFrame(stream.KindInput, chunk))
		}
	}
}

func (t *turn) endInput() {
	if !t.InputEnded {
		t.InputEnded, t.Outbox = true, append(t.Outbox, stream.NewFrame(stream.KindInputEnd, nil))
	}
}

func (d *draft) beginTurn() {
	if d.Turn == nil && len(d.Queue) > 0 {
		d.Turn, d.Queue, d.Failure = &turn{Message: d.Queue[0]}, d.Queue[1:], ""
	}
}

// settle ends every change: it starts a turn that is due, and says what the session now does.
func (d *draft) settle() {
	d.beginTurn()
	t := d.Turn
	switch d.InTurn = t != nil; {
	case t == nil:
	case t.parked():
		if waiting := t.unanswered(); !slices.Equal(waiting, t.Asked) || slices.ContainsFunc(d.added, isAnswer) {
			for _, c := range t.Calls {
				c.Announced = c.lacksAnswer()
			}
			t.Asked = waiting
			d.goIdle(StopReason{"requires_action", waiting})
		}
	default:
		if t.Asked = nil; d.Status == Idle {
			d.Status, d.RunningSince = Running, now()
			d.emit(eventOf(statusRunning))
		}
		if t.Adapter == Claude && !t.Interrupted {
			answerClaude(d)
		}
	}
}

func isAnswer(event Stored) bool {
	return event.Type == UserConfirmation || event.Type == UserCustomResult
}

func (d *draft) stopClock() {
	if d.Status == Running {
		d.Usage.ActiveSeconds += now().Sub(d.RunningSince).Seconds()
		d.RunningSince = now()
	}
}

func (d *draft) goIdle(reason StopReason) {
	d.stopClock()
	event := eventOf(statusIdle)
	d.Status, event.StopReason, event.StopDetails = Idle, &reason, json.RawMessage("null")
	d.emit(event)
}

// brief bounds a text that may quote the agent.
func brief(text string) string { return fmt.Sprintf("%.4000s", text) }

// report emits an error.
func (d *draft) report(failure Failure, retryStatus string) {
	event := eventOf(sessionError)
	failure.Type, failure.Message = cmp.Or(failure.Type, "unknown_error"), brief(failure.Message)
	failure.MCPServerName, failure.RetryStatus, event.Error = brief(failure.MCPServerName), Tag{retryStatus}, &failure
	d.emit(event)
}

// abort gives a turn up. The first cause stands.
func (d *draft) abort(format string, args ...any) {
	d.Turn.Over, d.Turn.partial = true, partial{}
	d.Turn.Failure = cmp.Or(d.Turn.Failure, &Failure{Message: fmt.Sprintf(format, args...)})
	d.Turn.endInput()
}

func (d *draft) exited(code int) {
	t := d.Turn
	t.Adapter.speaker().read(d, stream.KindExit, nil)
	if !t.Over && !t.Interrupted && (code != 0 || t.Adapter != Text) {
		complaint := strings.TrimSpace(strings.ToValidUTF8(string(t.Complaint), ""))
		d.abort("%s", strings.TrimSuffix(fmt.Sprintf("the agent ended with exit code %d before it had finished its turn: %s", code, complaint), ": "))
	}
	t.Over, t.Exited = true, true
}

// endTurn leaves the session running if a message waits.
func (d *draft) endTurn() {
	t, reason := d.Turn, "end_turn"
	for _, c := range slices.Clone(t.Calls) {
		d.closeCall(c.ID, []Block{TextBlock("The turn ended before this call had a result.")}, true)
	}
	if t.Refused {
		reason = "refusal"
	} else if t.Failure != nil {
		reason, d.Failure = "retries_exhausted", brief(t.Failure.Message)
		d.report(*t.Failure, "exhausted")
	}
	d.stopClock()
	d.Turns++
	usage := eventOf(sessionUsage)
	usage.Usage = new(d.Usage)
	d.emit(usage)
	if d.Turn = nil; len(d.Queue) == 0 {
		d.goIdle(StopReason{Type: reason})
	}
}

func (d *draft) terminate(failure *Failure) {
	if d.Status == Terminated {
		return
	}
	if failure != nil {
		d.Failure = brief(failure.Message)
		d.report(*failure, "terminal")
	} else if d.Turn != nil {
		d.Failure = "the session was ended during a turn"
	}
	d.stopClock()
	d.Status, d.Turn, d.Queue = Terminated, nil, nil
	d.emit(eventOf(statusTerminated))
}
