package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// kind is a value's shape.
type kind struct {
	name   string // as a record reports it
	wanted string
	decode func(raw []byte) (value any, ok bool)
}

var (
	kindString = kind{"string", "a string", decodeAs[string]}
	kindBool   = kind{"bool", "true or false", decodeAs[bool]}
	kindInt    = kind{"int", "a whole number", decodeAs[int]}
	kindList   = kind{"json", `a JSON list of strings, such as ["one", "two"]`, decodeAs[[]string]}
	kindObject = kind{"json", `a JSON object of strings, such as {"api.example.test": "127.0.0.1"}`, decodeAs[map[string]string]}
	kindJSON   = kind{"json", "JSON", decodeAs[any]}
)

func decodeAs[T any](raw []byte) (any, bool) {
	var value *T
	if err := json.Unmarshal(raw, &value); err != nil || value == nil {
		return nil, false
	}
	return *value, true
}

// fromJSON reads a value as the file holds it.
func (d definition) fromJSON(raw []byte) (any, error) {
	value, ok := d.kind.decode(raw)
	if !ok {
		return nil, errors.New("the value must be " + d.kind.wanted)
	}
	return value, nil
}

// fromText reads a value as it is typed in a command or a variable.
func (d definition) fromText(text string) (any, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch d.kind.name {
	case kindString.name:
		return text, nil
	case kindBool.name:
		if value, err := strconv.ParseBool(text); err == nil {
			return value, nil
		}
	}
	return d.fromJSON([]byte(text))
}

// checked completes fromJSON or fromText.
func (d definition) checked(value any, err error) (any, error) {
	if err != nil || d.check == nil {
		return value, err
	}
	return d.check(value)
}

func oneOf(choices ...string) func(any) (any, error) {
	return func(value any) (any, error) {
		text, _ := value.(string)
		if !slices.Contains(choices, strings.ToLower(text)) {
			return nil, fmt.Errorf("%.80q is not one of %s", text, strings.Join(choices, ", "))
		}
		return strings.ToLower(text), nil
	}
}

func between(least, most int) func(any) (any, error) {
	return func(value any) (any, error) {
		if number, _ := value.(int); number < least || number > most {
			return nil, fmt.Errorf("%d is not between %d and %d", number, least, most)
		}
		return value, nil
	}
}

func checkHosts(value any) (any, error) {
	given, _ := value.(map[string]string)
	hosts := make(map[string]string, len(given))
	for _, written := range slices.Sorted(maps.Keys(given)) {
		name := strings.TrimSuffix(strings.ToLower(written), ".")
		if _, err := netip.ParseAddr(name); err == nil || !isName(name) {
			return nil, fmt.Errorf("%.80q is not a host name; write it in ASCII, with no scheme, port or wildcard", written)
		}
		address, err := netip.ParseAddr(given[written])
		if err != nil || address.Zone() != "" {
			return nil, fmt.Errorf("%s: %.80q is not an IP address, such as 127.0.0.1 or ::1", name, given[written])
		}
		text := address.Unmap().String()
		if other, ok := hosts[name]; ok && other != text {
			return nil, fmt.Errorf("%s is given two addresses", name)
		}
		hosts[name] = text
	}
	return hosts, nil
}

// isName reports whether text is labels of ASCII letters, digits, - and _, joined by dots.
func isName(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	for label := range strings.SplitSeq(text, ".") {
		if label == "" || len(label) > 63 || strings.Trim(label, allowed) != "" {
			return false
		}
	}
	return len(text) <= 253
}
