// Package meter knows the APIs of models: which requests go to one, what its
// answers say that they cost, and how it words an error. It does no I/O.
package meter

import (
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strings"
)

// API is the family that a request belongs to, whoever serves it.
type API string

// The families.
const (
	Anthropic API = "anthropic"
	OpenAI    API = "openai"
	Gemini    API = "gemini"
)

// Endpoint is what a request asks of a model.
type Endpoint struct {
	API API
	// Operation is its gen_ai.operation.name in OpenTelemetry.
	Operation string
	// Socket marks the WebSocket of the Responses API, whose clients can use HTTP instead.
	Socket bool
	// Uncountable marks work whose tokens are in no answer that a [Reader] gets.
	Uncountable bool
}

// Classify reports whether a request is for a model. Any host may serve one, so it goes by the path.
func Classify(host string, r *http.Request) (Endpoint, bool) {
	upgrade := r.Method == http.MethodGet && len(r.Header["Upgrade"]) > 0
	if r.Method != http.MethodPost && !upgrade {
		return Endpoint{}, false
	}
	clean := path.Clean(r.URL.Path)
	ends := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool {
			return len(clean) >= len(suffix) && strings.EqualFold(clean[len(clean)-len(suffix):], suffix)
		})
	}
	switch {
	case clean == "/responses" || ends("/v1/responses", "/codex/responses", "/openai/responses", "/responses/compact"):
		return Endpoint{API: OpenAI, Operation: "chat", Socket: upgrade}, true
	case upgrade:
	case ends("/v1/messages"), ends(":rawPredict", ":streamRawPredict") && strings.Contains(clean, "/anthropic/") && !strings.Contains(clean, "/count-tokens:"):
		return Endpoint{API: Anthropic, Operation: "chat"}, true
	case ends("/chat/completions"):
		return Endpoint{API: OpenAI, Operation: "chat"}, true
	case ends("/v1/completions"):
		return Endpoint{API: OpenAI, Operation: "text_completion"}, true
	case ends("/v1/embeddings"):
		return Endpoint{API: OpenAI, Operation: "embeddings"}, true
	case ends(":generateContent", ":streamGenerateContent"):
		return Endpoint{API: Gemini, Operation: "generate_content"}, true
	}
	switch {
	case !IsModelHost(host):
	case !upgrade && ends("/embeddings"): // Azure and Copilot have no /v1 before these two
		return Endpoint{API: OpenAI, Operation: "embeddings"}, true
	case !upgrade && ends("/completions"):
		return Endpoint{API: OpenAI, Operation: "text_completion"}, true
	case ends("/messages/batches"):
		return Endpoint{API: Anthropic, Uncountable: true}, true
	case ends("/v1/batches", "/v1/realtime", "/realtime/calls"):
		return Endpoint{API: OpenAI, Uncountable: true}, true
	case ends(":batchGenerateContent", "/batchPredictionJobs", "BidiGenerateContent"):
		return Endpoint{API: Gemini, Uncountable: true}, true
	}
	return Endpoint{}, false
}

// IsModelHost reports whether a normalised name is known to serve models.
func IsModelHost(host string) bool {
	switch host {
	case "api.anthropic.com", "api.openai.com", "chatgpt.com",
		"generativelanguage.googleapis.com", "aiplatform.googleapis.com", "cloudcode-pa.googleapis.com",
		"openrouter.ai", "api.x.ai", "api.mistral.ai", "api.groq.com", "api.deepseek.com", "api.together.xyz", "api.fireworks.ai",
		"api.cerebras.ai", "api.studio.nebius.com", "api.tokenfactory.nebius.com", "api.githubcopilot.com":
		return true
	}
	for _, suffix := range [...]string{".api.openai.com", "-aiplatform.googleapis.com", ".openai.azure.com", ".services.ai.azure.com", ".githubcopilot.com"} {
		if strings.HasSuffix(host, suffix) {
			return true
		}
	}
	return false
}

// ErrorBody words a 400 as the API does. Agents show that status and give up, where they retry a 429.
func (a API) ErrorBody(message string) string {
	type object = map[string]any
	body := object{"error": object{"message": message, "type": "invalid_request_error", "param": nil, "code": "sbx_refused"}}
	switch a {
	case Anthropic:
		body = object{"type": "error", "error": object{"type": "invalid_request_error", "message": message}}
	case Gemini:
		body = object{"error": object{"code": http.StatusBadRequest, "message": message, "status": "FAILED_PRECONDITION"}}
	case OpenAI:
	}
	text, _ := json.Marshal(body) // it holds only strings and numbers
	return string(text)
}
