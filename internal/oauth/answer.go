package oauth

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sbx/sbx/kit"
)

const (
	identityField = "id_token"
	// opaqueLength is where a word starts to look like a token.
	opaqueLength = 20
	longestLife  = 100 * 365 * 24 * time.Hour
)

// answer is a token endpoint's response, fit for a sandbox.
type answer struct {
	status int
	header http.Header
	body   []byte
}

func (a *answer) response(request *http.Request) *http.Response {
	header := a.header.Clone()
	header.Set("Content-Length", strconv.Itoa(len(a.body)))
	return &http.Response{
		StatusCode: a.status, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: header,
		Body: io.NopCloser(bytes.NewReader(a.body)), ContentLength: int64(len(a.body)), Request: request,
	}
}

// readAnswer takes the tokens out of a response, and those of the old login
// too. The login that it returns is nil if none was issued.
func readAnswer(config *kit.OAuth, response *http.Response, old Login, now time.Time) (*answer, *Login, error) {
	defer response.Body.Close()
	if response.StatusCode/100 == 3 {
		return nil, nil, failf("the token endpoint redirects to where tokens would not be intercepted; check oauth.tokenEndpoint in the kit")
	}
	body, err := readBody(response.Body, response.Header.Values("Content-Encoding"))
	if err != nil {
		return nil, nil, failf("the token endpoint's response %v, so it is withheld", err)
	}
	m, understood := parseMessage(body)
	succeeded := response.StatusCode/100 == 2
	var issued *Login
	pairs := [][2]string{{old.Access, config.AccessSentinel}, {old.Refresh, config.RefreshSentinel}, {old.Client.Fields["client_secret"], marker}}
	if succeeded {
		issued = issuedBy(config, m, old, now)
	}
	if issued != nil {
		pairs = append(pairs, [2]string{issued.Access, config.AccessSentinel}, [2]string{issued.Refresh, config.RefreshSentinel})
		if identity := m.text(identityField); identity != "" {
			pairs = append(pairs, [2]string{identity, unsigned(identity)})
		}
	}
	hide := newHider(pairs)
	if issued == nil && mayHoldToken(config, m, hide(string(body)), succeeded) {
		return nil, nil, failf("the token endpoint's response has no usable field %q but may hold a token, so it is withheld; check oauth.responseFields in the kit",
			config.Fields.AccessToken)
	}

	a := &answer{status: response.StatusCode, header: http.Header{}, body: []byte(hide(string(body)))}
	if understood {
		m.fields, _ = mapStrings("", m.fields, func(name, text string) string {
			if hidden := hide(text); hidden != text || issued == nil || !namesToken(config, name) || text == "" {
				return hidden
			}
			return marker // a further token, such as one for another audience
		}).(map[string]any)
		a.body, _ = m.encode()
	}
	for name, values := range response.Header {
		// A cookie that comes with tokens can be worth as much as they are.
		if !slices.Contains([]string{"Content-Encoding", "Content-Length", "Content-Digest", "Trailer", "Set-Cookie"}, name) && hide(name) == name {
			for _, value := range values {
				a.header.Add(name, hide(value))
			}
		}
	}
	return a, issued, nil
}

