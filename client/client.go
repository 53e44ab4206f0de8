// Package client calls the API that `sbx serve` offers: sandboxes, commands,
// files, network rules, snapshots and artifacts. It needs only the standard
// library. The sbx command sends all its requests through it too.
//
// The methods cover what most programs need, and [Client.Do] reaches every
// other operation of the OpenAPI document at /v1/openapi.json.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"
)

// Client calls one server. It is safe for concurrent use.
type Client struct {
	// URL is what `sbx serve` prints, such as http://127.0.0.1:3000.
	URL string
	// Key is from `sbx api-key create`.
	Key string
	// Transport is [http.DefaultTransport] if nil. No redirect is followed.
	Transport http.RoundTripper
}

// Error is a refusal or a failure that the server reports.
type Error struct {
	// Code is its kind, such as invalid, not_found, exists, in_use, unauthorized,
	// forbidden, over_limit or failed.
	Code    string `json:"code"`
	Message string `json:"message"`
	// Next is what the user can do about it.
	Next string `json:"hint,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Hint returns the next step.
func (e *Error) Hint() string { return e.Next }

// Do sends a request to a path such as /v1/sandboxes. The body is nil, an
// [io.Reader], or a value to send as JSON; header may be nil. Any answer but a
// success is an [*Error]. The caller closes the body of a success.
func (c *Client) Do(ctx context.Context, method, path string, body any, header http.Header) (*http.Response, error) {
	sent := http.Header{}
	maps.Copy(sent, header)
	payload, isStream := body.(io.Reader)
	if body != nil && !isStream {
		encoded, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		payload = bytes.NewReader(encoded)
		sent.Set("Content-Type", "application/json")
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+path, payload)
	if err != nil {
		return nil, err
	}
	if request.Header = sent; c.Key != "" {
		sent.Set("Authorization", "Bearer "+c.Key)
	}
	transport := c.Transport
	if transport == nil {
		transport = http.DefaultTransport
	}
	response, err := transport.RoundTrip(request)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	return nil, readError(response)
}

// readError also reads the form that the routes of the Anthropic SDKs answer in.
func readError(response *http.Response) error {
	var body struct {
		Error
		Nested struct{ Type, Message string } `json:"error"`
	}
	if json.NewDecoder(response.Body).Decode(&body) != nil || body.Message+body.Nested.Message == "" {
		return &Error{Code: "failed", Message: "the daemon answered " + response.Status, Next: "it may be an older build; run: sbx daemon restart"}
	}
	return &Error{Code: cmp.Or(body.Code, body.Nested.Type), Message: cmp.Or(body.Message, body.Nested.Message), Next: body.Next}
}

func call[T any](ctx context.Context, c *Client, method, path string, body any) (result T, err error) {
	response, err := c.Do(ctx, method, path, body, nil)
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&result)
	return result, err
}

func (c *Client) act(ctx context.Context, method, path string, body any) error {
	response, err := c.Do(ctx, method, path, body, nil)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (c *Client) open(ctx context.Context, path string) (io.ReadCloser, error) {
	response, err := c.Do(ctx, http.MethodGet, path, nil, nil)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// outcome is the last line in the answer to a long operation.
type outcome struct {
	Sandbox  Sandbox  `json:"sandbox"`
	Snapshot Snapshot `json:"snapshot"`
}

func (c *Client) await(ctx context.Context, path string, body any, progress func(string)) (outcome, error) {
	response, err := c.Do(ctx, http.MethodPost, path, body, nil)
	if err != nil {
		return outcome{}, err
	}
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); ; {
		var line struct {
			outcome
			Progress *struct{ Text string }
			Error    *Error
		}
		switch err := lines.Decode(&line); {
		case err != nil:
			return outcome{}, err
		case line.Error != nil:
			return outcome{}, line.Error
		case line.Progress == nil:
			return line.outcome, nil
		case progress != nil && line.Progress.Text != "":
			progress(line.Progress.Text)
		}
	}
}
