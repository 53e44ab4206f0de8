package chat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sbx/sbx/internal/api"
)

// scripted adds the next batch of events for each one that it is sent. Its
// first stream ends after two events, as if the daemon were restarted.
func scripted(t *testing.T, batches ...[]string) (c *Conversation, answer, received *strings.Builder) {
	var lock sync.Mutex
	var events []string
	answer, received = new(strings.Builder), new(strings.Builder)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		lock.Lock()
		defer lock.Unlock()
		if r.Method == http.MethodPost {
			_, _ = io.Copy(received, r.Body)
			fmt.Fprintf(w, `{"data": [{"id": "%d"}]}`, len(events)+1)
			events, batches = append(events, batches[0]...), batches[1:]
			return
		}
		after, _ := strconv.Atoi(r.Header.Get("Last-Event-ID"))
		for i := after; i < len(events) && (i < 2 || after > 0); i++ {
			fmt.Fprintf(w, ": ping\n\nevent: any\ndata: {\"id\": \"%d\", %s}\n\n", i+1, events[i])
		}
	}))
	t.Cleanup(server.Close)
	client := api.NewClient(func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	})
	return &Conversation{Client: client, Session: "s", Answer: answer, Note: t.Logf}, answer, received
}

const (
	message = `"type": "user.message"`
	ended   = `"type": "session.status_idle", "stop_reason": {"type": "end_turn"}`
)

func says(text string) string {
	return `"type": "agent.message", "content": [{"text": "` + text + `"}]`
}

func TestTurnWithCallsResumesItsStream(t *testing.T) {
	c, answer, received := scripted(t,
		[]string{message, says("one"), `"type": "agent.tool_use", "name": "bash", "evaluated_permission": "ask"`, `"type": "agent.custom_tool_use", "name": "look"`,
			`"type": "session.status_idle", "stop_reason": {"type": "requires_action", "event_ids": ["3", "4"]}`},
		[]string{`"type": "user.custom_tool_result", "custom_tool_use_id": "4"`, `"type": "session.status_idle", "stop_reason": {"type": "requires_action", "event_ids": ["3"]}`},
		[]string{`"type": "user.tool_confirmation", "tool_use_id": "3"`, says("tw"), says("o"), ended})
	c.Decide = func(context.Context, api.SessionEvent) (bool, error) { return false, ErrUndecided }
	if err := errors.Join(c.Say(t.Context(), "go"), c.Finish(t.Context())); !errors.Is(err, ErrUndecided) || len(c.Waiting()) != 1 || c.Waiting()[0].Name != "bash" {
		t.Fatalf("%v, with %v waiting", err, c.Waiting())
	}
	c.Decide = func(context.Context, api.SessionEvent) (bool, error) { return true, nil }
	if err := c.Finish(t.Context()); err != nil || answer.String() != "one\ntwo\n" || c.Busy() {
		t.Fatalf("%v, after the answer %q", err, answer)
	}
	for _, want := range []string{`"custom_tool_use_id":"4","is_error":true`, `"result":"allow","tool_use_id":"3"`} {
		if strings.Count(received.String(), want) != 1 {
			t.Errorf("want %s once in %s", want, received)
		}
	}
}

func TestTurnThatFails(t *testing.T) {
	for want, last := range map[string][]string{
		"broken":  {`"type": "session.error", "error": {"message": "broken"}`, `"type": "session.status_idle", "stop_reason": {"type": "retries_exhausted"}`},
		"refusal": {`"type": "session.status_idle", "stop_reason": {"type": "refusal"}`},
		"ended":   {`"type": "session.deleted"`},
	} {
		c, _, _ := scripted(t, append([]string{message}, last...))
		if err := errors.Join(c.Say(t.Context(), "go"), c.Finish(t.Context())); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
