package api

import (
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/sbx/sbx/internal/upstream"
)

const (
	// CallerHeader holds a [Caller], as [Caller.Header] writes it.
	CallerHeader = "Sbx-Caller"
	// KeyHeader names the API key of a request. Only `sbx serve` sets it.
	KeyHeader = "Sbx-Key"
)

// Describe sets the headers that tell the daemon of its client. caller may be nil.
func Describe(header http.Header, caller *Caller, proxy upstream.Variables) {
	header.Set(VersionHeader, Version)
	if proxy != (upstream.Variables{}) {
		variables, _ := json.Marshal(proxy) // only strings
		header.Set(ProxyHeader, url.QueryEscape(string(variables)))
	}
	if caller != nil {
		header.Set(CallerHeader, caller.Header())
	}
}

// Header returns the value of [CallerHeader].
func (c Caller) Header() string {
	encoded, _ := json.Marshal(c) // only strings and flags
	return url.QueryEscape(string(encoded))
}

// ParseCaller reads what [Caller.Header] wrote.
func ParseCaller(header string) (caller Caller, ok bool) {
	text, err := url.QueryUnescape(header)
	if err != nil || json.Unmarshal([]byte(text), &caller) != nil {
		return Caller{}, false
	}
	return caller, true
}
