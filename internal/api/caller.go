package api

import (
	"encoding/json"
	"net/url"
)

const (
	// CallerHeader holds a [Caller], as [Caller.Header] writes it.
	CallerHeader = "Sbx-Caller"
	// KeyHeader names the API key of a request. Only `sbx serve` sets it.
	KeyHeader = "Sbx-Key"
)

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
