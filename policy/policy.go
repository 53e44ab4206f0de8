// Package policy decides which network destinations a sandbox may reach. It
// does no I/O.
//
// [Compile] turns rules into a [Policy]. Ask [Policy.Decide] before resolving
// a name, and [Policy.DecideAddress] about each address before dialling it.
// Where a decision says Inspect, ask [Policy.DecideRequest] and
// [Policy.DecideRequestAddress] about each HTTP request.
// Deny rules win, and whatever no rule allows is denied.
package policy

import (
	"cmp"
	"fmt"
	"slices"
)

// Effect is what a rule does to the targets that it matches.
type Effect string

// The effects of a rule.
const (
	Allow Effect = "allow"
	Deny  Effect = "deny"
)

// Source says who made a rule.
type Source string

// The sources of a rule.
const (
	SourceLocal Source = "local"
	SourceKit   Source = "kit"
	// SourceAPI is a client of the API. Like a kit, it reaches no private address by a name.
	SourceAPI Source = "api"
	SourceOrg Source = "org"
)

// Rule allows or denies the targets that match any of its resources.
type Rule struct {
	ID     string `json:"id"`
	Name   string `json:"name,omitempty"`
	Effect Effect `json:"effect"`
	// Resources holds patterns, as [ParsePattern] reads them.
	Resources []string `json:"resources"`
	// Methods, Path and Query make it an HTTP rule, which matches only the
	// requests that meet all three. No methods, or "ANY", means every one.
	Methods []string `json:"methods,omitempty"`
	// Path is a glob that ignores case and a trailing slash: * is any text
	// within one segment, and ** any number of segments. "" means "/**".
	Path string `json:"path,omitempty"`
	// Query holds name=value conditions, not escaped, which must all match.
	Query  []string `json:"query,omitempty"`
	Source Source   `json:"source"`
	// Kit names the kit that brought the rule, if one did.
	Kit string `json:"kit,omitempty"`
	// Sandbox names the sandbox that the rule is for, or is empty for all.
	// It is only shown: pass [Compile] just the rules that apply.
	Sandbox string `json:"sandbox,omitempty"`
	// Preset names the preset that the rule belongs to, if any.
	Preset string `json:"preset,omitempty"`
}

// IsHTTP reports whether the rule is about requests rather than whole hosts.
func (r Rule) IsHTTP() bool { return len(r.Methods) > 0 || r.Path != "" || len(r.Query) > 0 }

// Check returns the first thing that is wrong with the rule, if any.
func (r Rule) Check() error {
	_, err := r.entries(false)
	return err
}

// entries compiles the rule. If lenient, it skips the patterns that it cannot use.
func (r *Rule) entries(lenient bool) (entries []*entry, err error) {
	if r.Effect != Allow && r.Effect != Deny {
		return nil, fmt.Errorf("effect %q is neither %q nor %q", r.Effect, Allow, Deny)
	}
	var http *conditions
	if r.IsHTTP() {
		if http, err = parseConditions(*r); err != nil {
			return nil, err
		}
	}
	for _, resource := range r.Resources {
		pattern, err := ParsePattern(resource)
		if err == nil && http != nil && pattern.kind == kindPrefix {
			err = fmt.Errorf("HTTP rules take host names only, and %s is an address; name the host, or leave out the method, path and query", pattern)
		}
		if err == nil {
			entries = append(entries, &entry{pattern: pattern, text: pattern.String(), rule: r, http: http})
		} else if !lenient {
			return nil, err
		}
	}
	return entries, nil
}

// Policy is a compiled set of rules. It never changes and is safe for
// concurrent use. A nil or zero Policy denies everything.
type Policy struct {
	allow, deny, httpAllow, httpDeny index
}

// Compile checks and indexes a copy of rules. An unusable pattern is an error,
// except in a kit's allow rule, where it allows nothing.
func Compile(rules []Rule) (*Policy, error) {
	p := &Policy{allow: newIndex(), deny: newIndex(), httpAllow: newIndex(), httpDeny: newIndex()}
	order := 0
	for _, rule := range rules {
		rule.Resources, rule.Methods, rule.Query = slices.Clone(rule.Resources), slices.Clone(rule.Methods), slices.Clone(rule.Query)
		entries, err := rule.entries(rule.Effect == Allow && rule.Source == SourceKit)
		if err != nil {
			return nil, fmt.Errorf("rule %q: %w", cmp.Or(rule.ID, rule.Name), err)
		}
		for _, e := range entries {
			e.order = order
			order++
			p.indexFor(e).add(e)
		}
	}
	return p, nil
}

func (p *Policy) indexFor(e *entry) *index {
	switch {
	case e.http == nil && e.rule.Effect == Allow:
		return &p.allow
	case e.http == nil:
		return &p.deny
	case e.rule.Effect == Allow:
		return &p.httpAllow
	}
	return &p.httpDeny
}
