// Package telemetry writes usage in the formats of OpenTelemetry and
// Prometheus. Their libraries would link gRPC and slow each start of sbx, so
// only the tests use them, to check what is written here.
package telemetry

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/meter"
)

// Span is one request to a model.
type Span struct {
	meter.Endpoint
	meter.Reading
	Sandbox, SandboxID string
	Host               string
	Port               uint16
	Start, End         time.Time
	Status             int
	// Failure is the error.type of what the status does not tell.
	Failure string
	// TraceID and ParentID are empty unless the request was part of a trace.
	TraceID, ParentID string
}

// ParseTraceparent returns the IDs in a W3C traceparent header, or nothing.
func ParseTraceparent(header string) (traceID, parentID string) {
	isID := func(text string, length int) bool {
		return len(text) == length && strings.Trim(text, "0123456789abcdef") == "" && strings.Trim(text, "0") != ""
	}
	if parts := strings.SplitN(header, "-", 4); len(parts) == 4 && parts[0] == "00" && isID(parts[1], 32) && isID(parts[2], 16) {
		return strings.Clone(parts[1]), strings.Clone(parts[2])
	}
	return "", ""
}

type object = map[string]any

func text(key, value string) object { return object{"key": key, "value": object{"stringValue": value}} }

func number(key string, value int64) object {
	return object{"key": key, "value": object{"intValue": strconv.FormatInt(value, 10)}}
}

func newID(size int) string {
	id := make([]byte, size)
	_, _ = rand.Read(id) // it never fails
	return hex.EncodeToString(id)
}

// encode writes an ExportTraceServiceRequest in OTLP's JSON, whose IDs are in hex and enums are numbers.
func encode(spans []Span, version string) ([]byte, error) {
	encoded := make([]object, len(spans))
	for i, span := range spans {
		encoded[i] = span.encode()
	}
	return json.Marshal(object{"resourceSpans": []object{{
		"resource":   object{"attributes": []object{text("service.name", "sbx"), text("service.version", version)}},
		"scopeSpans": []object{{"scope": object{"name": "sbx"}, "spans": encoded}},
	}}})
}

func (s Span) encode() object {
	const kindClient, statusError = 3, 2
	provider := string(s.API)
	if s.API == meter.Gemini {
		provider = "gcp.gemini"
	}
	attributes := []object{
		text("gen_ai.operation.name", s.Operation), text("gen_ai.provider.name", provider),
		text("server.address", s.Host), number("server.port", int64(s.Port)), number("http.response.status_code", int64(s.Status)),
		text("sbx.sandbox.name", s.Sandbox), text("sbx.sandbox.id", s.SandboxID), number("sbx.tool_calls", s.ToolCalls),
	}
	if s.Model != "" {
		attributes = append(attributes, text("gen_ai.response.model", s.Model))
	}
	if s.Total() > 0 { // the conventions count the cache as input too
		attributes = append(attributes, number("gen_ai.usage.input_tokens", s.Total()-s.Output), number("gen_ai.usage.output_tokens", s.Output),
			number("gen_ai.usage.cache_read.input_tokens", s.CacheRead), number("gen_ai.usage.cache_creation.input_tokens", s.CacheWrite))
	}
	span := object{
		"traceId": newID(16), "spanId": newID(8), "name": strings.TrimSpace(s.Operation + " " + s.Model), "kind": kindClient,
		"startTimeUnixNano": strconv.FormatInt(s.Start.UnixNano(), 10), "endTimeUnixNano": strconv.FormatInt(s.End.UnixNano(), 10),
	}
	if s.TraceID != "" {
		span["traceId"], span["parentSpanId"] = s.TraceID, s.ParentID
	}
	if s.Failure == "" && s.Status >= http.StatusBadRequest {
		s.Failure = strconv.Itoa(s.Status)
	}
	if s.Failure != "" {
		span["status"], attributes = object{"code": statusError}, append(attributes, text("error.type", s.Failure))
	}
	span["attributes"] = attributes
	return span
}
