package screen

import "slices"

const maxKeyboardStack = 16

// replayedModes are the private modes that only the real terminal acts on.
var replayedModes = []int{
	1, 5, 12, 25, 66, // cursor keys, reverse video, blinking, the cursor, the keypad
	9, 1000, 1002, 1003, 1005, 1006, 1007, 1015, 1016, // the mouse
	1004, 2004, 2027, 2031, 2048, // focus, paste, graphemes, reports of theme and size
}

type privateMode struct {
	number int
	on     bool
}

// modes are a terminal's defaults in their zero value.
type modes struct {
	// private is in the order of setting, since the mouse modes replace each other.
	private                              []privateMode
	noWrap, inserting, applicationKeypad bool
	cursorShape, modifyOtherKeys         int
}

func (s *Screen) setModes(name string, p parameters) {
	keyboard := &s.grid().keyboard
	switch first := p.at(0, 0); name {
	case "?h", "?l":
		for i := range p {
			s.setPrivate(p.at(i, 0), name == "?h")
		}
	case "h", "l":
		if first == 4 {
			s.inserting = name == "h"
		}
	case " q":
		s.cursorShape = first
	case ">m":
		if first == 4 || first == 0 {
			s.modifyOtherKeys = p.at(1, 0)
		}
	case ">u":
		*keyboard = append((*keyboard)[max(len(*keyboard)+1-maxKeyboardStack, 0):], first)
	case "<u":
		*keyboard = (*keyboard)[:max(len(*keyboard)-p.at(0, 1), 0)]
	case "=u":
		if len(*keyboard) == 0 {
			*keyboard = []int{0}
		}
		flags := &(*keyboard)[len(*keyboard)-1]
		*flags = map[int]int{1: first, 2: *flags | first, 3: *flags &^ first}[p.at(1, 1)]
	case "!p":
		s.cursor, s.top, s.bottom = cursor{x: s.x, y: s.y}, 0, s.rows-1
		s.noWrap, s.inserting, s.applicationKeypad = false, false, false
		s.setPrivate(1, false)
		s.setPrivate(25, true)
	}
}

func (s *Screen) setPrivate(number int, on bool) {
	switch {
	case number == 6:
		s.origin = on
		s.moveTo(0, 0)
	case number == 7:
		s.noWrap = !on
	case number == 47, number == 1047, number == 1049:
		s.switchScreen(on, number == 1049)
	case slices.Contains(replayedModes, number):
		s.private = slices.DeleteFunc(s.private, func(m privateMode) bool { return m.number == number })
		s.private = append(s.private, privateMode{number, on})
	}
}

func (s *Screen) switchScreen(alternate, withCursor bool) {
	switch {
	case alternate == s.onAlternate:
		return
	case alternate:
		s.main.saved = s.cursor
	case withCursor:
		s.cursor = s.main.saved
	}
	s.onAlternate = alternate
	clear(s.alternate.lines)
}
