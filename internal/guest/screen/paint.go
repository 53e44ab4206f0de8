package screen

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"
)

// Sequences that return a terminal to its defaults without moving the cursor.
const (
	// Cancel abandons a sequence that was cut short.
	Cancel = "\x18"
	// LeaveAlternate moves the cursor even if the alternate screen is not in use.
	LeaveAlternate = "\x1b[?1049l"
	// ResetKeyboard applies to the screen in use: kitty protocol, modifyOtherKeys, cursor keys, keypad.
	ResetKeyboard = "\x1b[<99u\x1b[>4;0m\x1b[?1l\x1b>"
	// ResetModes is for all the rest.
	ResetModes = "\x1b[?2026l" + // synchronised output
		"\x1b[?9l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1005l\x1b[?1006l\x1b[?1015l\x1b[?1016l" + // mouse
		"\x1b[?1004l\x1b[?2004l\x1b[?2031l\x1b[?2048l" + // focus, paste, reports of theme and size
		"\x1b7\x1b[r\x1b8" + // the scrolling region
		"\x1b(B\x0f\x1b[4l\x1b[?5l\x1b[?7h\x1b[0m" + // character set, inserting, reverse video, wrapping, colours
		"\x1b[0 q\x1b[?25h" // the cursor
)

// Wipe makes a terminal in any state ready for [Screen.Paint].
const Wipe = Cancel + ResetKeyboard + LeaveAlternate + ResetKeyboard + ResetModes + "\x1b[?6l\x1b[H\x1b[2J"

// Paint returns what brings a terminal of the same size, with default modes,
// to this screen's state. What that terminal showed moves to its scrollback.
func (s *Screen) Paint() []byte {
	out := slices.Concat([]byte("\r\x1b[J"), bytes.Join(s.history, nil))
	if len(s.history) > 0 && !bytes.HasSuffix(out, []byte("\n")) {
		out = append(out, "\r\n"...)
	}
	out = s.drawGrid(append(out, bytes.Repeat([]byte("\n"), s.rows-1)...), &s.main)
	if s.onAlternate {
		out = append(s.drawCursor(out, &s.main, s.main.saved), "\x1b[?1049h"+plainCursor+"\x1b[2J"...)
		out = s.drawGrid(out, &s.alternate)
	}
	if s.top > 0 || s.bottom < s.rows-1 {
		out = fmt.Appendf(out, "\x1b[%d;%dr", s.top+1, s.bottom+1)
	}
	out = append(s.drawCursor(out, s.grid(), s.grid().saved), "\x1b7"+plainCursor...)
	out = s.drawModes(s.drawCursor(out, s.grid(), s.cursor))
	switch {
	case s.state == inText:
		return out
	case s.state == inString && len(s.pending) == maxSequence:
		return append(out, "\x1b]99999;"...) // no terminal acts on the rest
	}
	return append(out, s.pending...)
}

// plainCursor undoes all but the position of what drawCursor sets.
const plainCursor = "\x1b[?6l\x1b[0m\x1b(B\x1b)B\x0f"

func (s *Screen) drawGrid(out []byte, g *grid) []byte {
	joined := false
	for y, l := range g.lines {
		if !joined {
			out = fmt.Appendf(out, "\x1b[%dH", y+1)
		}
		cells := l.text()
		// A terminal joins two lines, for copying and resizing, only if it wraps them itself.
		if joined = l.wrapped && y+1 < s.rows && len(g.lines[y+1].text()) > 0; joined {
			cells = slices.Concat(cells, make([]cell, s.columns-len(cells)))
		}
		out = s.drawCells(out, cells)
	}
	for _, flags := range g.keyboard {
		out = fmt.Appendf(out, "\x1b[>%du", flags)
	}
	return out
}

// drawCells starts and ends in the plain style.
func (s *Screen) drawCells(out []byte, cells []cell) []byte {
	out = slices.Grow(out, len(cells)+2)
	var pen style
	for _, c := range cells {
		if c.char == rightHalf {
			continue
		}
		if c.style != pen {
			pen, out = c.style, c.draw(out)
		}
		out = append(utf8.AppendRune(out, cmp.Or(c.char, ' ')), s.marksOf(c)...)
	}
	if pen != (style{}) {
		out = style{}.draw(out)
	}
	return out
}

func (s *Screen) drawCursor(out []byte, g *grid, c cursor) []byte {
	row := c.y
	if c.origin && s.top <= row && row <= s.bottom && g == s.grid() {
		out, row = append(out, "\x1b[?6h"...), row-s.top
	}
	if cells := g.lines[c.y].cells; c.x == s.columns && len(cells) == s.columns {
		// Only writing the last cell leaves a terminal about to wrap.
		x := s.columns - 1
		if cells[x].char == rightHalf {
			x--
		}
		out = s.drawCells(fmt.Appendf(out, "\x1b[%d;%dH", row+1, x+1), cells[x:])
	} else {
		out = fmt.Appendf(out, "\x1b[%d;%dH", row+1, c.x+1)
	}
	out = appendIf(c.pen.draw(out), c.lineDrawing[0], "\x1b(0")
	return appendIf(appendIf(out, c.lineDrawing[1], "\x1b)0"), c.shifted, "\x0e")
}

func (s *Screen) drawModes(out []byte) []byte {
	for _, mode := range s.private {
		out = fmt.Appendf(out, "\x1b[?%d", mode.number)
		out = appendIf(appendIf(out, mode.on, "h"), !mode.on, "l")
	}
	out = appendIf(out, s.noWrap, "\x1b[?7l")
	out = appendIf(out, s.inserting, "\x1b[4h")
	out = appendIf(out, s.applicationKeypad, "\x1b=")
	out = appendIf(out, s.cursorShape != 0, fmt.Sprintf("\x1b[%d q", s.cursorShape))
	out = appendIf(out, s.modifyOtherKeys != 0, fmt.Sprintf("\x1b[>4;%dm", s.modifyOtherKeys))
	return appendIf(out, s.title != "", "\x1b]2;"+s.title+"\a")
}

func appendIf(out []byte, wanted bool, sequence string) []byte {
	if wanted {
		return append(out, sequence...)
	}
	return out
}
