package spec

import (
	"cmp"
	"fmt"
	"strings"

	"gopkg.in/yaml.v3"
)

type place struct{ line, column int }

func placeOf(node *yaml.Node) place { return place{node.Line, node.Column} }

// ProblemAt returns an error placed at a field of the parsed file, or at the
// nearest enclosing field if the file lacks that one.
func (s *Spec) ProblemAt(field, format string, args ...any) Problem {
	at := s.places[s.nearest(field)]
	return Problem{File: s.file, Line: at.line, Column: at.column, Field: field, Message: fmt.Sprintf(format, args...)}
}

// Problem is [Spec.ProblemAt] with a finished message.
func (s *Spec) Problem(field, message string) Problem { return s.ProblemAt(field, "%s", message) }

// Sets reports whether the file gives a value, even false, "" or [], to a v2
// path such as "sandbox.command.interactive" or "environment.variables.TZ". A
// plain list under sandbox.command sets sandbox.command.default.
func (s *Spec) Sets(path string) bool {
	_, ok := s.places[path]
	return ok
}

func (s *Spec) nearest(field string) string {
	for !s.Sets(field) && field != "" {
		field = parentField(field)
	}
	return field
}

func parentField(field string) string {
	return field[:max(0, strings.LastIndexAny(field, ".["))]
}

// report collects the problems of one spec.
type report struct {
	spec     *Spec
	problems Problems
	// unreadable holds the fields that failed to decode. Validation sees them
	// as empty, so what it says about them would mislead.
	unreadable map[string]bool
	// v1Fields names the v1 key at each place, once a v1 spec is folded.
	v1Fields map[v1Place]string
	// unbound is [ParseOptions.Unbound].
	unbound bool
}

func newReport(file string) *report {
	return &report{spec: &Spec{file: cmp.Or(file, "spec.yaml"), places: map[string]place{}}, unreadable: map[string]bool{}}
}

func (r *report) errorAt(at place, field, message string) {
	r.problems = append(r.problems, Problem{File: r.spec.file, Line: at.line, Column: at.column, Field: field, Message: message})
}

func (r *report) errorf(field, format string, args ...any) {
	r.add(r.spec.ProblemAt(field, format, args...))
}

func (r *report) warnf(field, format string, args ...any) {
	problem := r.spec.ProblemAt(field, format, args...)
	problem.Warning = true
	r.add(problem)
}

func (r *report) add(problem Problem) {
	for field := problem.Field; field != ""; field = parentField(field) {
		if r.unreadable[field] {
			return
		}
	}
	problem.Field = r.asWritten(problem.Field)
	r.problems = append(r.problems, problem)
}
