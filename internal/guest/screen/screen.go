// Package screen follows what a program draws on an xterm-like terminal, so
// that another terminal can be brought to the same picture and modes.
//
// It keeps text, colours, a bounded history and the modes that change what
// keys and the mouse send. Links, images and palette changes are not kept.
package screen

import (
	"slices"
	"unicode"

	"golang.org/x/text/width"
)

// These bound a screen's memory, whatever the program writes.
const (
	maxRows, maxColumns = 500, 1000
	maxHistoryBytes     = 256 << 10
	historyLineOverhead = 32
	maxMarkSets         = 1024
	maxMarkBytes        = 32
)

// rightHalf fills the second cell of a wide character.
const rightHalf rune = -1

// cell is blank in its zero value.
type cell struct {
	char rune
	style
	// marks is 1 + an index into [Screen.markSets], or 0.
	marks uint16
}

// line holds cells up to the last one written.
type line struct {
	cells []cell
	// wrapped says that the text runs on into the next line.
	wrapped bool
}

// cursor is at x == columns when the next character will wrap.
type cursor struct {
	x, y int
	pen  style
	// lineDrawing says, for G0 and G1, that it is DEC's graphic set.
	lineDrawing     [2]bool
	shifted, origin bool
}

// grid is the main or the alternate screen.
type grid struct {
	lines []line
	saved cursor
	// keyboard is the stack of the kitty keyboard protocol's flags.
	keyboard []int
}

// Screen is a terminal without a display. It is not safe for concurrent use.
type Screen struct {
	parser
	rows, columns   int
	main, alternate grid
	onAlternate     bool
	cursor
	// top and bottom are the first and last row that scroll.
	top, bottom int
	modes
	title    string
	markSets []string
	lastChar rune

	history      [][]byte
	historyBytes int
	replies      []byte
}

// New returns a blank screen. A size of 0 means 24 rows or 80 columns.
func New(rows, columns int) *Screen {
	s := &Screen{}
	s.Resize(rows, columns)
	return s
}

func (s *Screen) grid() *grid {
	if s.onAlternate {
		return &s.alternate
	}
	return &s.main
}

func (s *Screen) line() *line { return &s.grid().lines[s.y] }

func (l *line) grow(length int) {
	if missing := length - len(l.cells); missing > 0 {
		l.cells = append(l.cells, make([]cell, missing)...)
	}
}

// cutAt blanks a wide character that has one half on each side of x.
func (l *line) cutAt(x int) {
	if x > 0 && x < len(l.cells) && l.cells[x].char == rightHalf {
		l.cells[x-1], l.cells[x] = cell{}, cell{}
	}
}

func (l *line) crop(columns int) {
	l.cutAt(columns)
	l.cells = l.cells[:min(len(l.cells), columns)]
}

// text leaves out the blanks at the end.
func (l line) text() []cell {
	end := len(l.cells)
	for end > 0 && l.cells[end-1] == (cell{}) {
		end--
	}
	return l.cells[:end]
}

