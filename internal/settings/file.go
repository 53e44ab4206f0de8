package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/textfile"
	"github.com/sbx/sbx/internal/version"
)

const (
	fileVersion = 1
	fileShape   = `{"version": 1, "settings": {"KEY": VALUE}}`
)

// document is the file, undecoded so that what this release does not know survives an edit.
type document struct {
	top    map[string]json.RawMessage
	values map[string]json.RawMessage
	text   []byte
}

func parseDocument(path string, data []byte) (*document, error) {
	damaged := func(err error) error {
		return hint.With(err, "correct the file, whose shape is %s, or delete it to return to the defaults", fileShape)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, damaged(fmt.Errorf("%s: %w", path, err))
	}
	doc := &document{top: map[string]json.RawMessage{}, values: map[string]json.RawMessage{}, text: text}
	if len(bytes.TrimSpace(text)) == 0 {
		return doc, nil
	}
	if err := json.Unmarshal(text, &doc.top); err != nil {
		var syntax *json.SyntaxError
		if errors.As(err, &syntax) {
			return nil, damaged(fmt.Errorf("%s:%d: %w", path, doc.lineAt(int(syntax.Offset)-1), err))
		}
		return nil, damaged(fmt.Errorf("%s:1: the file is not a JSON object", path))
	}
	var format int
	if err := json.Unmarshal(doc.top["version"], &format); err != nil || format < 1 {
		return nil, damaged(fmt.Errorf(`%s:%d: "version" must be %d`, path, doc.lineOf("version"), fileVersion))
	}
	if err := version.CheckFormat(path, format, fileVersion); err != nil {
		return nil, err
	}
	if raw, ok := doc.top["settings"]; ok && (json.Unmarshal(raw, &doc.values) != nil || doc.values == nil) {
		return nil, damaged(fmt.Errorf(`%s:%d: "settings" must be a JSON object`, path, doc.lineOf("settings")))
	}
	for key := range doc.top {
		if _, err := define(key); err == nil {
			return nil, damaged(fmt.Errorf(`%s:%d: %s belongs inside "settings"`, path, doc.lineOf(key), key))
		}
	}
	return doc, nil
}

func (d *document) lineAt(offset int) int {
	return 1 + bytes.Count(d.text[:max(0, min(offset, len(d.text)))], []byte("\n"))
}

func (d *document) lineOf(key string) int { return d.lineAt(bytes.Index(d.text, []byte(`"`+key+`"`))) }

// Set stores a value, given as the user typed it. The warning, if not empty,
// must be shown. Set does not look at other values, so it can repair a file
// that [Load] refuses for a bad one.
func Set(path, key, value string) (warning string, err error) {
	d, err := define(key)
	if err != nil {
		return "", err
	}
	if err := CheckUnfixed(key, value); err != nil {
		return "", err
	}
	parsed, err := d.fromText(value)
	if err == nil && d.prepare != nil {
		parsed, err = d.prepare(parsed)
	}
	if parsed, err = d.checked(parsed, err); err != nil {
		return "", hint.With(fmt.Errorf("set %s: %w", key, err), "correct the value; the setting is unchanged")
	}
	raw, err := json.Marshal(parsed)
	if err != nil {
		return "", err
	}
	if err := edit(path, func(values map[string]json.RawMessage) error { values[key] = raw; return nil }); err != nil {
		return "", err
	}
	return d.warning(), nil
}

// Unset returns a key to its default. It also removes a stored key that this
// release does not know.
func Unset(path, key string) error {
	return edit(path, func(values map[string]json.RawMessage) error {
		if _, stored := values[key]; stored {
			delete(values, key)
			return nil
		}
		_, err := define(key)
		return err
	})
}

func edit(path string, change func(map[string]json.RawMessage) error) error {
	unlock, err := atomicfile.Lock(path)
	if err != nil {
		return err
	}
	defer unlock()
	data, err := atomicfile.Read(path)
	if err != nil {
		return err
	}
	doc, err := parseDocument(path, data)
	if err != nil {
		return err
	}
	if err := change(doc.values); err != nil {
		return err
	}
	out := map[string]any{}
	for key, raw := range doc.top {
		out[key] = raw
	}
	out["version"], out["settings"] = fileVersion, doc.values
	if data, err = json.MarshalIndent(out, "", "  "); err != nil {
		return err
	}
	if len(data) >= atomicfile.MaxSize {
		return fmt.Errorf("the settings would be larger than %d MiB; give a smaller value", atomicfile.MaxSize>>20)
	}
	return atomicfile.Write(path, append(data, '\n'), 0o600)
}
