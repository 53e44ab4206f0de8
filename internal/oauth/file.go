package oauth

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strings"

	"github.com/sbx/sbx/internal/textfile"
	"github.com/sbx/sbx/kit"
)

// UpdateFile returns what a credential file should hold, given what it holds.
// With a nil login it takes the sentinels out; an empty result means no file.
// displaces reports that the file had content and no sentinel, which is worth a copy.
func UpdateFile(config *kit.OAuth, login *Login, current []byte) (next []byte, displaces bool, err error) {
	ours := bytes.Contains(current, []byte(config.AccessSentinel)) || bytes.Contains(current, []byte(config.RefreshSentinel))
	if login == nil && !ours {
		return current, false, nil
	}
	rendered, err := render(config, login)
	if err != nil {
		return nil, false, err
	}
	displaces = !ours && len(bytes.TrimSpace(current)) > 0
	have, want := parseObject(current), parseObject(rendered)
	switch mergeable := have != nil && want != nil; {
	case login == nil && !mergeable:
		return nil, false, nil
	case !mergeable:
		return rendered, displaces, nil
	case login == nil:
		if subtract(have, want); len(have) == 0 {
			return nil, false, nil
		}
	case !overlay(have, want):
		return current, false, nil
	}
	next, err = formatObject(have)
	return next, displaces, err
}

func render(config *kit.OAuth, login *Login) ([]byte, error) {
	values := newPlaceholders(config, login)
	if config.File.Structure == "" {
		text, err := values.expand(config.File.Template)
		return []byte(text), err
	}
	structure := parseObject([]byte(config.File.Structure))
	if structure == nil {
		return nil, errors.New("the structure is not a JSON object")
	}
	filled, err := values.fill(structure)
	if err != nil {
		return nil, err
	}
	return formatObject(filled)
}

// fill gives a string that is one placeholder that placeholder's own type.
func (p placeholders) fill(value any) (_ any, err error) {
	switch value := value.(type) {
	case string:
		switch strings.ReplaceAll(value, " ", "") {
		case "{{.ExpiresAt}}":
			return p.ExpiresAt, nil
		case "{{.Scopes}}", "{{.ScopesJSON}}":
			return p.Scopes, nil
		case "{{.PrimaryApiKey}}":
			return nil, nil
		}
		return p.expand(value)
	case []any:
		for i := range value {
			if value[i], err = p.fill(value[i]); err != nil {
				return nil, err
			}
		}
	case map[string]any:
		for key := range value {
			if value[key], err = p.fill(value[key]); err != nil {
				return nil, err
			}
		}
	}
	return value, nil
}

func parseObject(data []byte) map[string]any {
	text, err := textfile.Decode(data)
	if m, ok := parseMessage(text); err == nil && ok && !m.form {
		return m.fields
	}
	return nil
}

func formatObject(object any) ([]byte, error) {
	data, err := json.MarshalIndent(object, "", "  ")
	return append(data, '\n'), err
}

// overlay sets want's values in have, and reports whether any differed.
func overlay(have, want map[string]any) (changed bool) {
	for key, value := range want {
		inner, isObject := have[key].(map[string]any)
		if wanted, both := value.(map[string]any); isObject && both {
			changed = overlay(inner, wanted) || changed
		} else if !reflect.DeepEqual(have[key], value) {
			have[key], changed = value, true
		}
	}
	return changed
}

// subtract deletes ours' keys from have, and the objects that this empties.
func subtract(have, ours map[string]any) {
	for key, value := range ours {
		inner, isObject := have[key].(map[string]any)
		if nested, both := value.(map[string]any); isObject && both {
			if subtract(inner, nested); len(inner) > 0 {
				continue
			}
		}
		delete(have, key)
	}
}
