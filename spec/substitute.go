package spec

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/placeholder"
	"github.com/sbx/sbx/internal/yamltree"
)

// maxGrowthBytes is how much arguments may add to one spec or one file.
const maxGrowthBytes = 4 << 20

// Substitute fills the placeholders in one file of a v2 kit with the kit's
// [Spec.ArgValues]. Content with no placeholder or escape, binary or not, is
// returned as it is. The result is nil if there are problems, and is at most
// 4 MiB larger than content.
func Substitute(file string, content []byte, values map[string]string) ([]byte, Problems) {
	filled, faults := placeholder.Fill(content, values, maxGrowthBytes)
	if len(faults) == 0 {
		return filled, nil
	}
	var problems Problems
	at, counted := place{1, 1}, 0
	for _, fault := range faults {
		passed := content[counted:fault.Offset]
		if last := bytes.LastIndexByte(passed, '\n'); last >= 0 {
			at, passed = place{at.line + bytes.Count(passed, []byte("\n")), 1}, passed[last+1:]
		}
		at.column, counted = at.column+utf8.RuneCount(passed), fault.Offset
		problems = append(problems, Problem{File: file, Line: at.line, Column: at.column, Message: fault.Message})
	}
	return nil, problems
}

// Escape returns content that [Substitute] turns back into the given content.
// The files of a v1 kit, which are never substituted, need it to become v2.
func Escape(content []byte) []byte { return []byte(placeholder.Escape(string(content))) }

// substitution fills the scalars of a spec, and so cannot change its structure.
type substitution struct {
	*report
	// room is how much the text may still grow; full says that it has overflowed.
	room int
	full bool
}

func (s *substitution) fill(node *yaml.Node, field string) {
	switch node.Kind {
	case yaml.MappingNode:
		for key, value := range yamltree.Pairs(node) {
			if child := yamltree.Child(field, key.Value); child != "args" {
				s.fillKey(key, child)
				s.fill(value, yamltree.Child(field, key.Value))
			}
		}
	case yaml.SequenceNode:
		for i, item := range node.Content {
			s.fill(item, yamltree.Item(field, i))
		}
	default:
		if strings.Contains(node.Value, "${{") {
			s.fillScalar(node, field)
		}
	}
}

func (s *substitution) fillKey(key *yaml.Node, field string) {
	text, faults := placeholder.Fill([]byte(key.Value), nil, 0)
	if len(faults) > 0 {
		s.errorAt(placeOf(key), field, "a placeholder cannot be in a key; only values are substituted")
		s.unreadable[field] = true
		return
	}
	key.Value = string(text)
}

func (s *substitution) fillScalar(node *yaml.Node, field string) {
	if s.full {
		s.unreadable[field] = true
		return
	}
	text, faults := placeholder.Fill([]byte(node.Value), s.spec.ArgValues, s.room)
	s.room -= max(0, len(text)-len(node.Value))
	for _, fault := range faults {
		// A declared argument with no value has been reported already.
		if _, declared := s.spec.Args[fault.Name]; !declared || fault.Name == "" {
			s.errorAt(placeOf(node), field, fault.Message)
		}
	}
	if len(faults) > 0 {
		s.unreadable[field], s.full = true, text == nil
		return
	}
	yamltree.SetFilled(node, string(text))
}
