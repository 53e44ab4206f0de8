// Package commandrule judges commands by the user's rules. It reads a command
// as written and runs nothing, so it guards against mistakes, not against intent.
package commandrule

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"time"
	"unicode"

	"github.com/sbx/sbx/policy"
)

const maxPattern = 500

// Rule is about the commands that begin with its pattern.
type Rule struct {
	ID      string        `json:"id"`
	Effect  policy.Effect `json:"effect"`
	Pattern string        `json:"pattern"`
	// Timeout, in nanoseconds, bounds what an allow rule matches.
	Timeout time.Duration `json:"timeout,omitempty"`
	Source  policy.Source `json:"source"`
	// Sandbox and SandboxID are empty for a rule about every sandbox.
	Sandbox   string `json:"sandbox,omitempty"`
	SandboxID string `json:"sandbox_id,omitempty"`
}

// Tidy spells a pattern in one way.
func Tidy(pattern string) string { return strings.Join(strings.Fields(pattern), " ") }

// Check says what is wrong with a rule whose pattern is tidy.
func (r Rule) Check() error {
	switch {
	case r.Effect != policy.Allow && r.Effect != policy.Deny:
		return fmt.Errorf("the effect %.40q is neither allow nor deny", r.Effect)
	case r.Pattern == "":
		return errors.New("the pattern is empty")
	case len(r.Pattern) > maxPattern:
		return fmt.Errorf("the pattern is longer than the limit of %d bytes", maxPattern)
	case strings.ContainsFunc(r.Pattern, unicode.IsControl):
		return errors.New("the pattern holds a control character")
	case r.Timeout != 0 && r.Effect == policy.Deny:
		return errors.New("only an allow rule can have a time limit")
	case r.Timeout != 0 && r.Timeout < time.Second:
		return errors.New("the time limit is less than 1s")
	}
	for word := range strings.FieldsSeq(r.Pattern) {
		if strings.Trim(word, "|&;<>") == "" {
			return fmt.Errorf("the pattern holds %q, but each command of a script is matched alone, without its redirections", word)
		}
	}
	return nil
}

func (r Rule) matches(c command) bool {
	text := c.short
	if program, _, _ := strings.Cut(r.Pattern, " "); strings.Contains(program, "/") {
		text = c.full
	}
	return glob(r.Pattern, text) || glob(r.Pattern+" *", text)
}

// glob knows only *, which is any text.
func glob(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	text, ok := strings.CutPrefix(text, parts[0])
	if len(parts) == 1 || !ok {
		return ok && text == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(text, parts[len(parts)-1])
}

// command is one program with its arguments. short has the program without its folder.
type command struct {
	program, short, full string
	// carrier marks a shell whose script has been read, and which needs no rule of its own.
	carrier bool
}

func newCommand(words []string, carrier bool) command {
	full, program := strings.Join(words, " "), path.Base(words[0])
	return command{program, program + full[len(words[0]):], full, carrier}
}

// Decision is what the rules say of a command. The zero value denies.
type Decision struct {
	Allowed bool `json:"allowed"`
	// Reason names no argument of the command, since one may be a secret.
	Reason string `json:"reason"`
	// Rule is the one that denies, or that gives the time limit.
	Rule *Rule `json:"rule,omitempty"`
	// Timeout, in nanoseconds, is zero if there is no limit.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Set is the rules of one sandbox.
type Set struct {
	Rules []Rule
	// DenyUnmatched refuses what no allow rule matches.
	DenyUnmatched bool
}

// IsEmpty reports whether every command runs as it is.
func (s Set) IsEmpty() bool { return len(s.Rules) == 0 && !s.DenyUnmatched }

// JudgeScript decides about the text that a shell would be given.
func (s Set) JudgeScript(script string) Decision {
	var r reader
	if !s.IsEmpty() {
		r.script(script, nil, 0)
	}
	return s.judge(r)
}

// Judge decides about a program and its arguments.
func (s Set) Judge(words []string) Decision {
	var r reader
	if !s.IsEmpty() {
		r.words(words, 0)
	}
	return s.judge(r)
}

func (s Set) judge(r reader) Decision {
	decision, unmatched := Decision{Allowed: true, Reason: "no rule denies it"}, ""
	for _, c := range r.found {
		allowed := c.carrier
		for _, rule := range s.Rules {
			switch {
			case !rule.matches(c):
				continue
			case rule.Effect != policy.Allow:
				return Decision{Reason: fmt.Sprintf("rule %s denies the command %q", rule.ID, rule.Pattern), Rule: &rule}
			case rule.Timeout > 0 && (decision.Timeout == 0 || rule.Timeout < decision.Timeout):
				decision = Decision{true, fmt.Sprintf("rule %s gives %q at most %v", rule.ID, rule.Pattern, rule.Timeout), &rule, rule.Timeout}
			}
			allowed = true
		}
		if !allowed && unmatched == "" {
			unmatched = fmt.Sprintf("no rule allows this use of %.80q, and the setting command.unmatched is deny", c.program)
		}
	}
	switch {
	case r.unread != "":
		return Decision{Reason: "the command rules cannot be applied, because " + r.unread}
	case s.DenyUnmatched && unmatched != "":
		return Decision{Reason: unmatched}
	}
	return decision
}

// String leaves out the rule's scope.
func (r Rule) String() string {
	if r.Timeout > 0 {
		return fmt.Sprintf("%s command %s (at most %v)", r.Effect, r.Pattern, r.Timeout)
	}
	return fmt.Sprintf("%s command %s", r.Effect, r.Pattern)
}