func cellWidth(char rune) int {
	switch {
	case char < 0x300:
		return 1
	case unicode.In(char, unicode.Mn, unicode.Me, unicode.Cf), 0x1160 <= char && char <= 0x11ff:
		return 0
	}
	if kind := width.LookupRune(char).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// lineDrawingSet is what DEC's graphic set shows for the characters from '`' to '~'.
var lineDrawingSet = []rune("◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·")

func (s *Screen) print(char rune) {
	if '`' <= char && char <= '~' && (s.shifted && s.lineDrawing[1] || !s.shifted && s.lineDrawing[0]) {
		char = lineDrawingSet[char-'`']
	}
	size := cellWidth(char)
	if size == 0 {
		s.addMark(char)
		return
	}
	s.lastChar = char
	if s.x+size > s.columns {
		if s.noWrap {
			s.x = s.columns - size
		} else {
			s.line().wrapped, s.x = true, 0
			s.lineFeed()
		}
	}
	if s.inserting {
		s.insertCells(size)
	}
	l := s.line()
	l.cutAt(s.x)
	l.cutAt(s.x + size)
	l.grow(s.x + size)
	if char == ' ' {
		char = 0
	}
	l.cells[s.x] = cell{char: char, style: s.pen}
	if size == 2 {
		l.cells[s.x+1] = cell{char: rightHalf, style: s.pen}
	}
	s.x += size
}

// addMark joins an accent or the like to the character before the cursor.
func (s *Screen) addMark(mark rune) {
	cells, x := s.line().cells, s.x-1
	if x < 0 || x >= len(cells) {
		return
	}
	if cells[x].char == rightHalf {
		x--
	}
	marks := s.marksOf(cells[x]) + string(mark)
	index := slices.Index(s.markSets, marks)
	if index < 0 && len(marks) <= maxMarkBytes && len(s.markSets) < maxMarkSets {
		index, s.markSets = len(s.markSets), append(s.markSets, marks)
	}
	if index >= 0 {
		cells[x].marks = uint16(index + 1)
	}
}

func (s *Screen) marksOf(c cell) string {
	if c.marks == 0 {
		return ""
	}
	return s.markSets[c.marks-1]
}

func (s *Screen) lineFeed() {
	if s.y == s.bottom {
		s.scrollUp(1)
	} else if s.y < s.rows-1 {
		s.y++
	}
}

func (s *Screen) scrollUp(count int) {
	if !s.onAlternate && s.top == 0 {
		for _, l := range s.main.lines[:min(count, s.bottom+1)] {
			s.remember(l)
		}
	}
	s.deleteLines(s.top, count)
}

// deleteLines moves up the rest of the scrolling region.
func (s *Screen) deleteLines(y, count int) {
	region := s.grid().lines[y : s.bottom+1]
	for range min(count, len(region)) {
		gone := region[0]
		copy(region, region[1:])
		s.erase(&gone, 0, s.columns)
		region[len(region)-1] = gone
	}
}

// insertLines moves down the rest of the scrolling region.
func (s *Screen) insertLines(y, count int) {
	region := s.grid().lines[y : s.bottom+1]
	for range min(count, len(region)) {
		gone := region[len(region)-1]
		copy(region[1:], region)
		s.erase(&gone, 0, s.columns)
		region[0] = gone
	}
}

// erase gives cells the pen's background.
func (s *Screen) erase(l *line, from, to int) {
	to = min(to, s.columns)
	if from >= to {
		return
	}
	l.cutAt(from)
	l.cutAt(to)
	l.wrapped = l.wrapped && to < s.columns
	if s.pen.background == 0 && to >= len(l.cells) {
		l.cells = l.cells[:min(from, len(l.cells))]
		return
	}
	l.grow(to)
	for x := from; x < to; x++ {
		l.cells[x] = cell{style: style{background: s.pen.background}}
	}
}

func (s *Screen) insertCells(count int) {
	l := s.line()
	l.cutAt(s.x)
	l.grow(s.x)
	count = min(count, s.columns-s.x)
	l.crop(s.columns - count)
	l.cells = slices.Insert(l.cells, s.x, make([]cell, count)...)
	s.erase(l, s.x, s.x+count)
}

func (s *Screen) deleteCells(count int) {
	l := s.line()
	count = min(count, s.columns-s.x)
	l.cutAt(s.x)
	l.cutAt(s.x + count)
	l.grow(s.x + count)
	l.cells = slices.Delete(l.cells, s.x, s.x+count)
	s.erase(l, s.columns-count, s.columns)
}

// remember keeps a line as the bytes that draw it, which any width can wrap anew.
func (s *Screen) remember(l line) {
	var drawn []byte
	if l.wrapped {
		drawn = s.drawCells(nil, l.cells)
	} else {
		drawn = append(s.drawCells(nil, l.text()), "\r\n"...)
	}
	s.history = append(s.history, drawn)
	for s.historyBytes += cap(drawn) + historyLineOverhead; s.historyBytes > maxHistoryBytes; {
		s.historyBytes -= cap(s.history[0]) + historyLineOverhead
		s.history[0], s.history = nil, s.history[1:]
	}
}
