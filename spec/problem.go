package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/plaintext"
)

// Problem is one error or warning about a kit.
type Problem struct {
	File string `json:"file"`
	// Line and Column count from 1. They are 0 when the whole file is meant.
	Line   int `json:"line"`
	Column int `json:"column"`
	// Field is a path such as "setup.install[0].command", or empty.
	Field   string `json:"field"`
	Message string `json:"message"`
	// Warning is true when the kit works despite the problem.
	Warning bool `json:"warning"`
}

// String gives "file:line:col: field: message" on one line that is safe to
// print, leaving out the parts that the problem lacks.
func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place += fmt.Sprintf(":%d:%d", p.Line, p.Column)
	}
	parts := slices.DeleteFunc([]string{place, p.Field, p.Message}, func(part string) bool { return part == "" })
	return plaintext.Line(strings.Join(parts, ": "))
}

// asksForValue reports a fault in what the kit's user gave, not in the kit.
func (p Problem) asksForValue() bool {
	name, isArg := strings.CutPrefix(p.Field, "args.")
	return isArg && strings.Contains(p.Message, "--kit-arg "+name+"=VALUE")
}

// Problems is everything found wrong with a kit. As an error it holds the
// warnings too.
type Problems []Problem

// Error gives one problem a line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		if p.Warning {
			p.Message = "warning: " + p.Message
		}
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Hint gives the user's next step.
func (ps Problems) Hint() string {
	if ps.Invalid() && !slices.ContainsFunc(ps, func(p Problem) bool { return !p.Warning && !p.asksForValue() }) {
		return "give each value with --kit-arg NAME=VALUE, or as a line in a --kit-args-file, with no quotes and no comment after it"
	}
	return "correct the kit at the places named, then try again; docs/kit-reference.md describes every field"
}

// Invalid reports whether any problem is more than a warning.
func (ps Problems) Invalid() bool {
	return slices.ContainsFunc(ps, func(p Problem) bool { return !p.Warning })
}

// maxProblems keeps the report on a hopeless file readable.
const maxProblems = 200

// inReadingOrder sorts the problems of one file. Past maxProblems it drops
// warnings before errors, so that the verdict stays the same.
func (ps Problems) inReadingOrder() Problems {
	var summary Problems
	if extra := len(ps) - maxProblems; extra > 0 {
		errs := slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.Warning })
		ps = append(errs, slices.DeleteFunc(ps, func(p Problem) bool { return !p.Warning })...)[:maxProblems]
		summary = Problems{{
			File:    ps[0].File,
			Message: fmt.Sprintf("%d more problems are not shown", extra),
			Warning: len(errs) <= maxProblems,
		}}
	}
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return append(ps, summary...)
}
