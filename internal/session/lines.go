package session

import (
	"bytes"
	"encoding/json"

	"github.com/sbx/sbx/internal/stream"
)

const (
	// MaxLineBytes bounds one line of an agent's JSON.
	MaxLineBytes = 32 << 20
	// A value costs far more memory parsed than written, and the decoder has a limit on depth that events must stay under.
	maxValues, maxDepth = 200_000, 500
	complaintBytes      = 2000
)

// partial is the output after the last whole line. It is stored in pieces, apart
// from the state, so that a long line is written once.
type partial struct {
	text   []byte
	stored int
}

// readLines gives each line of JSON to handle. Other lines count as complaints,
// as a wrapper script's would.
func readLines[Line any](d *draft, kind stream.Kind, output []byte, handle func(*draft, Line)) {
	t := d.Turn
	if kind == stream.KindStderr {
		t.complain(output)
		return
	}
	for piece := range bytes.Lines(output) {
		if t.Over {
			return
		}
		if t.partial.text = append(t.partial.text, piece...); len(t.partial.text) > MaxLineBytes {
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
	text := bytes.ToValidUTF8(d.Turn.partial.text, []byte("\uFFFD"))
	var line Line
	if d.Turn.partial = (partial{}); !json.Valid(text) {
		d.Turn.complain(text)
	} else if tooIntricate(text) {
		d.abort("the agent wrote a line beyond the limits of %d values and %d levels", maxValues, maxDepth)
	} else if !d.Turn.Over {
		_ = json.Unmarshal(text, &line) // a field of an unexpected type is left out
		handle(d, line)
	}
}

// tooIntricate takes valid JSON.
func tooIntricate(text []byte) bool {
	values, depth, quoted := 0, 0, false
	for at := 0; at < len(text) && values <= maxValues && depth <= maxDepth; at++ {
		switch c := text[at]; {
		case c == '\\':
			at++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == ',':
			values++
		case c == '[' || c == '{':
			values, depth = values+1, depth+1
		case c == ']' || c == '}':
			depth--
		}
	}
	return values > maxValues || depth > maxDepth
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
