package managed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"unicode/utf8"
)

const (
	// MaxBodyBytes bounds a request that is JSON.
	MaxBodyBytes = 16 << 20

	maxMetadataPairs, maxMetadataKey, maxMetadataValue = 16, 64, 512
)

func readBody[In any](r *http.Request) (body In, err error) {
	tooLarge := &Error{Status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf("the request is larger than the limit of %d MiB", MaxBodyBytes>>20)}
	if r.ContentLength > MaxBodyBytes {
		return body, tooLarge
	}
	text, err := io.ReadAll(io.LimitReader(r.Body, MaxBodyBytes+1))
	switch text = bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")); {
	case len(text) > MaxBodyBytes:
		return body, tooLarge
	case err != nil:
		return body, invalid("body", "it cannot be read: %v", err)
	case len(bytes.TrimSpace(text)) == 0:
		return body, nil
	}
	return body, decode("", text, &body)
}

// decode refuses unknown fields, since one may be a restriction. Its errors
// name the field below at, and quote no value.
func decode(at string, text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil && decoder.More() {
		return invalid(below(at, ""), "something follows the JSON value")
	}
	if _, ours := errors.AsType[*Error](err); err == nil || ours {
		return err
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		got, _, _ := strings.Cut(mismatch.Value, " ")
		return invalid(below(at, mismatch.Field), "it cannot be a JSON %s", got)
	}
	if name, unknown := strings.CutPrefix(err.Error(), "json: unknown field "); unknown {
		return invalid(below(at, fmt.Sprintf("%.100s", strings.Trim(name, `"`))), "sbx knows no such field")
	}
	return invalid(below(at, ""), "it is not valid JSON, near byte %d", decoder.InputOffset())
}

func below(at, field string) string {
	if path := strings.Trim(at+"."+field, "."); path != "" {
		return path
	}
	return "body"
}

func item(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }

// given tells a field of an update that was sent, even as null, from one that was left out.
func given(raw json.RawMessage) bool { return raw != nil }

func isNull(raw json.RawMessage) bool { return raw == nil || string(raw) == "null" }

// patch replaces a value by a field of an update, if that was given. Null is the zero value.
func patch[T any](field string, raw json.RawMessage, value *T) error {
	if !given(raw) {
		return nil
	}
	var next T
	err := decode(field, raw, &next)
	if err == nil {
		*value = next
	}
	return err
}

// checkText bounds a text in characters.
func checkText(field, text string, least, most int) error {
	switch length := utf8.RuneCountInString(text); {
	case length < least:
		return invalid(field, "it is required")
	case length > most:
		return invalid(field, "it is longer than the limit of %d characters", most)
	case strings.ContainsRune(text, 0):
		return invalid(field, "it holds a NUL character")
	}
	return nil
}

// Metadata is the client's own. An answer always has it, as an object.
type Metadata map[string]string

// patched returns a checked copy with the changes made. A null value removes its key.
func (m Metadata) patched(changes map[string]*string) (Metadata, error) {
	next := Metadata{}
	maps.Copy(next, m)
	for key, value := range changes {
		if err := checkText("metadata key", key, 1, maxMetadataKey); err != nil {
			return nil, err
		}
		if value == nil {
			delete(next, key)
		} else if next[key] = *value; checkText("", *value, 0, maxMetadataValue) != nil {
			return nil, checkText("metadata."+key, *value, 0, maxMetadataValue)
		}
	}
	if len(next) > maxMetadataPairs {
		return nil, invalid("metadata", "it has more than the limit of %d pairs", maxMetadataPairs)
	}
	return next, nil
}
