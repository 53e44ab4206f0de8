package reading

import (
	"slices"
	"strings"
)

// maxDecodings is how many servers in a row are assumed to decode a query.
const maxDecodings = 3

// Query holds the parameters that servers may find in a query, by loose name.
type Query map[string][]parameter

type parameter struct {
	name, value string   // decoded once
	certain     bool     // every server finds it
	values      []string // all that it may be read as, in one case
}

// ParseQuery reads a query as it was sent, without its question mark.
func ParseQuery(raw string) Query {
	if raw == "" {
		return nil
	}
	q, inFragment := Query{}, false
	for field := range strings.SplitSeq(raw, "&") {
		inFragment = inFragment || strings.Contains(field, "#")
		q.add(field, !inFragment)
		// Some servers also end a parameter at these.
		if pieces := strings.FieldsFunc(field, func(c rune) bool { return c == ';' || c == '#' }); strings.ContainsAny(field, ";#") {
			for _, piece := range pieces {
				q.add(piece, false)
			}
		}
	}
	return q
}

func (q Query) add(field string, certain bool) {
	name, value, _ := strings.Cut(field, "=")
	p := parameter{name: unescapeForm(name), value: unescapeForm(value), certain: certain, values: []string{fold(unescape(value))}}
	for range maxDecodings {
		name, value = unescapeForm(name), unescapeForm(value)
		p.values = append(p.values, fold(value))
	}
	p.values = slices.Compact(p.values)
	key := looseName(name)
	q[key] = append(q[key], p)
}

func unescapeForm(s string) string { return unescape(strings.ReplaceAll(s, "+", " ")) }

// looseName joins the names that some framework takes for the same: in any
// case, with [] behind them, or with PHP's underscore for a dot or a space.
func looseName(name string) string {
	name = strings.TrimSuffix(strings.TrimSpace(name), "[]")
	return fold(strings.ReplaceAll(strings.ReplaceAll(name, ".", "_"), " ", "_"))
}

// Values returns what the parameter may be read as, in lower case.
func (q Query) Values(name string) (values []string) {
	for _, p := range q[looseName(name)] {
		values = append(values, p.values...)
	}
	return values
}

// MayHave reports whether some server reads name as value.
func (q Query) MayHave(name, value string) bool {
	value = fold(value)
	return slices.ContainsFunc(q[looseName(name)], func(p parameter) bool { return slices.Contains(p.values, value) })
}

// MustHave reports whether every server reads name as value and nothing else.
func (q Query) MustHave(name, value string) (found bool) {
	for _, p := range q[looseName(name)] {
		if p.value != value {
			return false
		}
		found = found || p.certain && p.name == name
	}
	return found
}
