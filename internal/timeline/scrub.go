package timeline

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"
)

const (
	// maxUnscrubbed is how much of a text is searched, and maxText how much is kept.
	maxUnscrubbed, maxText = 64 << 10, 4 << 10
	maxName                = 256
	// A shorter value would be given away by the words that it blots out.
	shortestSecret = 4
	redacted       = "[secret]"
)

// clean makes records fit to store. It asks for the secrets only if one could be there.
func clean(records []queued, secrets func() ([]string, error)) {
	forms := sync.OnceValues(func() ([]string, error) {
		values, err := secrets()
		return spellings(values), err
	})
	for i := range records {
		r := &records[i].Record
		if r.Kind == Command || r.Kind == Tool || r.Kind == MCP || r.Kind == Approval {
			known, err := forms()
			if r.Subject, r.Detail = scrub(r.Subject, known), scrub(r.Detail, known); err != nil {
				r.Subject, _, _ = strings.Cut(r.Subject, " ")
				r.Detail = "the rest is withheld, since the secrets to look for could not be read"
			}
		}
		r.Subject, r.Detail = truncate(r.Subject, maxText), truncate(r.Detail, maxText)
		r.Actor, r.Action = truncate(r.Actor, maxName), truncate(r.Action, maxName)
	}
}

// spellings adds the ways in which a command line commonly quotes a value.
func spellings(values []string) (forms []string) {
	for _, value := range values {
		if len(value) < shortestSecret {
			continue
		}
		for _, form := range []string{value, inJSON(value, true), inJSON(value, false)} {
			forms = append(forms, form, strings.ReplaceAll(form, `'`, `'\''`))
		}
		escaped, encode := url.QueryEscape(value), base64.RawStdEncoding.EncodeToString
		// `echo VALUE | base64` adds a newline, which changes the last character.
		forms = append(forms, escaped, strings.ReplaceAll(escaped, "+", "%20"), url.PathEscape(value), encode([]byte(value)), encode([]byte(value+"\n")))
	}
	slices.Sort(forms)
	return slices.Compact(forms)
}

// inJSON leaves out the quotes. Go escapes <, > and &, and most other writers do not.
func inJSON(value string, escapeHTML bool) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(value) // a string cannot fail
	return quoted.String()[1 : quoted.Len()-len("\"\n")]
}

// scrub marks before it replaces, since secrets may overlap.
func scrub(text string, secrets []string) string {
	hidden := make([]bool, len(text))
	hide := func(from, to int) {
		for i := max(0, from); i < to; i++ {
			hidden[i] = true
		}
	}
	for _, secret := range secrets {
		for at := 0; ; at++ {
			found := strings.Index(text[at:], secret)
			if found < 0 {
				break
			}
			at += found
			hide(at, at+len(secret))
		}
		if len(text) == maxUnscrubbed { // it may have been cut inside one
			hide(len(text)-len(secret), len(text))
		}
		if start, shortened := strings.CutSuffix(text, "…"); shortened { // so may one that the caller cut
			for n := min(len(secret), len(start)); n >= shortestSecret; n-- {
				if strings.HasSuffix(start, secret[:n]) {
					hide(len(start)-n, len(start))
					break
				}
			}
		}
	}
	var kept strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			kept.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			kept.WriteString(redacted)
		}
	}
	return kept.String()
}

func truncate(text string, limit int) string {
	if text = strings.ReplaceAll(strings.ToValidUTF8(text, "?"), "\x00", "?"); len(text) > limit {
		return strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
	}
	return text
}
