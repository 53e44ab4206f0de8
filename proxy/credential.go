package proxy

import (
	"cmp"
	"encoding/base64"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/sbx/sbx/proxy/internal/scrub"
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
		return cmp.Or(c.Header, "Authorization"), "Basic " + c.basicToken()
	}
	return c.Header, strings.Replace(cmp.Or(c.Format, "%s"), "%s", c.Secret, 1)
}

// inject overwrites what the client sent and returns the services used. The
// first credential for a header wins.
func inject(header http.Header, credentials []Credential) string {
	var names, services []string
	for _, c := range credentials {
		name, value := c.field()
		name = http.CanonicalHeaderKey(name)
		if name == "" || c.Secret == "" || slices.Contains(names, name) {
			continue
		}
		header[name] = []string{value}
		names, services = append(names, name), append(services, c.Service)
	}
	return strings.Join(slices.Compact(services), ",")
}

// echoesRequest reports whether a method exists to send its request back.
func echoesRequest(method string) bool {
	return strings.EqualFold(method, http.MethodTrace) || strings.EqualFold(method, "TRACK")
}

func newScrubber(credentials []Credential) *scrub.Scrubber {
	var secrets []string
	for _, c := range credentials {
		secrets = append(secrets, c.Secret)
		if c.Username != "" {
			secrets = append(secrets, strings.TrimRight(c.basicToken(), "="))
		}
	}
	return scrub.New(secrets...)
}