// issuedBy returns the old login with the message's tokens, or nil.
func issuedBy(config *kit.OAuth, m message, login Login, now time.Time) *Login {
	access, _ := m.fields[config.Fields.AccessToken].(string)
	refresh, isText := m.fields[config.Fields.RefreshToken].(string)
	unprintable := func(r rune) bool { return r < ' ' || r > '~' } // RFC 6749 appendix A.12
	if access == "" || strings.ContainsFunc(access+refresh, unprintable) || !isText && m.fields[config.Fields.RefreshToken] != nil {
		return nil
	}
	login.Version, login.Access, login.Refresh = loginVersion, access, cmp.Or(refresh, login.Refresh)
	login.Scope, login.AnswersInForm = cmp.Or(m.text(config.Fields.Scope), login.Scope), m.form
	if identity := m.text(identityField); identity != "" && identity != access && identity != refresh {
		login.Identity = unsigned(identity)
	}
	login.IssuedAt, login.ExpiresAt = now.UTC(), time.Time{}
	seconds, _ := strconv.ParseFloat(m.text(config.Fields.ExpiresIn), 64)
	if expiry, ok := claims(access)["exp"].(float64); ok && seconds == 0 {
		seconds = expiry - float64(now.Unix())
	}
	if seconds > 0 && seconds < longestLife.Seconds() {
		login.ExpiresAt = login.IssuedAt.Add(time.Duration(seconds * float64(time.Second)))
	}
	return &login
}

func namesToken(config *kit.OAuth, name string) bool {
	folded := strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name))
	return name == config.Fields.AccessToken || name == config.Fields.RefreshToken ||
		strings.HasSuffix(folded, "token") || strings.HasSuffix(folded, "apikey")
}

// mayHoldToken judges a response in which no token was found. Refusals and
// "not yet" must pass, since clients poll and act on them.
func mayHoldToken(config *kit.OAuth, m message, body string, succeeded bool) (suspect bool) {
	opaque := func(text string) bool {
		return succeeded && m.fields["error"] == nil && slices.ContainsFunc(strings.Fields(text), func(word string) bool {
			return len(word) >= opaqueLength && strings.Trim(word, "abcdefghijklmnopqrstuvwxyz_") != ""
		})
	}
	if m.fields == nil {
		return opaque(body) || strings.Contains(body, `"`+config.Fields.AccessToken+`"`) || strings.Contains(body, config.Fields.AccessToken+"=")
	}
	mapStrings("", m.fields, func(name, text string) string {
		named := name == config.Fields.AccessToken || succeeded && namesToken(config, name)
		suspect = suspect || named && text != "" || name != "" && opaque(text)
		return text
	})
	return suspect
}

// newHider replaces each pair's token, as it is or encoded, with its stand-in.
func newHider(pairs [][2]string) func(string) string {
	var forms [][2]string
	for _, pair := range pairs {
		token := pair[0]
		if token == "" {
			continue
		}
		quoted, _ := json.Marshal(token)
		for _, form := range []string{
			token, url.QueryEscape(token), url.PathEscape(token), string(quoted[1 : len(quoted)-1]), strings.ReplaceAll(token, "/", `\/`),
			base64.RawStdEncoding.EncodeToString([]byte(token)), base64.RawURLEncoding.EncodeToString([]byte(token)),
		} {
			forms = append(forms, [2]string{form, pair[1]})
		}
	}
	// One token may begin with another.
	slices.SortStableFunc(forms, func(a, b [2]string) int { return len(b[0]) - len(a[0]) })
	var flat []string
	for _, form := range forms {
		flat = append(flat, form[:]...)
	}
	return strings.NewReplacer(flat...).Replace
}

// recall answers a refresh that another sandbox has already made.
func recall(config *kit.OAuth, login *Login, now time.Time) *answer {
	m := message{form: login.AnswersInForm, fields: map[string]any{"token_type": "Bearer", config.Fields.RefreshToken: config.RefreshSentinel}}
	m.fields[config.Fields.AccessToken] = config.AccessSentinel
	if !login.ExpiresAt.IsZero() {
		m.fields[config.Fields.ExpiresIn] = json.Number(strconv.Itoa(int(login.ExpiresAt.Sub(now).Seconds())))
	}
	if login.Scope != "" {
		m.fields[config.Fields.Scope] = login.Scope
	}
	if login.Identity != "" {
		m.fields[identityField] = login.Identity
	}
	body, contentType := m.encode()
	return &answer{http.StatusOK, http.Header{"Content-Type": {contentType}, "Cache-Control": {"no-store"}}, body}
}
