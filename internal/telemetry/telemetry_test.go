package telemetry

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/meter"
)

func TestSpansAreWhatTheOfficialTypesRead(t *testing.T) {
	const trace, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	received := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/traces" || r.Header.Get("Authorization") != "Basic a==" || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("%s %v", r.URL, r.Header)
		}
		body, _ := io.ReadAll(r.Body)
		received <- body
	}))
	defer server.Close()
	span := Span{
		Endpoint: meter.Endpoint{API: meter.Gemini, Operation: "generate_content"}, Start: time.Unix(1, 0), End: time.Unix(2, 0), Status: 200,
		Reading: meter.Reading{Model: "m", Tokens: meter.Tokens{Input: 1, Output: 2, CacheRead: 4}},
	}
	span.TraceID, span.ParentID = ParseTraceparent("00-" + trace + "-" + parent + "-01")
	collector := Collector{server.URL + "/", "a=b, Authorization=Basic%20a==", server.Client().Transport}
	if _, err := collector.Send(t.Context(), []Span{span, {Status: 429, Start: span.Start, End: span.End}}, "1"); err != nil {
		t.Fatal(err)
	}
	var data tracepb.TracesData // it has the fields of the export request, without gRPC
	if err := protojson.Unmarshal(<-received, &data); err != nil {
		t.Fatal(err)
	}
	// OTLP differs from protobuf's JSON in having IDs in hex, which that reads as base64.
	id := base64.StdEncoding.EncodeToString
	spans := data.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans()
	good, failed := spans[0], spans[1]
	if id(good.GetTraceId()) != trace || id(good.GetParentSpanId()) != parent || good.GetName() != "generate_content m" ||
		good.GetKind() != tracepb.Span_SPAN_KIND_CLIENT || good.GetEndTimeUnixNano() != 2e9 || good.GetStatus() != nil {
		t.Errorf("got %v", good)
	}
	if len(id(failed.GetTraceId())) != 32 || len(id(failed.GetSpanId())) != 16 || failed.GetStatus().GetCode() != tracepb.Status_STATUS_CODE_ERROR {
		t.Errorf("got %v", failed)
	}
	var all strings.Builder
	for _, a := range good.GetAttributes() {
		fmt.Fprintf(&all, "%s=%s%d ", a.GetKey(), a.GetValue().GetStringValue(), a.GetValue().GetIntValue())
	}
	for _, want := range []string{"gen_ai.provider.name=gcp.gemini", "gen_ai.usage.input_tokens=5 ", "gen_ai.usage.output_tokens=2 "} {
		if !strings.Contains(all.String(), want) {
			t.Errorf("no %s in %s", want, &all)
		}
	}
}

type answering int

func (a answering) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: int(a), Body: http.NoBody}, nil
}

func TestFailedExportsSayWhetherToRetryAndQuoteNoHeader(t *testing.T) {
	for collector, want := range map[Collector]bool{
		{"https://c.test", "k=hunter2", answering(503)}: true,
		{"https://c.test", "k=hunter2", answering(307)}: false,
		{"https://c.test", "hunter2", answering(200)}:   false,
		{"http://c.test", "k=hunter2", answering(200)}:  false,
	} {
		if retry, err := collector.Send(t.Context(), nil, ""); err == nil || retry != want || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v: %v, %v", collector, retry, err)
		}
	}
}

func TestQueueKeepsTheNewest(t *testing.T) {
	var q Queue
	for i := range maxQueued + 1 {
		q.Add(Span{Status: i})
	}
	unsent := q.Take()
	q.Add(Span{})
	q.PutBack(unsent)
	if got := q.Take(); len(unsent) != maxQueued || len(got) != maxQueued || got[0].Status != 2 {
		t.Errorf("%d spans, from %d", len(got), got[0].Status)
	}
}

func TestMetricsAreWhatTheOfficialParserReads(t *testing.T) {
	const odd = "a\"b\\\n}"
	day := api.TokenUsage{Sandbox: "box", SandboxID: "1", Model: odd, Requests: 2, Cost: new(0.25)}
	text := Metrics(api.Usage{
		Tokens: []api.TokenUsage{day, day, {SandboxID: "gone"}}, Activity: []api.Activity{{SandboxID: "1"}}, Budgets: []api.Budget{{MaxTokens: 9}},
	}, func(id string) bool { return id == "1" })
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil || len(families) != 8 {
		t.Fatalf("%v in %s", err, text)
	}
	requests := families["sbx_model_requests_total"].GetMetric()
	if len(requests) != 1 || requests[0].GetCounter().GetValue() != 4 || requests[0].GetLabel()[3].GetValue() != odd ||
		families["sbx_model_cost"].GetMetric()[0].GetGauge().GetValue() != 0.5 {
		t.Errorf("got %s", text)
	}
}
