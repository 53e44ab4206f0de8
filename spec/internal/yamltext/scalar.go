package yamltext

import (
	"fmt"
	"strings"

	"gopkg.in/yaml.v3"
)

// Quote writes text as a string that JSON and YAML read alike.
func Quote(text string) string {
	var out strings.Builder
	out.WriteByte('"')
	for _, r := range text {
		switch {
		case r == '"', r == '\\':
			out.WriteString(`\` + string(r))
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\t':
			out.WriteString(`\t`)
		case r < ' ', r >= 0x7f && r <= 0x9f, isBreak(r), r == 0xfeff, r == 0xfffe, r == 0xffff:
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String() + `"`
}

// A setting is the smallest document that has a scalar in one kind of position.
type setting struct {
	format string
	// index is the scalar's place in the document's collection, of size nodes.
	index, size int
	multiline   bool
}

func asKey() setting      { return setting{"%s: v\n", 0, 2, false} }
func asValue() setting    { return setting{"k: %s\n", 1, 2, true} }
func asItem() setting     { return setting{"- %s\n", 0, 1, true} }
func asFlowKey() setting  { return setting{"{%s: v}\n", 0, 2, false} }
func asFlowItem() setting { return setting{"[%s, v]\n", 0, 2, false} }

// spell returns the spelling nearest to the source's that reads back as the
// edited value. Lines after the first are not indented.
func (w *writer) spell(node *yaml.Node, in setting) string {
	value := w.edit(node.Value)
	written, found := w.spellings[scalar{node.Value, node.Style}]
	if !found && node.Style&yaml.SingleQuotedStyle != 0 {
		written = "'" + node.Value + "'"
	} else if !found && node.Style == 0 {
		written = node.Value
	}
	written = w.edit(written)
	candidates := []string{written}
	if isBlock(written) {
		// A block that ends the file may lack its last line break.
		candidates = append(candidates, written[:1]+"-"+strings.TrimLeft(written[1:], "+"))
	}
	for _, candidate := range candidates {
		if readsAs(candidate, in, value, node.ShortTag()) {
			return candidate
		}
	}
	switch node.ShortTag() {
	case "!!null":
		return "null"
	case "!!str", "!!merge":
		return Quote(value)
	}
	return node.ShortTag() + " " + Quote(value)
}

func isBlock(spelling string) bool {
	return spelling != "" && (spelling[0] == '|' || spelling[0] == '>')
}

func readsAs(spelling string, in setting, value, tag string) bool {
	if !in.multiline && strings.Contains(spelling, "\n") || strings.ContainsFunc(spelling, func(r rune) bool { return r != '\n' && isBreak(r) }) {
		return false
	}
	var document yaml.Node
	err := yaml.Unmarshal(fmt.Appendf(nil, in.format, indented(spelling, indentWidth)), &document)
	if err != nil || len(document.Content) != 1 || len(document.Content[0].Content) != in.size {
		return false
	}
	got := document.Content[0].Content[in.index]
	return got.Kind == yaml.ScalarNode && got.Value == value && got.ShortTag() == tag
}

// indented indents the lines after the first, unless they are empty.
func indented(text string, width int) string {
	lines := strings.Split(text, "\n")
	for i := 1; i < len(lines); i++ {
		if lines[i] != "" {
			lines[i] = strings.Repeat(" ", width) + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}
