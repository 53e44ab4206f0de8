package kit

import (
	"slices"
	"strings"

	"github.com/sbx/sbx/spec"
)

// Member is one kit of a Source's tree.
type Member struct {
	Source Source
	// Covered is true when the payload of the kit that names this one covers it:
	// it is named by a relative path that no argument changes. Any other kit
	// needs a signature of its own.
	Covered bool
}

// Members lists s, which is never Covered, and all its stored parents and
// mixins, each after the kit that names it. The tree is signed when every
// member is Covered, is built in, or has a good signature over its own
// [Source.SignedPayload]. It goes by the specs' text, not by any Origin.
func (s Source) Members() ([]Member, error) {
	if err := new(budget).spendTree(s); err != nil {
		return nil, err
	}
	return s.appendMembers(nil, false), nil
}

func (s Source) appendMembers(members []Member, covered bool) []Member {
	members = append(members, Member{Source: s, Covered: covered})
	if s.Parent != nil || len(s.Mixins) > 0 {
		outline, _ := parseSpec(s, unbound) // An invalid spec covers nothing.
		for _, r := range s.relatives(outline) {
			members = r.Source.appendMembers(members, r.Covered)
		}
	}
	return members
}

// unbound reads a spec as its outline: what it is whatever its arguments are.
var unbound = arguments{unbound: true}

// relative is a stored parent or mixin.
type relative struct {
	Member
	// role is "extends" or "mixin".
	role string
}

// relatives lists the kits stored directly in s. Outline may be nil.
func (s Source) relatives(outline *spec.Spec) (all []relative) {
	parents, mixins := namedBy(outline)
	add := func(role string, kit Source, named []string) {
		all = append(all, relative{Member{kit, isFixedPath(kit.DeclaredAs) && slices.Contains(named, kit.DeclaredAs)}, role})
	}
	if s.Parent != nil {
		add("extends", *s.Parent, parents)
	}
	for _, mixin := range s.Mixins {
		add("mixin", mixin, mixins)
	}
	return all
}

func namedBy(s *spec.Spec) (parents, mixins []string) {
	if s == nil || s.Kind != spec.KindSandbox {
		return nil, nil
	}
	if s.Extends != "" {
		parents = []string{s.Extends}
	}
	return parents, s.Mixins
}

func isFixedPath(reference string) bool { return isRelative(reference) && !varies(reference) }

// varies reports whether a text of an outline depends on an argument.
func varies(text string) bool { return strings.Contains(text, "${{") }
