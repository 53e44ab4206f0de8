package envfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/yamltree"
	"github.com/sbx/sbx/spec"
)

const (
	reference = "docs/environment-reference.md"
	// maxProblems keeps the report on a hopeless file readable.
	maxProblems = 200
)

// Problems is everything found wrong with the files, in reading order.
type Problems []spec.Problem

// Error gives one problem a line.
func (ps Problems) Error() string { return spec.Problems(ps).Error() }

// Hint gives the user's next step.
func (ps Problems) Hint() string {
	if !slices.ContainsFunc(ps, func(p spec.Problem) bool { return !strings.Contains(p.Message, argFlag) }) {
		return "give each declared argument its value with " + argFlag + " NAME=VALUE, or as a line in an --env-args-file"
	}
	return "correct the file at the places named, then try again; " + reference + " describes every field"
}

// origin is where a node was written. Merging moves list items, so the field
// can differ from the one in the merged tree.
type origin struct{ file, field string }

// report collects the problems of one load. Its fields are those of the merged tree.
type report struct {
	file     *File
	problems Problems
	origins  map[*yaml.Node]origin
	places   map[string]*yaml.Node
	// unfilled holds the scalars whose placeholders have no value.
	unfilled map[*yaml.Node]bool
	// unreadable holds the fields that failed to decode. Validation sees them
	// as empty, so what it says about them would mislead.
	unreadable map[string]bool
}

func newReport(f *File) *report {
	return &report{file: f, origins: map[*yaml.Node]origin{}, places: map[string]*yaml.Node{}, unfilled: map[*yaml.Node]bool{}, unreadable: map[string]bool{}}
}

// remember records the origin of node and of all below it.
func (r *report) remember(node *yaml.Node, at origin) {
	r.origins[node] = at
	for key, value := range yamltree.Pairs(node) {
		r.origins[key] = origin{at.file, yamltree.Child(at.field, key.Value)}
		r.remember(value, r.origins[key])
	}
	for i, item := range items(node) {
		r.remember(item, origin{at.file, yamltree.Item(at.field, i)})
	}
}

func (r *report) at(node *yaml.Node, message string) spec.Problem {
	if node == nil {
		return spec.Problem{File: r.file.ProjectFile, Message: message}
	}
	return spec.Problem{File: r.origins[node].file, Line: node.Line, Column: node.Column, Field: r.origins[node].field, Message: message}
}

func (r *report) errorAt(node *yaml.Node, message string) {
	r.problems = append(r.problems, r.at(node, message))
}

func (r *report) sets(field string) bool { return r.places[field] != nil }

func (r *report) errorf(field, format string, args ...any) {
	r.add(field, fmt.Sprintf(format, args...), false)
}

// check reports another package's verdict on a field, with its next step.
func (r *report) check(field string, err error) {
	if err != nil {
		r.add(field, strings.TrimSuffix(err.Error()+"; "+hint.Of(err), "; "), false)
	}
}

// add places a problem at its field, or at the nearest enclosing one that is set.
func (r *report) add(field, message string, warning bool) {
	nearest := ""
	for outer := field; outer != ""; outer = outer[:max(0, strings.LastIndexAny(outer, ".["))] {
		if r.unreadable[outer] {
			return
		}
		if nearest == "" && r.sets(outer) {
			nearest = outer
		}
	}
	problem := r.at(r.places[nearest], message)
	problem.Field, problem.Warning = problem.Field+field[len(nearest):], warning
	r.problems = append(r.problems, problem)
}

// blurred reports whether a key of field could not be read, so that it is not
// known which of them are set.
func (r *report) blurred(field string, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return r.unreadable[yamltree.Child(field, key)] })
}

func (r *report) sorted() Problems {
	slices.SortStableFunc(r.problems, func(a, b spec.Problem) int {
		return cmp.Or(slices.Index(r.file.Files, a.File)-slices.Index(r.file.Files, b.File), a.Line-b.Line, a.Column-b.Column)
	})
	return r.problems
}

func (r *report) err() error {
	errs := slices.DeleteFunc(slices.Clone(r.sorted()), func(p spec.Problem) bool { return p.Warning })
	if extra := len(errs) - maxProblems; extra > 0 {
		errs = append(errs[:maxProblems], r.at(nil, fmt.Sprintf("%d more problems are not shown", extra)))
	}
	if len(errs) == 0 {
		return nil
	}
	return errs
}
