package meter

import (
	"bytes"
	"strconv"
	"strings"
)

// maxCount is far above any real answer's, and keeps sums from overflowing.
const maxCount = 1e9

// Tokens are counts that do not overlap.
type Tokens struct{ Input, Output, CacheRead, CacheWrite int64 }

// Total is what counts against a budget.
func (t Tokens) Total() int64 { return t.Input + t.Output + t.CacheRead + t.CacheWrite }

// Reading is all that is kept of an answer.
type Reading struct {
	Tokens
	// Model is printable ASCII, and empty if the answer names none.
	Model     string
	ToolCalls int64
}

// Reader takes a successful answer of any [API], streamed or not, in pieces of any size.
type Reader struct {
	body  events
	model string

	input, output, cacheRead, cacheWrite int64
	// OpenAI and Gemini count the cache as part of the input, and Gemini counts two more kinds apart.
	readOfInput, writtenOfInput, thoughts, toolInput int64

	// The Responses API tells of a call when it is done, and again in its last event.
	calls, listedCalls int64
	event              struct {
		itemDone, itemIsCall bool
		listedCalls          int64
	}
}

// NewReader returns a Reader for one answer.
func NewReader() *Reader {
	r := new(Reader)
	r.body.value, r.body.end = r.value, r.endEvent
	return r
}

// Write never fails.
func (r *Reader) Write(p []byte) (int, error) {
	r.body.write(p)
	return len(p), nil
}

// Reading returns what the answer has said so far.
func (r *Reader) Reading() Reading {
	return Reading{Model: r.model, ToolCalls: max(r.calls, r.listedCalls, r.event.listedCalls), Tokens: Tokens{
		Input:     max(r.input-r.readOfInput-r.writtenOfInput, 0) + r.toolInput,
		Output:    r.output + r.thoughts,
		CacheRead: max(r.cacheRead, r.readOfInput), CacheWrite: max(r.cacheWrite, r.writtenOfInput),
	}}
}

// value matches whole paths, so nothing that the model wrote can pass for a count.
func (r *Reader) value(path, text []byte) {
	if string(path) == ".type" {
		r.event.itemDone = string(text) == "response.output_item.done"
	}
	// Events, and Gemini's Code Assist, wrap the answer.
	path = bytes.TrimPrefix(bytes.TrimPrefix(path, []byte(".response")), []byte(".message"))
	switch string(path) {
	case ".model", ".modelVersion":
		if string(text) != r.model && string(text) != "null" {
			r.model = printable(strings.ReplaceAll(string(text), `\/`, "/"))
		}
	case ".content.type", ".content_block.type":
		if bytes.HasSuffix(text, []byte("tool_use")) {
			r.calls++
		}
	case ".choices.message.tool_calls.function.name", ".choices.delta.tool_calls.function.name",
		".choices.message.tool_calls.custom.name", ".choices.delta.tool_calls.custom.name",
		".choices.message.function_call.name", ".choices.delta.function_call.name", ".candidates.content.parts.functionCall.name":
		if string(text) != "null" {
			r.calls++
		}
	case ".item.type":
		r.event.itemIsCall = bytes.HasSuffix(text, []byte("_call"))
	case ".output.type":
		if bytes.HasSuffix(text, []byte("_call")) {
			r.event.listedCalls++
		}
	default:
		// Streams repeat running totals, and some hosts fill those that they do not repeat with 0.
		if counter := r.counter(path); counter != nil {
			if count, err := strconv.ParseFloat(string(text), 64); err == nil && count >= 1 {
				*counter = int64(min(count, maxCount))
			}
		}
	}
}

func (r *Reader) counter(path []byte) *int64 {
	switch string(path) {
	case ".usage.input_tokens", ".usage.prompt_tokens", ".usageMetadata.promptTokenCount":
		return &r.input
	case ".usage.output_tokens", ".usage.completion_tokens", ".usageMetadata.candidatesTokenCount":
		return &r.output
	case ".usage.cache_read_input_tokens":
		return &r.cacheRead
	case ".usage.cache_creation_input_tokens":
		return &r.cacheWrite
	case ".usage.input_tokens_details.cached_tokens", ".usage.prompt_tokens_details.cached_tokens", ".usageMetadata.cachedContentTokenCount":
		return &r.readOfInput
	case ".usage.input_tokens_details.cache_write_tokens", ".usage.prompt_tokens_details.cache_write_tokens":
		return &r.writtenOfInput
	case ".usageMetadata.thoughtsTokenCount":
		return &r.thoughts
	case ".usageMetadata.toolUsePromptTokenCount":
		return &r.toolInput
	}
	return nil
}

func (r *Reader) endEvent() {
	if r.event.itemDone && r.event.itemIsCall {
		r.calls++
	}
	r.listedCalls = max(r.listedCalls, r.event.listedCalls)
	r.event.itemDone, r.event.itemIsCall, r.event.listedCalls = false, false, 0
}

func printable(text string) string {
	return strings.Map(func(c rune) rune {
		if c < ' ' || c > '~' {
			return '?'
		}
		return c
	}, text)
}
