// Package envplan says what an environment does outside its sandbox, and which
// of that the user must approve. It runs nothing and reads no file's content.
// Start with [Resolve] and [Creation].
package envplan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/plaintext"
)

// Need says how often an item must be approved.
type Need string

// What an item can need.
const (
	Nothing Need = "none"
	Once    Need = "once"
	// EachTime is for a command, whose text may stay the same while its effect changes.
	EachTime Need = "each_time"
)

// Item is one line of a plan. It never holds a literal secret.
type Item struct {
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	Detail  string `json:"detail,omitempty"`
	// Command runs on the host.
	Command  string `json:"command,omitempty"`
	Approval Need   `json:"approval"`
}

// Plan is what the user is shown.
type Plan struct {
	Sandbox string   `json:"sandbox"`
	Project string   `json:"project"`
	Files   []string `json:"files"`
	Items   []Item   `json:"items"`
}

// Needing returns the kinds of item that have one of these needs.
func (p Plan) Needing(needs ...Need) (kinds []string) {
	for _, item := range p.Items {
		if slices.Contains(needs, item.Approval) && !slices.Contains(kinds, item.Kind) {
			kinds = append(kinds, item.Kind)
		}
	}
	return kinds
}

// Digest identifies all of the plan.
func (p Plan) Digest() string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Appendf(nil, "%q", p)))
}

// Text is safe to print, and cuts nothing short.
func (p Plan) Text() string {
	var out strings.Builder
	line := func(format string, args ...any) { out.WriteString(plaintext.Line(fmt.Sprintf(format, args...)) + "\n") }
	line("Sandbox %s, from %s", p.Sandbox, strings.Join(p.Files, ", "))
	for _, item := range p.Items {
		mark := "!"
		if item.Approval == Nothing {
			mark = " "
		}
		if item.Detail != "" {
			item.Subject += " (" + item.Detail + ")"
		}
		line("%s %-12s %s", mark, item.Kind, item.Subject)
		for text := range strings.Lines(item.Command) {
			line("  %12s | %s", "", strings.TrimSuffix(text, "\n"))
		}
	}
	if len(p.Needing(Once, EachTime)) > 0 {
		line("Lines marked ! need your approval.")
	}
	return out.String()
}

// digest is short, since it only tells that something has changed.
func digest(value any) string {
	text, _ := json.Marshal(value) // a file holds only what JSON can
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}
