package proxy

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const authorization = "Authorization"

// injection puts credentials into one request.
type injection struct {
	header   http.Header
	claimed  []string // headers that are settled
	drop     []string
	services []string
	notes    []string
	encoded  []string // Basic tokens made from the client's text and a secret
}

// inject changes out's header and query. A header goes to the credential
// whose placeholder it holds, or else to the first that names it.
func inject(out *http.Request, credentials []Credential) *injection {
	in := &injection{header: out.Header}
	var swaps, named, rest []Credential
	for _, c := range credentials {
		name, _ := c.field()
		switch {
		case !c.appliesTo(out):
		case c.Swap:
			if c.Placeholder != "" {
				swaps = append(swaps, c)
			}
		case name == "":
		case c.isIn(out.Header[name]):
			named = append(named, c)
		default:
			rest = append(rest, c)
		}
	}
	// One placeholder may begin with another.
	slices.SortStableFunc(swaps, func(a, b Credential) int { return cmp.Compare(len(b.Placeholder), len(a.Placeholder)) })
	in.swap(out.URL, swaps)
	for _, c := range slices.Concat(named, rest) {
		in.set(c)
	}
	for _, name := range in.drop {
		if name = http.CanonicalHeaderKey(name); !slices.Contains(in.claimed, name) {
			delete(in.header, name)
		}
	}
	return in
}

// withhold is for a request that may get no credential. A client must not keep
// a stranger's token by sending such a request on purpose.
func withhold(out *http.Request, credentials []Credential) *injection {
	in := &injection{header: out.Header}
	for _, c := range credentials {
		name, _ := c.field()
		if !c.appliesTo(out) || c.Swap || c.KeepForeign || name == "" {
			continue
		}
		for _, name := range append([]string{name}, c.Drop...) {
			name = http.CanonicalHeaderKey(name)
			if slices.ContainsFunc(in.header[name], c.holdsToken) {
				delete(in.header, name)
				in.notes = append(in.notes, "removed "+name+", as this request gets no credential")
			}
		}
	}
	return in
}

func (c Credential) appliesTo(out *http.Request) bool {
	name, _ := c.field()
	path, _, _ := strings.Cut(out.URL.RequestURI(), "?")
	return c.Secret != "" && (c.Path == "" || c.Path == path) &&
		(c.OnRequest == nil || !c.OnRequest(out.URL.Path) || c.isIn(out.Header[name]))
}

func (in *injection) use(c Credential) {
	if !slices.Contains(in.services, c.Service) {
		in.services = append(in.services, c.Service)
	}
	in.drop = append(in.drop, c.Drop...)
}

func (in *injection) swap(address *url.URL, swaps []Credential) {
	if len(swaps) == 0 {
		return
	}
	for name, values := range in.header {
		for i, value := range values {
			if values[i] = in.replaceInBasic(value, swaps); values[i] == value {
				values[i] = in.replace(value, swaps, verbatim)
			}
			if values[i] != value {
				in.claimed = append(in.claimed, name)
			}
		}
	}
	address.RawQuery = in.replace(address.RawQuery, swaps, escapeInQuery)
}

func verbatim(s string) string { return s }

// escapeInQuery avoids "+", which not every server reads as a space.
func escapeInQuery(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

// replace makes one pass, so that a secret is never searched for placeholders.
func (in *injection) replace(text string, credentials []Credential, escape func(string) string) string {
	var pairs []string
	rest := text
	for _, c := range credentials {
		for _, placeholder := range []string{c.Placeholder, escape(c.Placeholder)} {
			if strings.Contains(rest, placeholder) {
				pairs, rest = append(pairs, placeholder, escape(c.Secret)), strings.ReplaceAll(rest, placeholder, "\x00")
				in.use(c)
			}
		}
	}
	if pairs == nil {
		return text
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func (in *injection) replaceInBasic(value string, credentials []Credential) string {
	pair, _ := decodeBasic(value)
	replaced := in.replace(pair, credentials, verbatim)
	if replaced == pair {
		return value
	}
	token := base64.StdEncoding.EncodeToString([]byte(replaced))
	// The scrubber finds a secret inside a longer token anyway, but for a character at each end.
	if len(token) <= maxScrubbedToken && len(in.encoded) < maxScrubbedTokens {
		in.encoded = append(in.encoded, strings.TrimRight(token, "="))
	}
	return "Basic " + token
}

func (in *injection) set(c Credential) {
	name, value := c.field()
	// git can send a token only as a password, and some hosts take it only so from git.
	if sent := in.header.Get(authorization); c.Username == "" && c.Placeholder != "" && !slices.Contains(in.claimed, authorization) {
		if basic := in.replaceInBasic(sent, []Credential{c}); basic != sent {
			in.header[authorization], in.claimed = []string{basic}, append(in.claimed, authorization)
		}
	}
	if slices.Contains(in.claimed, name) {
		return
	}
	in.claimed = append(in.claimed, name)
	if sent := in.header[name]; !c.isIn(sent) && slices.ContainsFunc(sent, c.holdsToken) {
		if c.KeepForeign {
			in.notes = append(in.notes, "passed on the client's own token in "+name)
			return
		}
		in.notes = append(in.notes, "overwrote the client's own token in "+name)
	}
	in.header[name] = []string{value}
	in.use(c)
}

// isIn reports whether a header's values hold the placeholder.
func (c Credential) isIn(values []string) bool {
	return c.Placeholder != "" && slices.ContainsFunc(values, func(value string) bool {
		pair, _ := decodeBasic(value)
		return strings.Contains(value, c.Placeholder) || strings.Contains(pair, c.Placeholder)
	})
}

// holdsToken reports whether a header's value is more than an empty frame,
// such as a script makes from a variable that is not set.
func (c Credential) holdsToken(value string) bool {
	if pair, ok := decodeBasic(value); ok {
		return strings.TrimSuffix(pair, ":") != c.Username
	}
	frames := []string{"", "Bearer", "Basic", "token", strings.Replace(c.Format, "%s", "", 1)}
	return !slices.ContainsFunc(frames, func(frame string) bool {
		return strings.EqualFold(strings.TrimSpace(frame), strings.TrimSpace(value))
	})
}

// decodeBasic returns the USER:PASSWORD in a header's value.
func decodeBasic(value string) (string, bool) {
	scheme, token, _ := strings.Cut(value, " ")
	if !strings.EqualFold(scheme, "Basic") {
		return "", false
	}
	pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(token), "="))
	if err != nil {
		return "", false
	}
	return string(pair), true
}
