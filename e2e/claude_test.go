package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// messagesAPI is a model that writes one file with a tool, and then says so.
func messagesAPI(file, content string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || r.URL.Path != "/v1/messages" {
			http.NotFound(w, r)
			return
		}
		request, _ := io.ReadAll(r.Body)
		type object = map[string]any
		block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": "The greeting is written."}, "end_turn"
		if bytes.Contains(request, []byte(`"name":"Write"`)) && !bytes.Contains(request, []byte(`"tool_use_id"`)) {
			input, _ := json.Marshal(object{"file_path": file, "content": content})
			block = object{"type": "tool_use", "id": "toolu_1", "name": "Write", "input": object{}}
			delta, stop = object{"type": "input_json_delta", "partial_json": string(input)}, "tool_use"
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range []object{
			{"type": "message_start", "message": object{
				"id": "msg_" + stop, "type": "message", "role": "assistant", "model": "stand-in", "content": []any{},
				"usage": object{"input_tokens": 1, "output_tokens": 1},
			}},
			{"type": "content_block_start", "index": 0, "content_block": block},
			{"type": "content_block_delta", "index": 0, "delta": delta},
			{"type": "content_block_stop", "index": 0},
			{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": object{"output_tokens": 1}},
			{"type": "message_stop"},
		} {
			data, _ := json.Marshal(event)
			fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], data)
			w.(http.Flusher).Flush()
		}
	}
}

// claudeUser has a key, and a stand-in at every host that the kits allow by name.
func claudeUser(t *testing.T) (u *user, model *site, key string, run []string) {
	u = newUser(t)
	teamConfig, err := filepath.Abs("../examples/team-config")
	check(t, err)
	model, key, run = u.prepareClaude(u.internet(), teamConfig)
	return u, model, key, run
}

func (u *user) prepareClaude(n *internet, teamConfig string) (model *site, key string, run []string) {
	needTemplate(u.t, "claude")
	model = n.https(messagesAPI(filepath.Join(u.work, "greeting.txt"), "hello from claude\n"),
		"api.anthropic.com", "console.anthropic.com", "mcp-proxy.anthropic.com", "claude.ai", "claude.com", "platform.claude.com")
	u.must("policy", "deny", "network", "github.com,**.github.com,**.githubusercontent.com,**.npmjs.org")
	key = newKey()
	u.setSecret("anthropic", key)
	run = []string{"run", "claude", "--kit", teamConfig}
	if model.port != "443" {
		u.must("policy", "allow", "network", "api.anthropic.com:"+model.port)
		run = append(run, "-e", "ANTHROPIC_BASE_URL="+model.url("api.anthropic.com"))
	}
	return model, key, run
}

func TestClaudeFinishesATurnWithAKeyItNeverSees(t *testing.T) {
	u, model, key, run := claudeUser(t)
	turn := u.run(append(run, "--yes", "--", "-p", "Write a greeting.")...)
	if turn.code != 0 {
		t.Fatal(turn)
	}
	equal(t, "claude's answer", turn.stdout, "The greeting is written.\n")
	equal(t, "the file", readFile(t, filepath.Join(u.work, "greeting.txt")), "hello from claude\n")
	posts := 0
	for _, request := range model.seen() {
		if request.Method == http.MethodPost {
			posts++
			equal(t, "the key at the API", request.Header.Get("X-Api-Key"), key)
		}
	}
	if posts < 2 {
		t.Errorf("the API saw %d requests, not the turn and the tool's result", posts)
	}
	box := u.sandboxes()[0]
	equal(t, "the sandbox's name", box.Name, "claude-my-projet")
	equal(t, "the variable", u.sh(box.Name, "echo $ANTHROPIC_API_KEY"), "proxy-managed")
	contains(t, u.sh(box.Name, "team-check; cat ../CLAUDE.md ../kits-memory/team-config.md"), "team-check:", "## Kits", "# Team rules")
	u.noTrace(box, key, turn.stdout+turn.stderr)

	u.must("recreate", box.Name, "--yes")
	u.must(append(run, "--", "--continue", "-p", "And again.")...)
	contains(t, u.sh(box.Name, "grep -l 'And again' ~/.claude/projects/*/*.jsonl | xargs cat"), "Write a greeting.")
}

func TestClaudeOpensAtItsPromptInATerminal(t *testing.T) {
	u, _, _, run := claudeUser(t)
	screen := u.terminal(40, 120, append(run, "--yes")...)
	screen.expect("bypass")
	screen.send("Write a greeting.")
	screen.expect("greeting.")
	screen.send("\r")
	screen.expect("written.")
	equal(t, "the file", readFile(t, filepath.Join(u.work, "greeting.txt")), "hello from claude\n")
	screen.send("/exit")
	screen.expect("/exit")
	screen.send("\r")
	equal(t, "exit code", screen.wait(), 0)
}

// noTrace searches all that a sandbox holds, and all that sbx stores and
// prints, for a key.
func (u *user) noTrace(box listed, key string, printed string) {
	t := u.t
	t.Helper()
	forms := []string{key, base64.StdEncoding.EncodeToString([]byte(key))[:40]}
	search := func(where, text string) {
		for _, form := range forms {
			if strings.Contains(text, form) {
				t.Errorf("the key is in %s", where)
			}
		}
	}
	search("sbx's output", printed+u.must("secret", "ls", "--json")+u.must("policy", "log", "--json")+u.must("ls", "--json"))

	// The patterns go in through stdin, into memory, so that the search does
	// not plant them. It must find the one file that holds the canary.
	canary := newKey()
	u.pipe(canary, "exec", "-i", box.Name, "sh", "-c", "cat > ~/.canary")
	found := u.pipe(strings.Join(append(forms, canary), "\n"), "exec", "-i", "-u", "root", box.Name,
		"grep", "-rlaFs", "-f", "-", "--exclude-dir=proc", "--exclude-dir=sys", "--devices=skip", "/")
	equal(t, "files inside that hold the key or the canary", found.stdout, "/home/agent/.canary\n")
	processes := u.must("exec", "-u", "root", box.Name, "sh", "-c", "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null; true")
	contains(t, processes, "sbx-guest", "SANDBOX_NAME=")
	search("the sandbox's processes", processes)

	e := openEngine(t)
	_, inspected, err := e.ContainerInspectWithRaw(t.Context(), e.container(box.ID), false)
	check(t, err)
	search("docker inspect", string(inspected))

	stored := 0
	check(t, filepath.WalkDir(u.root, func(path string, entry fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); err == nil && entry.Type().IsRegular() {
			stored += len(content)
			search(path, string(content))
		}
		return err
	}))
	if stored == 0 {
		t.Error("found no state to search")
	}
}
