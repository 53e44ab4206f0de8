package scrub

import (
	"encoding/base64"
	"encoding/json"
	"html"
	"net/url"
	"strconv"
	"strings"
)

// formsOf returns the spellings in which a host is likely to echo secret.
func formsOf(secret string) []string {
	forms := []string{secret, html.EscapeString(secret), strings.ReplaceAll(secret, "/", `\/`)}

	// Go's own errors quote what they could not parse.
	quoted := strconv.Quote(secret)
	forms = append(forms, quoted[1:len(quoted)-1])
	if text, err := json.Marshal(secret); err == nil {
		forms = append(forms, string(text[1:len(text)-1]))
	}

	query := url.QueryEscape(secret)
	strict := strings.ReplaceAll(query, "+", "%20")
	for _, escaped := range []string{query, strict, strings.ReplaceAll(strict, "%2F", "/"), url.PathEscape(secret)} {
		forms = append(forms, escaped, lowerEscapes(escaped))
	}

	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		forms = append(forms, encoding.EncodeToString([]byte(secret)))
		// Inside a longer text the secret starts at one of three offsets in a
		// base64 group. Keep the characters that its neighbours cannot change.
		for offset := range 3 {
			text := encoding.EncodeToString(append(make([]byte, offset), secret...))
			forms = append(forms, text[(offset*8+5)/6:(offset+len(secret))*8/6])
		}
	}
	return forms
}

func lowerEscapes(escaped string) string {
	parts := strings.Split(escaped, "%")
	for i := 1; i < len(parts); i++ {
		parts[i] = strings.ToLower(parts[i][:2]) + parts[i][2:]
	}
	return strings.Join(parts, "%")
}
