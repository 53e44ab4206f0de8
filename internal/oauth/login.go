// Package oauth keeps OAuth tokens on the host. A [Session] stands between a
// sandbox and a token endpoint: it stores the tokens that are issued, answers
// with sentinels, and refreshes through a [Broker] that all sandboxes share.
// [UpdateFile] writes the sentinels where an agent looks for its login.
//
// No error from this package holds a token.
package oauth

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"time"
)

const (
	loginVersion = 1
	// expiryMargin renews a token before a request can outlast it.
	expiryMargin = time.Minute
	// marker ends a sentinel that has its provider's prefix.
	marker = "proxy-managed"
)

// Login is the tokens of one sign-in. Printing or logging one shows none.
type Login struct {
	Version int `json:"version"`
	// ID stays the same through refreshes.
	ID string `json:"id"`
	// Endpoint is the URL that issued the tokens. No other gets the refresh token.
	Endpoint string `json:"endpoint"`
	Access   string `json:"access"`
	Refresh  string `json:"refresh,omitempty"`
	// Identity is the ID token without its signature.
	Identity  string    `json:"identity,omitempty"`
	Scope     string    `json:"scope,omitempty"`
	IssuedAt  time.Time `json:"issued_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	Refreshed bool      `json:"refreshed,omitempty"`
	// AnswersInForm records that the endpoint does not answer in JSON.
	AnswersInForm bool `json:"answers_in_form,omitempty"`
	// Client is how the host asks for a refresh when no sandbox does.
	Client client `json:"client"`
}

func (l Login) String() string { return "login from " + l.Endpoint }

// GoString names the endpoint only.
func (l Login) GoString() string { return l.String() }

// LogValue names the endpoint only.
func (l Login) LogValue() slog.Value { return slog.StringValue(l.String()) }

// expiring gives a short-lived token half of its life.
func (l *Login) expiring(now time.Time) bool {
	return !l.ExpiresAt.IsZero() && l.ExpiresAt.Sub(now) <= min(expiryMargin, l.ExpiresAt.Sub(l.IssuedAt)/2)
}

func decodeLogin(service, stored string) (*Login, error) {
	var login Login
	err := json.Unmarshal([]byte(stored), &login)
	if login.Version > loginVersion {
		return nil, failf("the %s login was stored by a newer sbx; upgrade sbx", service)
	}
	if err != nil || login.Access == "" {
		return nil, failf("the stored %s login is damaged; remove it with `sbx secret rm %[1]s`, and sign in again", service)
	}
	return &login, nil
}

// unsigned keeps the claims of a JWT, which clients show, and takes away its
// authority: some issuers exchange a signed ID token for an API key.
func unsigned(token string) string {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		return parts[0] + "." + parts[1] + "." + base64.RawURLEncoding.EncodeToString([]byte(marker))
	}
	return marker
}

// claims returns nil for a token that is no JWT.
func claims(token string) (found map[string]any) {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
		_ = json.Unmarshal(payload, &found)
	}
	return found
}

// failure is an error that the sandbox may read. Its cause is for the host alone.
type failure struct {
	text  string
	cause error
}

func failf(format string, args ...any) *failure { return &failure{text: fmt.Sprintf(format, args...)} }

func (f *failure) because(cause error) error {
	f.cause = cause
	return f
}

func (f *failure) Public() string { return f.text }
func (f *failure) Unwrap() error  { return f.cause }

func (f *failure) Error() string {
	if f.cause == nil {
		return f.text
	}
	return f.text + ": " + f.cause.Error()
}
