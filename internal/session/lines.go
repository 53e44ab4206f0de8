package session

import (
	"bytes"
	"encoding/json"

	"github.com/sbx/sbx/internal/stream"
)

const (
	// MaxLineBytes bounds one line of an agent's JSON.
	MaxLineBytes   = 32 << 20
	complaintBytes = 2000
)

// readLines gives each line of JSON to handle. Other lines count as complaints,
// as a wrapper script's would.
func readLines[Line any](d *draft, kind stream.Kind, output []byte, handle func(*draft, Line)) {
	t := d.Turn
	if kind == stream.KindStderr {
		t.complain(output)
		return
	}
	for piece := range bytes.Lines(output) {
		if t.Partial = append(t.Partial, piece...); len(t.Partial) > MaxLineBytes {
			d.abort("the agent wrote a line longer than the limit of %d MiB", MaxLineBytes>>20)
		}
		if piece[len(piece)-1] == '\n' {
			endLine(d, handle)
		}
	}
	if kind == stream.KindExit {
		endLine(d, handle)
	}
}

func endLine[Line any](d *draft, handle func(*draft, Line)) {
	text := bytes.ToValidUTF8(d.Turn.Partial, []byte("\uFFFD"))
	var line Line
	if d.Turn.Partial = nil; !json.Valid(text) {
		d.Turn.complain(text)
	} else if !d.Turn.Over {
		_ = json.Unmarshal(text, &line) // a field of an unexpected type is left out
		handle(d, line)
	}
}

func (t *turn) complain(text []byte) {
	t.Complaint = append(t.Complaint, text...)
	t.Complaint = t.Complaint[max(0, len(t.Complaint)-complaintBytes):]
}

func (d *draft) say(text string) {
	if text != "" {
		d.emit(Event{Input: Input{Type: agentMessage, Content: []Block{TextBlock(text)}}})
	}
}

func marshal(value any) []byte {
	text, _ := json.Marshal(value) // it is made of what was parsed
	return text
}
