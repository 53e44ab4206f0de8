package meter

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func stream(events ...string) string {
	return ": a comment {\"\n\nevent: e\ndata: " + strings.Join(events, "\n\nevent: e\ndata: ") + "\n\n"
}

const (
	messageStart = `{"type":"message_start","message":{"model":"m","content":[],"usage":{"input_tokens":10,"cache_read_input_tokens":30,"cache_creation_input_tokens":40,"output_tokens":1}}}`
	chatUsage    = `"usage":{"prompt_tokens":40,"completion_tokens":20,"prompt_tokens_details":{"cached_tokens":30},"completion_tokens_details":{"reasoning_tokens":5}}`
	response     = `{"model":"m","tools":[{"type":"function"}],"output":[{"type":"message","content":[{"type":"output_text"}]},{"type":"function_call"}],"usage":{"input_tokens":40,"input_tokens_details":{"cached_tokens":30},"output_tokens":20}}`
	geminiFirst  = `{"candidates":[{"content":{"parts":[{"text":"a"}]}}],"usageMetadata":{"promptTokenCount":40,"candidatesTokenCount":1}}`
	geminiLast   = `{"candidates":[{"content":{"parts":[{"functionCall":{"name":"f","args":{"name":"x"}}}]}}],"modelVersion":"m","usageMetadata":{"promptTokenCount":40,"cachedContentTokenCount":30,"candidatesTokenCount":15,"thoughtsTokenCount":5}}`
)

var (
	usual   = Reading{Tokens{10, 20, 30, 0}, "m", 1}
	answers = map[string]struct {
		body string
		want Reading
	}{
		"messages": {`{"model":"m","content":[{"type":"text"},{"type":"tool_use","input":{"type":"tool_use","usage":{"input_tokens":9}}}],"usage":{"input_tokens":10,"output_tokens":20,"cache_read_input_tokens":30,"cache_creation_input_tokens":null}}`, usual},
		"messages streamed": {stream(messageStart, `{"type":"content_block_start","content_block":{"type":"tool_use"}}`,
			`{"type":"message_delta","usage":{"input_tokens":0,"output_tokens":20}}`), Reading{Tokens{10, 20, 30, 40}, "m", 1}},
		"messages cut short": {stream(messageStart) + `data: {"usage":{"output_tokens":2`, Reading{Tokens{10, 1, 30, 40}, "m", 0}},
		"chat":               {`{"model":"m","choices":[{"message":{"function_call":null,"tool_calls":[{"function":{"name":"f"}}]}}],` + chatUsage + `}`, usual},
		"chat streamed": {stream(`{"model":"m","usage":null,"choices":[{"delta":{"tool_calls":[{"function":{"name":"f"}}]}}]}`,
			`{"choices":[{"delta":{"tool_calls":[{"function":{"name":null,"arguments":"{\""}},{"function":{"name":""}}]}}]}`, `{"choices":[],`+chatUsage+`}`, "[DONE]"), usual},
		"chat with no usage": {stream(`{"model":"a\/b"}`, "[DONE]"), Reading{Model: "a/b"}},
		"responses":          {response, usual},
		"responses streamed": {stream(`{"type":"response.output_item.added","item":{"type":"function_call"}}`,
			`{"item":{"type":"function_call"},"type":"response.output_item.done"}`, `{"type":"response.completed","response":`+response+`}`), usual},
		"gemini":               {geminiLast, usual},
		"gemini as an array":   {"[" + geminiFirst + ",\r\n" + geminiLast + "]", usual},
		"gemini streamed":      {strings.ReplaceAll(stream(geminiFirst, strings.Replace(geminiLast, `"modelV`, "\ndata: \"modelV", 1)), "\n", "\r\n"), usual},
		"code assist":          {stream(`{"response":` + geminiLast + `}`), usual},
		"after a broken event": {stream(`{"a":["b`, geminiLast), usual},
		"absurd":               {"{\"model\":\"\x1b[2J\",\"usage\":{\"input_tokens\":-5,\"output_tokens\":1e300}}", Reading{Tokens{Output: maxCount}, "?[2J", 0}},
	}
)

func readParts(parts ...string) *Reader {
	r := NewReader()
	for _, part := range parts {
		_, _ = r.Write([]byte(part))
	}
	return r
}

