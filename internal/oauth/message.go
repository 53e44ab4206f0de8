package oauth

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

const (
	// maxMessage bounds what goes to or comes from a token endpoint, once decompressed.
	maxMessage = 1 << 20
	// maxZstdWindow is the most that HTTP allows (RFC 9659).
	maxZstdWindow = 8 << 20
)

// readBody undoes the content codings, last first.
func readBody(body io.Reader, codings []string) ([]byte, error) {
	data, err := readBounded(body)
	names := strings.FieldsFunc(strings.ToLower(strings.Join(codings, ",")), func(r rune) bool { return r == ',' || r == ' ' })
	for _, name := range slices.Backward(names) {
		if err == nil && len(data) > 0 {
			data, err = decompress(name, data)
		}
	}
	return data, err
}

func readBounded(r io.Reader) ([]byte, error) {
	if r == nil {
		return nil, nil
	}
	data, err := io.ReadAll(io.LimitReader(r, maxMessage+1))
	if err != nil {
		return nil, errors.New("is cut short or damaged") // the cause may quote it
	}
	if len(data) > maxMessage {
		return nil, fmt.Errorf("is larger than %d MiB", maxMessage>>20)
	}
	return data, nil
}

func decompress(coding string, data []byte) ([]byte, error) {
	switch coding {
	case "identity":
		return data, nil
	case "gzip", "x-gzip":
		if r, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
			return readBounded(r)
		}
	case "deflate":
		if r, err := zlib.NewReader(bytes.NewReader(data)); err == nil {
			return readBounded(r)
		}
		return readBounded(flate.NewReader(bytes.NewReader(data))) // some servers leave out the wrapper
	case "br":
		return readBounded(brotli.NewReader(bytes.NewReader(data)))
	case "zstd":
		if r, err := zstd.NewReader(bytes.NewReader(data), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow)); err == nil {
			defer r.Close()
			return readBounded(r)
		}
	}
	return nil, errors.New("is compressed in a way that cannot be read")
}

// message is a JSON object or a form. Issuers mislabel both, so the content decides.
type message struct {
	fields map[string]any
	form   bool
}

func parseMessage(data []byte) (message, bool) {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	m := message{fields: map[string]any{}}
	if bytes.HasPrefix(data, []byte("{")) {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if decoder.Decode(&m.fields) != nil || decoder.InputOffset() != int64(len(data)) {
			return message{}, false
		}
		return m, true
	}
	values, err := url.ParseQuery(string(data))
	if err != nil || !bytes.Contains(data, []byte("=")) || bytes.ContainsAny(data, "<\"\n\x00") {
		return message{}, false
	}
	for name := range values {
		m.fields[name] = values.Get(name)
	}
	m.form = true
	return m, true
}

// text returns a string or a number, and joins a list of strings with spaces.
func (m message) text(name string) string {
	switch value := m.fields[name].(type) {
	case string:
		return value
	case json.Number:
		return value.String()
	case []any:
		var words []string
		for _, item := range value {
			if word, ok := item.(string); ok {
				words = append(words, word)
			}
		}
		return strings.Join(words, " ")
	}
	return ""
}

func (m message) encode() (data []byte, contentType string) {
	if !m.form {
		var out bytes.Buffer
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(m.fields) // it holds only what JSON can
		return bytes.TrimSpace(out.Bytes()), "application/json"
	}
	values := url.Values{}
	for name := range m.fields {
		values.Set(name, m.text(name))
	}
	return []byte(values.Encode()), "application/x-www-form-urlencoded"
}

// mapStrings returns value with every string changed, keys too. A key has the name "".
func mapStrings(name string, value any, change func(name, text string) string) any {
	switch value := value.(type) {
	case string:
		return change(name, value)
	case []any:
		changed := make([]any, len(value))
		for i, item := range value {
			changed[i] = mapStrings(name, item, change)
		}
		return changed
	case map[string]any:
		changed := make(map[string]any, len(value))
		for key, item := range value {
			changed[change("", key)] = mapStrings(key, item, change)
		}
		return changed
	}
	return value
}
