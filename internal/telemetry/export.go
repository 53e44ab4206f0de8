package telemetry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
)

const maxQueued = 2048

// Queue holds the newest spans until they are sent. Its zero value is empty.
type Queue struct {
	mu    sync.Mutex
	spans []Span
}

// Add never waits for a collector.
func (q *Queue) Add(span Span) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.spans = append(q.spans[max(len(q.spans)+1-maxQueued, 0):], span)
}

// Take empties the queue.
func (q *Queue) Take() (spans []Span) {
	q.mu.Lock()
	defer q.mu.Unlock()
	spans, q.spans = q.spans, nil
	return spans
}

// PutBack returns spans that could not be sent.
func (q *Queue) PutBack(spans []Span) {
	q.mu.Lock()
	defer q.mu.Unlock()
	spans = append(spans, q.spans...)
	q.spans = spans[max(len(spans)-maxQueued, 0):]
}

// Collector is where spans go.
type Collector struct {
	// Endpoint gets /v1/traces added, unless it ends so.
	Endpoint string
	// Headers is a secret, in the form of OTEL_EXPORTER_OTLP_HEADERS.
	Headers string
	// Transport is used without a client, so no redirect takes the headers elsewhere.
	Transport http.RoundTripper
}

// Send reports with an error whether the same spans may be sent again.
func (c Collector) Send(ctx context.Context, spans []Span, version string) (retry bool, err error) {
	body, err := encode(spans, version)
	if err != nil {
		return false, err
	}
	address := strings.TrimSuffix(strings.TrimRight(c.Endpoint, "/"), "/v1/traces") + "/v1/traces"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	if err := c.addHeaders(request); err != nil {
		return false, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		return true, err
	}
	defer response.Body.Close()
	switch status := response.StatusCode; status {
	case http.StatusOK, http.StatusAccepted, http.StatusNoContent:
		return false, nil
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		retry = true
	}
	return retry, fmt.Errorf("the collector answered with status %d", response.StatusCode)
}

func (c Collector) addHeaders(request *http.Request) error {
	if c.Headers == "" {
		return nil
	}
	host := request.URL.Hostname()
	if address, _ := netip.ParseAddr(host); request.URL.Scheme != "https" && host != "localhost" && !address.IsLoopback() {
		return errors.New("the stored headers go only over https, or to this machine; change the endpoint")
	}
	for pair := range strings.SplitSeq(c.Headers, ",") {
		name, escaped, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if name = strings.TrimSpace(name); !found || err != nil || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return errors.New("the stored headers are not NAME=VALUE with commas between; store them again")
		}
		request.Header.Add(name, value)
	}
	return nil
}
