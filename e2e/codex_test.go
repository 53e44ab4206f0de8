package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"testing"
)

// responsesAPI is a model that runs one command with a tool, and then says so.
// It notes each request's body.
func responsesAPI(command string, bodies *transcript) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/v1/responses":
			http.NotFound(w, r)
			return
		case r.Method != http.MethodPost:
			// Codex tries a WebSocket first, and this status makes it give up at once.
			w.WriteHeader(http.StatusUpgradeRequired)
			return
		}
		request, _ := io.ReadAll(r.Body)
		bodies.add(request)
		type object = map[string]any
		item := object{"type": "message", "role": "assistant", "id": "msg_1", "content": []object{{"type": "output_text", "text": "The greeting is written."}}}
		if !bytes.Contains(request, []byte(`"call_id":"call_1"`)) {
			arguments, _ := json.Marshal(object{"cmd": command})
			item = object{"type": "function_call", "call_id": "call_1", "name": "exec_command", "arguments": string(arguments)}
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range []object{
			{"type": "response.created", "response": object{"id": "resp_1"}},
			{"type": "response.output_item.done", "item": item},
			{"type": "response.completed", "response": object{"id": "resp_1", "usage": object{"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}}},
		} {
			data, _ := json.Marshal(event)
			fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], data)
		}
	}
}

func TestCodexFinishesATurnWithAKeyItNeverSees(t *testing.T) {
	u := agentUser(t, "codex")
	u.must("policy", "deny", "network", "auth.openai.com,chatgpt.com")
	var bodies transcript
	model := u.internet().https(responsesAPI("echo hello from codex > greeting.txt", &bodies), "api.openai.com")
	key := newKey()
	u.setSecret("openai", key)
	prompt := []string{"exec", "Write a greeting."}
	var override []string
	if model.port != "443" {
		u.must("policy", "allow", "network", "api.openai.com:"+model.port)
		override = []string{"-c", fmt.Sprintf("openai_base_url=%q", model.url("api.openai.com")+"/v1")}
	}
	launch := append([]string{"run", "codex", "--"}, override...)
	turn := u.run(append(launch, prompt...)...)
	if turn.code != 0 {
		t.Fatal(turn)
	}
	equal(t, "codex's answer", turn.stdout, "The greeting is written.\n")
	equal(t, "the file", readFile(t, filepath.Join(u.work, "greeting.txt")), "hello from codex\n")
	for _, request := range model.seen() {
		equal(t, "the key at the API", request.Header.Get("Authorization"), "Bearer "+key)
	}
	contains(t, bodies.String(), "function_call_output", profileHeading)
	box := u.sandboxes()[0]
	u.noTrace(box, key, turn.stdout+turn.stderr)

	u.must("recreate", box.Name, "--yes")
	before := len(bodies.String())
	u.must(append(launch, "exec", "resume", "--last", "And again.")...)
	contains(t, bodies.String()[before:], "Write a greeting.", "And again.")
}
