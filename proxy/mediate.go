package proxy

import (
	"errors"
	"net/http"
	"strconv"
)

// mediated is a transport with a mediator around it.
type mediated struct {
	mediator Mediator
	next     http.RoundTripper
}

// RoundTrip fills in what a response made by hand tends to lack.
func (m mediated) RoundTrip(r *http.Request) (*http.Response, error) {
	res, err := m.mediator(r, tlsOnly{m.next})
	if err != nil {
		if text := publicText(err); text != "" {
			return nil, errors.New(text)
		}
		return nil, err
	}
	if res == nil {
		return nil, errors.New("the mediator gave no response")
	}
	if res.Request = r; res.Header == nil {
		res.Header = http.Header{}
	}
	switch {
	case res.Body == nil:
		res.Body, res.ContentLength = http.NoBody, 0
	case r.Method == http.MethodHead || res.Body == http.NoBody || res.StatusCode == http.StatusSwitchingProtocols:
	case res.ContentLength > 0:
		res.Header.Set("Content-Length", strconv.FormatInt(res.ContentLength, 10))
	default:
		res.ContentLength = -1
		res.Header.Del("Content-Length")
	}
	return res, nil
}

// tlsOnly keeps a mediator from sending a credential in clear.
type tlsOnly struct{ next http.RoundTripper }

func (t tlsOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "https" {
		return nil, errors.New("a mediated request must use https")
	}
	return t.next.RoundTrip(r)
}
