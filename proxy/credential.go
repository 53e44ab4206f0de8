package proxy

import (
	"cmp"
	"encoding/base64"
	"log/slog"
	"net/http"
	"strings"
)

// Credential is a secret and the way to send it. Printing, logging or
// marshalling one shows no secret.
type Credential struct {
	Service string
	// Header is the header to overwrite. With Username it defaults to
	// Authorization. With neither, the secret is scrubbed but not sent.
	Header string
	// Format is the header's value, with %s for the secret; "" means "%s".
	Format string
	// Username, if set, selects HTTP Basic with Secret as the password.
	Username string
	Secret   string `json:"-" yaml:"-"`
	// Placeholder is what the sandbox holds in place of Secret. Sent inside
	// Basic authentication, it is replaced there and the scheme is kept.
	Placeholder string
	// Swap sets no header, but replaces Placeholder wherever it occurs in the
	// request's headers and query. Bodies are never changed.
	Swap bool
	// KeepForeign lets a token pass that is neither empty nor Placeholder.
	// By default it is overwritten, and [Record.Note] says so.
	KeepForeign bool
	// Path, if set, is the only path, as it is sent, that gets the credential.
	Path string
	// OnRequest, if set, picks the decoded paths at which the credential goes
	// only in place of Placeholder, and whatever else Header holds is kept.
	OnRequest func(path string) bool `json:"-" yaml:"-"`
	// Drop lists headers to remove when the credential is sent.
	Drop []string
}

// String names the service only.
func (c Credential) String() string { return "credential for " + c.Service }

// GoString names the service only.
func (c Credential) GoString() string { return c.String() }

// LogValue names the service only.
func (c Credential) LogValue() slog.Value { return slog.StringValue(c.String()) }

func (c Credential) basicToken() string {
	return base64.StdEncoding.EncodeToString([]byte(c.Username + ":" + c.Secret))
}

func (c Credential) field() (name, value string) {
	if c.Username != "" {
		return http.CanonicalHeaderKey(cmp.Or(c.Header, authorization)), "Basic " + c.basicToken()
	}
	return http.CanonicalHeaderKey(c.Header), strings.Replace(cmp.Or(c.Format, "%s"), "%s", c.Secret, 1)
}

// echoesRequest reports whether a method exists to send its request back.
func echoesRequest(method string) bool {
	return strings.EqualFold(method, http.MethodTrace) || strings.EqualFold(method, "TRACK")
}
