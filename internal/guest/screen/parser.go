package screen

import (
	"strings"
	"unicode/utf8"
)

const (
	escape = 0x1b
	bell   = 0x07
	// maxSequence is the longest sequence that is acted on.
	maxSequence = 512
)

type state byte

const (
	inText state = iota
	inCharacter
	inEscape
	inControlSequence
	inString
)

// parser splits output as ECMA-48 does.
type parser struct {
	state state
	// pending is the character or sequence that has begun.
	pending []byte
}

// Write takes a program's output. It returns a terminal's answers to the
// questions in it that a program cannot do without, valid until the next call.
func (s *Screen) Write(output []byte) (replies []byte) {
	s.replies = s.replies[:0]
	for _, b := range output {
		if s.state == inText && ' ' <= b && b <= '~' {
			s.print(rune(b))
		} else {
			s.parse(b)
		}
	}
	return s.replies
}

func (s *Screen) parse(b byte) {
	if s.state == inCharacter && utf8.RuneStart(b) {
		s.state = inText
		s.print(utf8.RuneError)
	}
	if s.state == inString && (b == escape || b == bell && s.pending[1] == ']') {
		s.state = inText
		s.endString()
	}
	switch {
	case b == escape:
		s.state, s.pending = inEscape, append(s.pending[:0], b)
	case b == 0x18 || b == 0x1a: // CAN and SUB
		s.state = inText
	case b == 0x7f, b < ' ' && s.state == inString:
	case b < ' ':
		s.control(b)
	case s.state == inText:
		s.state, s.pending = inCharacter, s.pending[:0]
		fallthrough
	default:
		if len(s.pending) < maxSequence {
			s.pending = append(s.pending, b)
		}
		s.advance(b)
	}
}

// advance acts on what is pending, if b has completed it.
func (s *Screen) advance(b byte) {
	whole := len(s.pending) < maxSequence
	switch {
	case s.state == inCharacter && utf8.FullRune(s.pending):
		s.state = inText
		if char, _ := utf8.DecodeRune(s.pending); char < 0x80 || char >= 0xa0 {
			s.print(char)
		}
	case s.state == inEscape && len(s.pending) == 2 && b == '[':
		s.state = inControlSequence
	case s.state == inEscape && len(s.pending) == 2 && strings.IndexByte("]PX^_", b) >= 0:
		s.state = inString
	case s.state == inEscape && b >= '0':
		s.state = inText
		s.escapeSequence(string(s.pending[1:]))
	case s.state == inControlSequence && b >= '@':
		if s.state = inText; whole {
			s.controlSequence(s.pending[2:])
		}
	}
}

func (s *Screen) endString() {
	kind, text, _ := strings.Cut(string(s.pending[1:]), ";")
	if (kind == "]0" || kind == "]2") && len(s.pending) < maxSequence {
		s.title = text
	}
}

// parameter is a number, and those that follow it after colons.
type parameter struct {
	values [6]int
	count  int
}

type parameters []parameter

// at treats 0 as missing, as most sequences do.
func (p parameters) at(index, fallback int) int {
	if index >= len(p) || p[index].values[0] == 0 {
		return fallback
	}
	return p[index].values[0]
}

// splitSequence returns the numbers, and as the name all the other bytes.
func splitSequence(sequence, name []byte, numbers parameters) ([]byte, parameters) {
	const largest = 1<<16 - 1
	numbers = append(numbers, parameter{count: 1})
	for _, b := range sequence {
		switch last := &numbers[len(numbers)-1]; {
		case '0' <= b && b <= '9':
			last.values[last.count-1] = min(last.values[last.count-1]*10+int(b-'0'), largest)
		case b == ':':
			last.count = min(last.count+1, len(last.values))
		case b == ';':
			numbers = append(numbers, parameter{count: 1})
		default:
			name = append(name, b)
		}
	}
	return name, numbers
}