func TestAnswersAreReadWhereverTheyAreSplit(t *testing.T) {
	for name, a := range answers {
		for at := range len(a.body) {
			if got := readParts(a.body[:at], a.body[at:]).Reading(); got != a.want {
				t.Fatalf("%s, split at %d: got %+v, want %+v", name, at, got, a.want)
			}
		}
	}
}

func TestNothingThatTheModelWritesChangesACount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var input any = rapid.StringOf(rapid.SampledFrom([]rune("\\\"{}[],:\na"))).Draw(t, "text")
		for range rapid.IntRange(0, 2*maxDepth).Draw(t, "depth") {
			key := rapid.SampledFrom([]string{"usage", "model", "", `"`, ".usage.input_tokens", "type"}).Draw(t, "key")
			input = rapid.SampledFrom([]any{map[string]any{key: input, "input_tokens": 7}, []any{input, 7, map[string]any{}}}).Draw(t, "level")
		}
		written, _ := json.Marshal(input)
		body := `{"usage":{"input_tokens":10,"cache_read_input_tokens":30},"content":[{"input":` + string(written) + `,"type":"tool_use"}],"model":"m","usage":{"output_tokens":20}}`
		if got := readParts(body).Reading(); got != usual {
			t.Fatalf("got %+v from %s", got, body)
		}
	})
}

func FuzzReader(f *testing.F) {
	for _, a := range answers {
		f.Add(a.body, uint(9))
	}
	f.Add(strings.Repeat(`{"`+strings.Repeat("k", 999)+`":`, 99), uint(0))
	f.Fuzz(func(t *testing.T, body string, at uint) {
		at %= uint(len(body) + 1)
		r := readParts(body[:at], body[at:])
		got := r.Reading()
		if got != readParts(body).Reading() || min(got.Input, got.Output, got.CacheRead, got.CacheWrite) < 0 || got.Model != printable(got.Model) {
			t.Errorf("got %+v", got)
		}
		if held := cap(r.body.path) + cap(r.body.text) + len(got.Model); held > 4096 {
			t.Errorf("it holds %d bytes", held)
		}
	})
}

func TestClassify(t *testing.T) {
	for line, want := range map[string]string{
		"POST gateway.test /anthropic/v1/messages?beta=true":                        "anthropic",
		"POST gateway.test /v1//x/../%6Dessages/":                                   "anthropic",
		"POST gateway.test /v1/publishers/anthropic/models/m:streamRawPredict":      "anthropic",
		"POST gateway.test /openai/deployments/d/chat/completions":                  "openai",
		"POST x.openai.azure.com /openai/deployments/d/embeddings":                  "openai",
		"POST x.openai.azure.com /openai/deployments/d/completions":                 "openai",
		"POST courses.test /lessons/1/completions":                                  "",
		"POST chatgpt.com /backend-api/codex/responses":                             "openai",
		"UPGRADE gateway.test /v1/responses":                                        "openai socket",
		"POST gateway.test /v1beta/models/m:streamGenerateContent?alt=sse":          "gemini",
		"POST api.anthropic.com /v1/messages/batches":                               "anthropic uncountable",
		"UPGRADE api.openai.com /v1/realtime":                                       "openai uncountable",
		"POST api.anthropic.com /v1/messages/count_tokens":                          "",
		"POST gateway.test /v1/publishers/anthropic/models/count-tokens:rawPredict": "",
		"GET gateway.test /v1/messages":                                             "",
		"POST chat.test /channels/1/messages":                                       "",
		"POST forms.test /forms/1/responses":                                        "",
		"POST shipping.test /v1/batches":                                            "",
	} {
		words := strings.Fields(line)
		r := httptest.NewRequestWithContext(t.Context(), words[0], words[2], nil)
		if r.Method == "UPGRADE" {
			r.Method, r.Header["Upgrade"] = http.MethodGet, []string{"websocket"}
		}
		e, ok := Classify(words[1], r)
		if got := string(e.API) + map[bool]string{true: " socket"}[e.Socket] + map[bool]string{true: " uncountable"}[e.Uncountable]; got != want || ok != (want != "") {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestOtherRequestsAllocateNothing(t *testing.T) {
	r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/repo.git/git-upload-pack", nil)
	if n := testing.AllocsPerRun(10, func() { Classify("git.test", r) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
