package mcpgateway

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/proxy"
)

// shortestSecret keeps a variable such as DEBUG=1 from blotting out every 1.
const shortestSecret = 8

// mask hides all credentials that one connection has ever used.
type mask struct {
	mu      sync.Mutex
	secrets []string
	hide    func(string) string
}

func newMask(s api.MCPServer) *mask {
	m := &mask{hide: func(text string) string { return text }}
	if address, err := url.Parse(s.URL); err == nil {
		for _, values := range address.Query() {
			m.add(values...)
		}
	}
	return m
}

func (m *mask) learn(c credentials) {
	for _, value := range c.Headers {
		scheme, rest, _ := strings.Cut(value, " ")
		m.add(value, strings.TrimSpace(rest))
		if pair, err := base64.StdEncoding.DecodeString(rest); err == nil && strings.EqualFold(scheme, "basic") {
			m.add(strings.SplitN(string(pair), ":", 2)...)
		}
	}
	for _, value := range c.Env {
		m.add(value)
		// Output may be cut between the lines of a private key.
		for line := range strings.Lines(value) {
			m.add(strings.TrimSpace(line))
		}
	}
	if c.Login != nil {
		m.add(c.Login.ClientSecret, c.Login.Token.AccessToken, c.Login.Token.RefreshToken)
	}
}

func (m *mask) add(values ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, value := range values {
		if len(value) >= shortestSecret && !slices.Contains(m.secrets, value) {
			m.secrets = append(m.secrets, value)
			m.hide = nil
		}
	}
}

func (m *mask) text(text string) string {
	m.mu.Lock()
	if m.hide == nil {
		m.hide = proxy.Mask(m.secrets...)
	}
	hide := m.hide
	m.mu.Unlock()
	return hide(text)
}

func (m *mask) error(err error) error {
	if err == nil {
		return nil
	}
	masked := errors.New(m.text(err.Error()))
	if next := hint.Of(err); next != "" {
		return hint.With(masked, "%s", next)
	}
	return masked
}

// copy works on decoded strings, so that no escape hides a secret and no masking breaks the JSON.
func (m *mask) copy(to, from any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	var tree any
	if err := decode(text, &tree); err != nil {
		return err
	}
	if text, err = json.Marshal(m.walk(tree)); err != nil {
		return err
	}
	return json.Unmarshal(text, to)
}

func (m *mask) walk(value any) any {
	switch value := value.(type) {
	case string:
		return m.text(value)
	case json.Number:
		if masked := m.text(value.String()); masked != value.String() {
			return masked
		}
	case []any:
		for i := range value {
			value[i] = m.walk(value[i])
		}
	case map[string]any:
		masked := make(map[string]any, len(value))
		for key, item := range value {
			masked[m.text(key)] = m.walk(item)
		}
		return masked
	}
	return value
}

// decode keeps large numbers whole.
func decode(text []byte, to any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(to)
}
