package sharedhost

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/apikey"
	"github.com/sbx/sbx/internal/hint"
)

const (
	maxRefusalBytes = 1 << 20
	checkAddress    = "check " + Variable + ", and that `sbx serve` runs there; unset it to use this machine"
)

// RoundTrip follows no redirect, and lets only an answer of sbx pass. Its errors
// have hints, and wrap [api.ErrDisconnected] if the server has answered before.
func (h *Host) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host, request.Host = h.address.Scheme, h.address.Host, ""
	request.Header.Set("Authorization", "Bearer "+h.key)
	response, err := h.transport.RoundTrip(request)
	if err != nil {
		return nil, h.explain(err)
	}
	if err := h.check(response); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	h.answered.Store(true)
	return response, nil
}

func (h *Host) explain(err error) error {
	if _, refused := errors.AsType[*tls.CertificateVerificationError](err); refused {
		next := "ask the server's owner for a certificate that is valid, and use a name that it holds"
		if errors.As(err, new(x509.UnknownAuthorityError)) {
			next = "if a private CA signed it, set " + CAVariable + " to that CA's PEM file"
		}
		return hint.With(fmt.Errorf("the certificate of %s is not trusted: %w", h, err), "%s", next)
	}
	if errors.As(err, new(tls.RecordHeaderError)) {
		return hint.With(fmt.Errorf("%s does not speak TLS", h), "check the port, or give `sbx serve` --tls-cert and --tls-key")
	}
	return h.unreachable(strings.ReplaceAll(err.Error(), h.key, "***")) // it may quote a malformed answer
}

func (h *Host) unreachable(cause string) error {
	if h.answered.Load() {
		return hint.With(fmt.Errorf("%w at %s: %s", api.ErrDisconnected, h, cause), "try again")
	}
	return hint.With(fmt.Errorf("cannot reach the shared daemon at %s: %s", h, cause), checkAddress)
}

func (h *Host) check(response *http.Response) error {
	theirs, status := response.Header.Get(api.VersionHeader), response.StatusCode
	if theirs != "" && theirs != api.Version {
		return &api.Error{Code: api.CodeVersion, Message: fmt.Sprintf("%s speaks API version %.20q, and this sbx %s", h, theirs, api.Version), Next: "upgrade the older of the two"}
	}
	if status < http.StatusMultipleChoices && theirs != "" {
		return nil
	}
	var body []byte
	if status >= http.StatusBadRequest {
		body, _ = io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // what has come is judged below
		_ = response.Body.Close()
		body = bytes.ReplaceAll(body, []byte(h.key), []byte("***"))
		response.Body = io.NopCloser(bytes.NewReader(body))
	}
	var refusal api.Error
	_ = json.Unmarshal(body, &refusal) // another server's text leaves it empty
	switch {
	case refusal.Code == api.CodeUnauthorized:
		return &api.Error{Code: refusal.Code, Message: fmt.Sprintf("%s refuses the key in %s: it is wrong, or has been removed", h, apikey.Variable),
			Next: "its owner makes another with: sbx api-key create NAME"}
	case refusal.Code == api.CodeUnavailable && h.answered.Load() && response.Header.Get("Retry-After") != "":
		return h.unreachable(refusal.Message)
	case theirs != "" || refusal.Message != "" && refusal.Code != "":
		return nil
	case status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		return h.unreachable(fmt.Sprintf("a gateway answered %d", status))
	case bytes.Contains(body, []byte("HTTP request to an HTTPS server")):
		return hint.With(fmt.Errorf("%s speaks only TLS", h), "start %s with https://", Variable)
	}
	return hint.With(fmt.Errorf("what answers at %s, with status %d, is not sbx", h, status), checkAddress)
}
