package session

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sbx/sbx/internal/stream"
)

const question = `{"type":"control_request","request_id":"q","request":{"subtype":"can_use_tool","tool_name":"Bash","tool_use_id":"c","input":{}}}`

var interrupt = Input{Type: UserInterrupt}

func message(text string) Input { return Input{Type: UserMessage, Content: []Block{TextBlock(text)}} }
func allow(event string) Input {
	return Input{Type: UserConfirmation, ToolUseID: event, Result: "allow"}
}

// tell gives each event a word.
func tell(events []Event) string {
	var words []string
	for _, event := range events {
		_, word, _ := strings.Cut(event.Type, ".")
		if event.StopReason != nil {
			word += ":" + event.StopReason.Type
		} else if text := textOf(event.Content); text != "" {
			word += ":" + text
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func drafted(adapter Adapter) *draft {
	return &draft{state: &state{Summary: Summary{Status: Running}, Turn: &turn{Adapter: adapter}}, config: Config{Builtin: map[string]Policy{"bash": Ask}}}
}

func (d *draft) hear(lines string) {
	d.Turn.Adapter.speaker().read(d, stream.KindStdout, []byte(lines+"\n"))
	d.settle()
}

func (d *draft) verdicts(behavior string) int {
	return bytes.Count(slices.Concat(d.Turn.Outbox...), []byte(`"behavior":"`+behavior))
}

// checked returns the events, which like the state must be fit to store.
func (d *draft) checked(t *testing.T) []Event {
	events := make([]Event, len(d.added))
	for i, stored := range d.added {
		if err := json.Unmarshal(stored.Body, &events[i]); err != nil || !utf8.Valid(stored.Body) || bytes.ContainsAny(stored.Body, "\r\n") {
			t.Fatalf("event %q: %v", stored.Body, err)
		}
	}
	if err := json.Unmarshal(marshal(d.state), new(state)); err != nil || min(d.Usage.InputTokens, d.Usage.OutputTokens) < 0 {
		t.Fatalf("usage %v, error %v", d.Usage, err)
	}
	return events
}

func TestPartialAnswersKeepATurnParked(t *testing.T) {
	d := drafted(Claude)
	d.hear(question + "\n" + strings.NewReplacer(`"q"`, `"r"`, `"c"`, `"d"`).Replace(question))
	first, second := d.Turn.Asked[0], d.Turn.Asked[1]
	if d.take(allow(first)) != "" || d.take(allow(first)) == "" || d.take(message("x")) == "" || d.take(allow("other")) == "" {
		t.Fatal("a wrong refusal")
	}
	if d.settle(); !slices.Equal(d.Turn.Asked, []string{second}) || d.Status != Idle || len(d.Turn.Outbox) > 0 {
		t.Fatalf("%+v", d.Turn)
	}
	d.take(Input{Type: UserConfirmation, ToolUseID: second, Result: "deny"})
	if d.settle(); d.Status != Running || d.verdicts("allow") != 1 || d.verdicts("deny") != 1 {
		t.Fatalf("%q", d.Turn.Outbox)
	}
	if d.hear(question); d.verdicts("allow") != 1 {
		t.Error("an approval was used twice")
	}
}

func TestHostileOutputFailsTheTurn(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	var calls strings.Builder
	for i := range maxCalls + 1 {
		fmt.Fprintf(&calls, `{"type":"tool_use","id":"%d"},`, i)
	}
	for name, output := range map[string]string{
		"line":        strings.Repeat(" ", MaxLineBytes),
		"call ID":     strings.Replace(question, `"c"`, `"`+long+`"`, 1),
		"question ID": strings.Replace(question, `"q"`, `"`+long+`"`, 1),
		"depth":       strings.Replace(question, "{}", strings.Repeat("[", 9998)+strings.Repeat("]", 9998), 1),
		"values":      `{"type":"user","message":{"content":[` + strings.Repeat("0,", maxValues) + `0]}}`,
		"calls":       `{"type":"assistant","message":{"content":[` + calls.String() + `{}]}}`,
		"failure":     `{"type":"result","is_error":true,"usage":{"input_tokens":-1},"result":"` + long + `"}`,
	} {
		d := drafted(Claude)
		d.hear(output)
		if d.checked(t); d.Turn.Failure == nil || len(marshal(d.state)) >= len(long) {
			t.Errorf("%s: failure %.100v, and a state of %d bytes", name, d.Turn.Failure, len(marshal(d.state)))
		}
	}
}

func TestWaitingQuestionsAreBounded(t *testing.T) {
	large := make([]byte, MaxLineBytes)
	for _, full := range []*turn{{Calls: []*call{{Arguments: large}}}, {Outbox: []stream.Frame{large, large, large, large}}} {
		d := drafted(Claude)
		d.Turn = full
		if (claude{}).read(d, stream.KindStdout, []byte(question+"\n")); full.Failure == nil {
			t.Error("another question was taken")
		}
	}
}

func TestOnlyWhatMayBeAnEventIsUrgent(t *testing.T) {
	for _, lines := range []bool{false, true} {
		for _, size := range []int{1, stream.Chunk} {
			p := pump{welcomed: true, lines: lines}
			if urgent, _ := p.note(stream.NewFrame(stream.KindStdout, make([]byte, size))); urgent == lines {
				t.Errorf("lines %v, %d bytes: urgent is %v", lines, size, urgent)
			}
		}
	}
}

// fuzzLines demands the same events however the output is cut into frames.
func fuzzLines(f *testing.F, adapter Adapter, seeds ...string) {
	f.Add([]byte(strings.Join(seeds, "\n")), uint8(3))
	f.Fuzz(func(t *testing.T, output []byte, size uint8) {
		story := func(size int) string {
			d := drafted(adapter)
			for piece := range slices.Chunk(output, size) {
				adapter.speaker().read(d, stream.KindStdout, piece)
			}
			d.exited(0)
			d.settle()
			d.checked(t)
			d.endTurn()
			return tell(d.checked(t))
		}
		if whole, cut := story(len(output)+1), story(int(size)+1); whole != cut {
			t.Fatalf("%q is not %q", cut, whole)
		}
	})
}

func FuzzClaude(f *testing.F) {
	fuzzLines(f, Claude, question, `{"type":"assistant","message":{"content":[{"type":"text","text":"é"}]}}`,
		`{"type":"control_request","request":{"subtype":"mcp_message","message":{"id":1,"method":"tools/list"}}}`,
		`{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"c","content":[{"type":"image","source":{}}]}]}}`, `{"type":"result"}`)
}

func FuzzCodex(f *testing.F) {
	fuzzLines(f, Codex, `{"type":"thread.started","thread_id":"t"}`,
		`{"type":"item.completed","item":{"id":"1","type":"mcp_tool_call","arguments":{},"result":{"content":[1]}}}`,
		`{"type":"turn.completed","usage":{"cached_input_tokens":1}}`)
}

func FuzzText(f *testing.F) {
	f.Add("aé€😀", uint8(0), true)
	f.Add("aé€😀\xf0", uint8(1), false)
	f.Fuzz(func(t *testing.T, output string, size uint8, stderr bool) {
		d, said := drafted(Text), ""
		for piece := range slices.Chunk([]byte(output), int(size)+1) {
			plain{}.read(d, map[bool]stream.Kind{false: stream.KindStdout, true: stream.KindStderr}[stderr], piece)
		}
		d.exited(0)
		for _, event := range d.checked(t) {
			said += textOf(event.Content)
		}
		if said != string([]rune(output)) {
			t.Fatalf("%q became %q", output, said)
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte(slices.Concat(stream.Encode(stream.KindWelcome, stream.Welcome{}), stream.NewFrame(stream.KindStdout, []byte(question+"\n")),
		stream.Encode(stream.KindAck, uint64(70)), stream.NewFrame(stream.KindExit, nil))))
	f.Fuzz(func(t *testing.T, wire []byte) {
		p, d := pump{}, drafted(Claude)
		claude{}.open(d, nil)
		for reader := stream.NewReader(bytes.NewReader(wire)); ; {
			frame, err := reader.Next()
			if err == nil {
				_, err = p.note(bytes.Clone(frame))
			}
			if err != nil {
				break
			}
		}
		p.apply(d)
		once := len(d.checked(t))
		if p.apply(d); len(d.added) != once && p.received >= p.acknowledged {
			t.Fatal("a replay added events")
		}
	})
}
