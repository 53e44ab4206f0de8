package oauth

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"net/http"
	"strings"

	"github.com/sbx/sbx/kit"
)

const standardRefreshField = "refresh_token"

// client is how a program talks to its token endpoint. The host writes every
// refresh itself from this: a request that a sandbox wrote could carry a second
// grant, and so pass off a stranger's tokens as the refreshed ones.
type client struct {
	JSON      bool              `json:"json,omitempty"`
	Fields    map[string]string `json:"fields,omitempty"`
	UserAgent string            `json:"user_agent,omitempty"`
	// Basic is the Authorization header of a client that has a password.
	Basic string `json:"basic,omitempty"`
	// The refresh token goes in Field, or after Prefix in Header, or in both.
	Field  string `json:"field,omitempty"`
	Header string `json:"header,omitempty"`
	Prefix string `json:"prefix,omitempty"`
}

// clientOf reads a request, and reports whether it carries the refresh sentinel.
func clientOf(config *kit.OAuth, request *http.Request, body []byte) (c client, refreshes bool) {
	m, _ := parseMessage(body)
	c = client{JSON: m.fields != nil && !m.form, Fields: map[string]string{}, UserAgent: request.UserAgent()}
	for _, name := range []string{standardRefreshField, config.Fields.RefreshToken} {
		if m.text(name) == config.RefreshSentinel {
			c.Field = name
		}
	}
	for name := range request.Header {
		if prefix, ok := strings.CutSuffix(request.Header.Get(name), config.RefreshSentinel); ok && (prefix == "" || strings.EqualFold(prefix, "Bearer ")) &&
			(name == "Authorization" || strings.Contains(name, "Token")) {
			c.Header, c.Prefix = name, prefix
		}
	}
	if _, _, ok := request.BasicAuth(); ok {
		c.Basic = request.Header.Get("Authorization")
	}
	if refreshes = c.Field != "" || c.Header != ""; !refreshes {
		c.Field = standardRefreshField
	}
	for _, name := range []string{"client_id", "client_secret", "audience", "resource", "organization_id"} {
		if value := m.text(name); value != "" {
			c.Fields[name] = value
		}
	}
	return c, refreshes
}

// following takes the shape of a sandbox's refresh, and keeps who signed in.
func (c client) following(asked client) client {
	maps.Copy(asked.Fields, c.Fields)
	asked.Basic = cmp.Or(c.Basic, asked.Basic)
	return asked
}

func (c client) refreshRequest(ctx context.Context, login *Login) (*http.Request, error) {
	m := message{form: !c.JSON, fields: map[string]any{"grant_type": "refresh_token"}}
	for name, value := range c.Fields {
		m.fields[name] = value
	}
	if c.Field != "" {
		m.fields[c.Field] = login.Refresh
	}
	body, contentType := m.encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, login.Endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Host = strings.TrimSuffix(request.Host, ":443")
	request.Header = http.Header{"Content-Type": {contentType}, "Accept": {"application/json"}, "User-Agent": {c.UserAgent}}
	if login.AnswersInForm {
		request.Header.Set("Accept", "*/*")
	}
	if c.Basic != "" {
		request.Header.Set("Authorization", c.Basic)
	}
	if c.Header != "" {
		request.Header.Set(c.Header, c.Prefix+login.Refresh)
	}
	return request, nil
}
