// Package yamltext writes an edited node tree with the comments and spellings
// of the text that it came from. The YAML library's own writer loses some
// comments, joins the lines of folded blocks, and quotes any block that holds
// an emoji or a trailing space.
package yamltext

import (
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/yamltree"
)

const indentWidth = 2

// notes holds the comments that travel with one line of the source.
type notes struct{ above, beside, below []string }

type writer struct {
	*source
	edit  func(string) string
	notes map[int]*notes
	out   strings.Builder
	// dashes opens the list items that start on the next line, and waiting
	// holds the source lines whose notes go with it.
	dashes  int
	waiting []int
	// tight is true where a blank line would be out of place, or change a value.
	tight bool
}

// Rewrite writes a mapping whose nodes have positions in text, passing each
// scalar through edit. A comment stays with its line or, if no node is left of
// that line, goes to the next line that has one.
func Rewrite(text []byte, root *yaml.Node, edit func(string) string) []byte {
	w := &writer{source: scan(text), edit: edit, notes: map[int]*notes{}, tight: true}
	last := w.placeComments(root)
	w.mapping(root, 0)
	w.comment(last, 0)
	return []byte(w.out.String())
}

// placeComments returns the comments that come after every node.
func (w *writer) placeComments(root *yaml.Node) (last []string) {
	for pending := slices.Clone(root.Content); len(pending) > 0; pending = append(pending[1:], pending[0].Content...) {
		w.notes[pending[0].Line] = &notes{}
	}
	lines := slices.Sorted(maps.Keys(w.notes))
	for _, c := range w.comments {
		next, own := slices.BinarySearch(lines, c.line)
		ahead := last
		if next < len(lines) {
			ahead = w.notes[lines[next]].above
		}
		switch {
		case own && c.trailing:
			w.notes[c.line].beside = append(w.notes[c.line].beside, c.text)
		case c.closing && next > 0 && len(ahead) == 0:
			w.notes[lines[next-1]].below = append(w.notes[lines[next-1]].below, c.text)
		case next < len(lines):
			w.notes[lines[next]].above = append(w.notes[lines[next]].above, c.text)
		default:
			last = append(last, c.text)
		}
	}
	for len(last) > 0 && last[len(last)-1] == "" {
		last = last[:len(last)-1]
	}
	return last
}

func (w *writer) comment(lines []string, indent int) {
	for _, line := range lines {
		if line != "" {
			w.out.WriteString(strings.Repeat(" ", indent) + line + "\n")
		} else if !w.tight {
			w.out.WriteString("\n")
		}
		w.tight = line == ""
	}
}

// write puts out one key or item, with the notes that are waiting for it.
func (w *writer) write(indent int, key, value string, valueIndent int) {
	var all notes
	for _, line := range w.waiting {
		if n := w.notes[line]; n != nil {
			all = notes{append(all.above, n.above...), append(all.beside, n.beside...), append(all.below, n.below...)}
			delete(w.notes, line)
		}
	}
	indent -= w.dashes * indentWidth
	first, rest, multiline := strings.Cut(indented(value, valueIndent), "\n")
	line := strings.TrimRight(strings.Repeat(" ", indent)+strings.Repeat("- ", w.dashes)+key+first, " ")
	if len(all.beside) > 0 && (!multiline || isBlock(value)) {
		line, all.beside = line+" "+all.beside[0], all.beside[1:]
	}
	w.comment(append(all.above, all.beside...), indent)
	w.out.WriteString(line + "\n")
	if multiline {
		w.out.WriteString(rest + "\n")
	}
	w.tight = value == "" || isBlock(value) && strings.Contains(first, "+")
	w.comment(all.below, indent)
	w.dashes, w.waiting = 0, nil
}

func (w *writer) mapping(node *yaml.Node, indent int) {
	spaced := indent == 0 && slices.ContainsFunc(w.comments, func(c comment) bool { return c.text == "" })
	previous := node
	for key, value := range yamltree.Pairs(node) {
		// A new top-level block has no blank line of its own in the source.
		if spaced && previous != node && (key.Column > node.Column || key.Line <= previous.Line) {
			w.comment([]string{""}, 0)
		}
		previous = key
		w.waiting = append(w.waiting, key.Line)
		w.value(w.spell(key, asKey())+": ", value, indent, asValue())
	}
}

// value writes a mapping's value after its key, or with no key a list's item.
func (w *writer) value(key string, node *yaml.Node, indent int, in setting) {
	inner := indent
	if key != "" {
		inner += indentWidth
	}
	switch {
	case node.Kind == yaml.ScalarNode:
		w.waiting = append(w.waiting, node.Line)
		w.write(indent, key, w.spell(node, in), inner)
		return
	case len(node.Content) == 0, isOneLine(node, node.Line):
		w.waiting = append(w.waiting, node.Line)
		w.write(indent, key, w.flow(node), inner)
		return
	case key != "":
		w.write(indent, key, "", inner)
	}
	w.waiting = append(w.waiting, node.Line)
	if node.Kind == yaml.MappingNode {
		w.mapping(node, inner)
		return
	}
	for _, item := range node.Content {
		w.dashes++
		w.value("", item, inner+indentWidth, asItem())
	}
}

func isOneLine(node *yaml.Node, line int) bool {
	if node.Line != line || node.Kind != yaml.ScalarNode && node.Style&yaml.FlowStyle == 0 {
		return false
	}
	return !slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return !isOneLine(child, line) })
}

func (w *writer) flow(node *yaml.Node) string {
	var parts []string
	switch node.Kind {
	case yaml.MappingNode:
		for key, value := range yamltree.Pairs(node) {
			parts = append(parts, w.spell(key, asFlowKey())+": "+w.flow(value))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case yaml.SequenceNode:
		for _, item := range node.Content {
			parts = append(parts, w.flow(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	return w.spell(node, asFlowItem())
}
