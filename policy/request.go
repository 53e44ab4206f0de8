package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy/internal/reading"
)

const anyMethod = "ANY"

// Request is an HTTP request as it was sent, with nothing decoded.
//
// Servers differ on escapes, dot segments, repeated parameters and the like.
// A deny rule matches if any reading of the request does, and an allow rule
// only if all do.
type Request struct {
	// Query has no question mark.
	Method, Path, Query string
	// MethodOverride holds the values of headers such as
	// X-HTTP-Method-Override, separated by commas.
	MethodOverride string
}

// Scope returns the Methods and Path of a narrow rule that allows r.
func (r Request) Scope() (methods []string, path string) {
	read := r.read()
	if slices.ContainsFunc(read.methods, func(method string) bool { return !isMethod(method) }) {
		read.methods = []string{anyMethod}
	}
	return read.methods, reading.Cover(read.paths)
}

// readings holds all that servers may take a request for.
type readings struct {
	methods []string
	paths   []reading.Path // nil if there are too many: it may be any path
	query   reading.Query
}

func (r Request) read() *readings {
	read := &readings{paths: reading.Paths(r.Path), query: reading.ParseQuery(r.Query)}
	for _, method := range slices.Concat([]string{cmp.Or(r.Method, "GET")}, strings.Split(r.MethodOverride, ","), read.query.Values("_method")) {
		if method = strings.ToUpper(strings.TrimSpace(method)); method != "" {
			read.methods = append(read.methods, method)
		}
	}
	slices.Sort(read.methods)
	read.methods = slices.Compact(read.methods)
	return read
}

// conditions is the HTTP part of a rule.
type conditions struct {
	methods []string      // nil for any
	path    *reading.Glob // nil for any
	query   [][2]string
}

func parseConditions(r Rule) (*conditions, error) {
	c := &conditions{}
	for _, method := range r.Methods {
		if method = strings.ToUpper(strings.TrimSpace(method)); !isMethod(method) {
			return nil, fmt.Errorf("invalid method %.40q: write one such as GET or POST, or ANY", method)
		}
		c.methods = append(c.methods, method)
	}
	if slices.Contains(c.methods, anyMethod) {
		c.methods = nil
	}
	if r.Path != "" && r.Path != "/**" {
		glob, err := reading.ParseGlob(r.Path)
		if err != nil {
			return nil, fmt.Errorf("invalid path %.300q: %w", r.Path, err)
		}
		c.path = &glob
	}
	for _, condition := range r.Query {
		name, value, found := strings.Cut(condition, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("invalid query condition %.300q: write name=value", condition)
		}
		if r.Effect == Allow && slices.ContainsFunc(c.query, func(q [2]string) bool { return q[0] == name && q[1] != value }) {
			return nil, errors.New("an allow rule takes one value for each query parameter; add a rule for each value")
		}
		c.query = append(c.query, [2]string{name, value})
	}
	return c, nil
}

func isMethod(s string) bool {
	const maxLength = 32
	return s != "" && len(s) <= maxLength && s[0] != '-' && strings.Trim(s, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") == ""
}

func (c *conditions) hasMethod(method string) bool { return slices.Contains(c.methods, method) }

func (c *conditions) matchAny(r *readings) bool {
	return (c.methods == nil || slices.ContainsFunc(r.methods, c.hasMethod)) &&
		(c.path == nil || r.paths == nil || slices.ContainsFunc(r.paths, c.path.Match)) &&
		all(c.query, func(q [2]string) bool { return r.query.MayHave(q[0], q[1]) })
}

func (c *conditions) matchAll(r *readings) bool {
	return (c.methods == nil || all(r.methods, c.hasMethod)) &&
		(c.path == nil || r.paths != nil && all(r.paths, c.path.Match)) &&
		all(c.query, func(q [2]string) bool { return r.query.MustHave(q[0], q[1]) })
}

func all[T any](items []T, ok func(T) bool) bool {
	for _, item := range items {
		if !ok(item) {
			return false
		}
	}
	return true
}
