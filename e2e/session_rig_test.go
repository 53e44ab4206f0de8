package e2e

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/session"
)

type toolCall struct {
	Name  string         `json:"name"`
	Input map[string]any `json:"input"`
}

// calling is a message that has obedientModel make these calls at once.
func calling(calls ...toolCall) string {
	text, _ := json.Marshal(calls)
	return "CALL " + string(text)
}

func bashCall(command string) toolCall { return toolCall{"Bash", map[string]any{"command": command}} }

// obedientModel makes the calls that a message asks for, and then repeats their
// results. It fails on FAIL, never answers HANG, and otherwise says "Heard".
func obedientModel(bodies *transcript) http.HandlerFunc {
	type object = map[string]any
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || r.URL.Path != "/v1/messages" {
			http.NotFound(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		bodies.add(body)
		order, results := lastOrder(body)
		var calls []toolCall
		switch _ = json.Unmarshal([]byte(strings.TrimPrefix(order, "CALL ")), &calls); order {
		case "HANG":
			<-r.Context().Done()
			return
		case "FAIL":
			http.Error(w, `{"type":"error","error":{"type":"invalid_request_error","message":"told to fail"}}`, http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		send := func(event object) {
			data, _ := json.Marshal(event)
			fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], data)
		}
		block := func(i int, start, delta object) {
			send(object{"type": "content_block_start", "index": i, "content_block": start})
			send(object{"type": "content_block_delta", "index": i, "delta": delta})
			send(object{"type": "content_block_stop", "index": i})
		}
		send(object{"type": "message_start", "message": object{
			"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "model": "stand-in", "content": []any{}, "usage": object{"input_tokens": 10, "output_tokens": 1},
		}})
		stop := "tool_use"
		for i, call := range calls {
			input, _ := json.Marshal(call.Input)
			block(i, object{"type": "tool_use", "id": "toolu_" + rand.Text(), "name": call.Name, "input": object{}}, object{"type": "input_json_delta", "partial_json": string(input)})
		}
		if len(calls) == 0 {
			stop = "end_turn"
			block(0, object{"type": "text", "text": ""}, object{"type": "text_delta", "text": strings.Join(append([]string{"Heard"}, results...), " ")})
		}
		send(object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": object{"output_tokens": 5}})
		send(object{"type": "message_stop"})
	}
}

// lastOrder reads what followed the model's last message, without Claude's own reminders.
func lastOrder(body []byte) (order string, results []string) {
	type block struct {
		Type, Text string
		Content    json.RawMessage
	}
	blocksOf := func(content json.RawMessage) (blocks []block) {
		if text := ""; json.Unmarshal(content, &text) == nil {
			return []block{{Type: "text", Text: text}}
		}
		_ = json.Unmarshal(content, &blocks)
		return blocks
	}
	var request struct {
		Messages []struct {
			Role    string
			Content json.RawMessage
		}
	}
	_ = json.Unmarshal(body, &request)
	for _, message := range request.Messages {
		if message.Role == "assistant" {
			order, results = "", nil
		}
		for _, b := range blocksOf(message.Content) {
			if inner := blocksOf(b.Content); b.Type == "tool_result" && len(inner) > 0 {
				first, _, _ := strings.Cut(inner[0].Text, "\n")
				results = append(results, first)
			} else if message.Role == "user" && b.Type == "text" && !strings.HasPrefix(b.Text, "<") {
				order = strings.TrimSpace(b.Text)
			}
		}
	}
	return order, results
}

// claudeService has a key for the model, and returns the variables that lead Claude to it.
func claudeService(t *testing.T) (u *user, n *internet, bodies *transcript, variables string) {
	u, bodies, variables = newUser(t), new(transcript), "{}"
	needTemplate(t, "claude")
	n = u.internet()
	model := n.https(obedientModel(bodies), "api.anthropic.com", "console.anthropic.com", "mcp-proxy.anthropic.com", "claude.ai", "claude.com", "platform.claude.com")
	u.setSecret("anthropic", newKey())
	if model.port != "443" {
		u.must("policy", "allow", "network", "api.anthropic.com:"+model.port)
		variables = fmt.Sprintf(`{"ANTHROPIC_BASE_URL": %q}`, model.url("api.anthropic.com"))
	}
	return u, n, bodies, variables
}

// service is the /v1 API, as a program with a key sees it.
type service struct {
	*user
	url, key string
}

func (u *user) service() service {
	c := u.serveAPI("program")
	return service{u, c.URL, c.Key}
}

func (s service) request(route, contentType string, body io.Reader, header ...string) *http.Response {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Minute)
	s.t.Cleanup(cancel)
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, body)
	check(s.t, err)
	for header = append(header, "X-Api-Key", s.key, "Content-Type", contentType); len(header) > 0; header = header[2:] {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(request)
	check(s.t, err)
	s.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// call fills the body in as Sprintf does.
func (s service) call(status int, route, body string, args ...any) string {
	s.t.Helper()
	response := s.request(route, "application/json", strings.NewReader(fmt.Sprintf(body, args...)))
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if check(s.t, err); response.StatusCode != status {
		s.t.Fatalf("%s: %s %s", route, response.Status, answer)
	}
	return string(answer)
}

func (s service) add(kind, body string, args ...any) (id string) {
	s.t.Helper()
	return decode[struct{ ID string }](s.t, s.call(http.StatusOK, "POST /v1/"+kind, body, args...)).ID
}

// talk is a session, and a place in its events.
type talk struct {
	service
	id, sandbox, last string
}

// begin takes the fields of an agent, an environment and a session, each without its braces.
func (s service) begin(agent, environment, more string) *talk {
	s.t.Helper()
	with := func(fields string) string { return strings.TrimSuffix(", "+fields, ", ") }
	id := s.add("sessions", `{"agent": %q, "environment_id": %q%s}`,
		s.add("agents", `{"name": "a", "model": "default"%s}`, with(agent)), s.add("environments", `{"name": "e"%s}`, with(environment)), with(more))
	return &talk{s, id, "session-" + strings.TrimPrefix(id, "sesn_"), "0"}
}

func (c *talk) send(events string, args ...any) {
	c.t.Helper()
	c.call(http.StatusOK, "POST /v1/sessions/"+c.id+"/events", `{"events": [`+events+`]}`, args...)
}

func (c *talk) say(text string) {
	c.t.Helper()
	c.send(`{"type": "user.message", "content": [{"type": "text", "text": %q}]}`, text)
}

// until reads on to an event of a type, and returns it with a line for each event on the way.
func (c *talk) until(kind string) (last session.Event, story string) {
	c.t.Helper()
	response := c.request("GET /v1/sessions/"+c.id+"/events/stream", "", nil, "Last-Event-ID", c.last)
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for lines.Buffer(nil, 8<<20); lines.Scan(); {
		data, ok := strings.CutPrefix(lines.Text(), "data: ")
		if !ok || strings.Contains(data, `{"type":"ping"}`) {
			continue
		}
		last = decode[session.Event](c.t, data)
		words := []string{last.Type, last.MCPServerName, last.Name, last.EvaluatedPermission}
		if last.StopReason != nil {
			words = append(words, last.StopReason.Type)
		} else if last.Error != nil {
			words = append(words, last.Error.Type, last.Error.RetryStatus.Type, last.Error.Message)
		} else if len(last.Content) > 0 && last.Content[0].Text != nil && last.Type != session.UserMessage {
			words = append(words, *last.Content[0].Text)
		}
		if c.last, story = last.ID, story+strings.Join(strings.Fields(strings.Join(words, " ")), " ")+"\n"; last.Type == kind {
			return last, story
		}
	}
	c.t.Fatalf("no %s (%s, %v) after:\n%s", kind, response.Status, lines.Err(), story)
	return last, story
}

// idle returns the calls that wait, once the story up to there has these words.
func (c *talk) idle(words ...string) (waiting []string) {
	c.t.Helper()
	last, story := c.until("session.status_idle")
	contains(c.t, story, words...)
	return last.StopReason.EventIDs
}

func (c *talk) turn(message string, words ...string) (waiting []string) {
	c.t.Helper()
	c.say(message)
	return c.idle(words...)
}
