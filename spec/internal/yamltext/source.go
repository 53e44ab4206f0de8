package yamltext

import (
	"slices"
	"strings"
	"unicode"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/yamltree"
)

// comment is a comment or, with no text, a blank line.
type comment struct {
	line, indent int
	text         string
	// trailing is true if the line holds something else too.
	trailing bool
	// closing is true if it is deeper than what follows, so ends the block above.
	closing bool
}

type scalar struct {
	value string
	style yaml.Style
}

// source is what a YAML text holds besides its data.
type source struct {
	comments []comment
	// spellings holds scalars as written, without their indentation.
	spellings map[scalar]string

	text []rune
	// starts holds the offset of each line.
	starts   []int
	at, line int
}

// scan reads valid YAML. The library's parser says where each scalar starts,
// and any "#" between scalars is a comment.
func scan(text []byte) *source {
	s := &source{text: []rune(string(text)), starts: []int{0}, spellings: map[scalar]string{}, line: 1}
	for i, r := range s.text {
		if isBreak(r) {
			s.starts = append(s.starts, i+1)
		}
	}
	for _, document := range yamltree.Written(text) {
		s.scanNode(document)
	}
	for s.at < len(s.text) {
		s.stepBetween()
	}
	s.markClosing()
	return s
}

func (s *source) markClosing() {
	nextLine, nextIndent := 0, 0
	for i, c := range slices.Backward(s.comments) {
		if c.trailing {
			continue
		}
		if c.line+1 != nextLine && c.line < len(s.starts) {
			nextIndent = max(0, slices.IndexFunc(s.text[s.starts[c.line]:], func(r rune) bool { return r != ' ' }))
		}
		nextLine, s.comments[i].closing = c.line, c.text != "" && c.indent > nextIndent
	}
}

// isBreak knows the line breaks of YAML 1.1, by which the library counts lines.
func isBreak(r rune) bool { return r == '\n' || r == '\u0085' || r == '\u2028' || r == '\u2029' }

func (s *source) peek() rune {
	if s.at < len(s.text) {
		return s.text[s.at]
	}
	return 0
}

func (s *source) step() {
	if isBreak(s.peek()) {
		s.line++
	}
	s.at = min(s.at+1, len(s.text))
}

func (s *source) takeWhile(keep func(rune) bool) string {
	start := s.at
	for s.at < len(s.text) && keep(s.peek()) {
		s.step()
	}
	return string(s.text[start:s.at])
}

func inLine(r rune) bool { return !isBreak(r) }

// stepBetween passes one character, or one comment, outside any scalar.
func (s *source) stepBetween() {
	if s.peek() != '#' && s.peek() != '\n' {
		s.step()
		return
	}
	before := string(s.text[s.starts[s.line-1]:s.at])
	c := comment{line: s.line, indent: len(before), trailing: strings.TrimSpace(before) != ""}
	if c.text = s.takeWhile(inLine); c.text != "" || !c.trailing {
		s.comments = append(s.comments, c)
	}
	s.step()
}

func (s *source) scanNode(node *yaml.Node) {
	for _, child := range node.Content {
		s.scanNode(child)
	}
	style := node.Style &^ yaml.TaggedStyle
	if node.Kind != yaml.ScalarNode || node.Value == "" && style == 0 || node.Line > len(s.starts) {
		return
	}
	for s.at < min(s.starts[node.Line-1]+node.Column-1, len(s.text)) {
		s.stepBetween()
	}
	// A scalar's position is that of its anchor or tag.
	for r := s.peek(); r == '&' || r == '!' || r == '#' || r == ' ' || r == '\t' || isBreak(r); r = s.peek() {
		if r == '&' || r == '!' {
			s.takeWhile(func(r rune) bool { return r != ' ' && r != '\t' && inLine(r) })
		} else {
			s.stepBetween()
		}
	}
	var spelling string
	if style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		spelling = s.scanBlock(node.Value)
	} else {
		spelling = s.scanFlow(node.Value, style)
	}
	if key := (scalar{node.Value, node.Style}); s.spellings[key] == "" {
		s.spellings[key] = spelling
	}
}

func (s *source) scanFlow(value string, style yaml.Style) string {
	start := s.at
	if style == 0 {
		for _, r := range value {
			if !unicode.IsSpace(r) {
				s.takeWhile(unicode.IsSpace)
				s.step()
			}
		}
	} else {
		s.skipQuoted()
	}
	lines := strings.Split(string(s.text[start:s.at]), "\n")
	for i := range lines {
		lines[i] = strings.TrimLeft(lines[i], " \t")
	}
	return strings.Join(lines, "\n")
}

func (s *source) skipQuoted() {
	quote := s.peek()
	for s.step(); s.at < len(s.text); {
		r := s.peek()
		s.step()
		if r == '\\' && quote == '"' || r == '\'' && quote == '\'' && s.peek() == '\'' {
			s.step()
		} else if r == quote {
			return
		}
	}
}

func (s *source) scanBlock(value string) string {
	header := s.takeWhile(func(r rune) bool { return strings.ContainsRune("|>+-123456789", r) })
	for line := s.line; s.line == line && s.at < len(s.text); {
		s.stepBetween()
	}
	lines := []string{strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return '0' + indentWidth
		}
		return r
	}, header)}
	// The block's indentation is what its first line has beyond the value's.
	const blank = " \n\u0085\u2028\u2029"
	lead := value[:len(value)-len(strings.TrimLeft(value, blank))]
	own := len(lead) - len(strings.TrimRight(lead, " "))
	indent, kept, end, endLine := -1, 1, s.at, s.line
	for len(lead) < len(value) && s.at < len(s.text) {
		line := s.takeWhile(inLine)
		s.step()
		spaces := len(line) - len(strings.TrimLeft(line, " "))
		empty := spaces == len(line)
		if !empty && indent < 0 {
			indent = max(spaces-own, 0)
		}
		if !empty && spaces < indent {
			break
		}
		if indent < 0 {
			line = ""
		}
		lines = append(lines, line[min(max(indent, 0), len(line)):])
		if lines[len(lines)-1] != "" || strings.Contains(header, "+") {
			kept, end, endLine = len(lines), s.at, s.line
		}
	}
	s.at, s.line = end, endLine
	return strings.Join(lines[:kept], "\n")
}
