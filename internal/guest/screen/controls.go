package screen

import "fmt"

const tabWidth = 8

func (s *Screen) control(b byte) {
	switch b {
	case '\b':
		s.x = max(min(s.x, s.columns-1)-1, 0)
	case '\t':
		s.tab(1)
	case '\n', '\v', '\f':
		s.x = min(s.x, s.columns-1)
		s.lineFeed()
	case '\r':
		s.x = 0
	case 0x0e, 0x0f: // shift out and in
		s.shifted = b == 0x0e
	}
}

func (s *Screen) tab(stops int) { s.x = min(max(s.x/tabWidth+stops, 0)*tabWidth, s.columns-1) }

func (s *Screen) escapeSequence(name string) {
	switch name {
	case "7":
		s.grid().saved = s.cursor
	case "8":
		s.cursor = s.grid().saved
	case "D":
		s.control('\n')
	case "E":
		s.x = 0
		s.lineFeed()
	case "M":
		if s.y == s.top {
			s.insertLines(s.top, 1)
		}
		s.moveDown(-1)
	case "=", ">":
		s.applicationKeypad = name == "="
	case "(0", "(B", ")0", ")B":
		s.lineDrawing[name[0]-'('] = name[1] == '0'
	case "c":
		rows, columns := s.rows, s.columns
		*s = Screen{parser: s.parser, history: s.history, historyBytes: s.historyBytes, replies: s.replies}
		s.Resize(rows, columns)
	}
}

func (s *Screen) controlSequence(sequence []byte) {
	bytes, p := splitSequence(sequence, make([]byte, 0, 8), make(parameters, 0, 8))
	count := p.at(0, 1)
	switch name := string(bytes); name {
	case "m":
		s.pen.apply(p)
	case "b":
		for i := 0; s.lastChar != 0 && i < min(count, s.columns); i++ {
			s.print(s.lastChar)
		}
	case "s":
		s.escapeSequence("7")
	case "u":
		s.escapeSequence("8")
	case "r":
		if top, bottom := count-1, min(p.at(1, s.rows), s.rows)-1; top < bottom {
			s.top, s.bottom = top, bottom
			s.moveTo(0, 0)
		}
	case "n", "c":
		s.reply(name, p.at(0, 0))
	default:
		if !s.move(name, p) && !s.edit(name, p) {
			s.setModes(name, p)
		}
	}
}

func (s *Screen) reply(name string, question int) {
	switch {
	case name == "c" && question == 0: // a VT220 with colours
		s.replies = append(s.replies, "\x1b[?62;22c"...)
	case name == "n" && question == 5:
		s.replies = append(s.replies, "\x1b[0n"...)
	case name == "n" && question == 6:
		s.replies = fmt.Appendf(s.replies, "\x1b[%d;%dR", s.y+1, min(s.x+1, s.columns))
	}
}

// moveTo counts rows from the top of the scrolling region in origin mode.
func (s *Screen) moveTo(x, y int) {
	s.x, s.y = min(x, s.columns-1), min(y, s.rows-1)
	if s.origin {
		s.y = min(s.top+y, s.bottom)
	}
}

// moveDown stops at the edge of the scrolling region.
func (s *Screen) moveDown(rows int) {
	first, last := 0, s.rows-1
	if s.y >= s.top {
		first = s.top
	}
	if s.y <= s.bottom {
		last = s.bottom
	}
	s.x, s.y = min(s.x, s.columns-1), min(max(s.y+rows, first), last)
}

func (s *Screen) move(name string, p parameters) (known bool) {
	switch count := p.at(0, 1); name {
	case "A":
		s.moveDown(-count)
	case "B", "e":
		s.moveDown(count)
	case "C", "a":
		s.x = min(s.x+count, s.columns-1)
	case "D":
		s.x = max(min(s.x, s.columns-1)-count, 0)
	case "E":
		s.x = 0
		s.moveDown(count)
	case "F":
		s.x = 0
		s.moveDown(-count)
	case "G", "`":
		s.x = min(count, s.columns) - 1
	case "H", "f":
		s.moveTo(p.at(1, 1)-1, count-1)
	case "d":
		s.moveTo(s.x, count-1)
	case "I":
		s.tab(count)
	case "Z":
		s.x += tabWidth - 1
		s.tab(-count)
	default:
		return false
	}
	return true
}

func (s *Screen) edit(name string, p parameters) (known bool) {
	inRegion := s.top <= s.y && s.y <= s.bottom
	switch count := p.at(0, 1); name {
	case "J", "?J":
		s.eraseDisplay(p.at(0, 0))
	case "K", "?K":
		s.eraseLine(p.at(0, 0))
	case "X":
		s.erase(s.line(), s.x, s.x+count)
	case "@":
		s.insertCells(count)
	case "P":
		s.deleteCells(count)
	case "S":
		s.scrollUp(count)
	case "T":
		s.insertLines(s.top, count)
	case "L":
		if inRegion {
			s.insertLines(s.y, count)
			s.x = 0
		}
	case "M":
		if inRegion {
			s.deleteLines(s.y, count)
			s.x = 0
		}
	default:
		return false
	}
	return true
}

// The parts that an erasure can name.
const toEnd, fromStart, everything, scrollback = 0, 1, 2, 3

func (s *Screen) eraseLine(part int) {
	switch part {
	case toEnd:
		s.erase(s.line(), s.x, s.columns)
	case fromStart:
		s.erase(s.line(), 0, s.x+1)
	case everything:
		s.erase(s.line(), 0, s.columns)
	}
}

func (s *Screen) eraseDisplay(part int) {
	if part == scrollback {
		s.history, s.historyBytes = nil, 0
	}
	s.eraseLine(part)
	for y := range s.rows {
		if part == everything || part == toEnd && y > s.y || part == fromStart && y < s.y {
			s.erase(&s.grid().lines[y], 0, s.columns)
		}
	}
}
