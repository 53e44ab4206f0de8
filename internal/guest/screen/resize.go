package screen

import (
	"cmp"
	"slices"
)

// Resize wraps the main screen's text anew and crops the alternate screen, as
// terminals do. A size of 0 means 24 rows or 80 columns.
func (s *Screen) Resize(rows, columns int) {
	rows, columns = min(cmp.Or(rows, 24), maxRows), min(max(cmp.Or(columns, 80), 2), maxColumns)
	if rows == s.rows && columns == s.columns {
		return
	}
	if s.onAlternate {
		s.reflow(&s.main.saved, rows, columns)
	} else {
		s.reflow(&s.cursor, rows, columns)
	}
	s.alternate.lines = withLength(s.alternate.lines, rows)
	for y := range s.alternate.lines {
		s.alternate.lines[y].crop(columns)
		s.alternate.lines[y].wrapped = false
	}
	s.rows, s.columns, s.top, s.bottom = rows, columns, 0, rows-1
	for _, c := range []*cursor{&s.cursor, &s.main.saved, &s.alternate.saved} {
		c.x, c.y = min(c.x, columns-1), min(c.y, rows-1)
	}
}

func withLength(lines []line, length int) []line {
	fitted := make([]line, length)
	copy(fitted, lines)
	return fitted
}

// reflow keeps the cursor on its character, and moves lines that no longer fit to the history.
func (s *Screen) reflow(at *cursor, rows, columns int) {
	old, was := s.main.lines, *at
	for len(old) > was.y+1 && len(old[len(old)-1].text()) == 0 {
		old = old[:len(old)-1]
	}
	var lines []line
	for y, l := range old {
		if y == 0 || !old[y-1].wrapped {
			lines = append(lines, line{})
		}
		if !l.wrapped {
			l.cells = slices.Clip(l.text())
		}
		if y == was.y {
			l.grow(was.x + 1)
		}
		for x, c := range l.cells {
			needed := 1
			if x+1 < len(l.cells) && l.cells[x+1].char == rightHalf {
				needed = 2
			}
			if last := &lines[len(lines)-1]; len(last.cells)+needed > columns {
				last.wrapped = true
				lines = append(lines, line{})
			}
			last := &lines[len(lines)-1]
			if y == was.y && x == was.x {
				at.x, at.y = len(last.cells), len(lines)-1
			}
			last.cells = append(last.cells, c)
		}
	}
	excess := min(max(len(lines)-rows, 0), at.y)
	for _, l := range lines[:excess] {
		s.remember(l)
	}
	at.y -= excess
	s.main.lines = withLength(lines[excess:], rows)
}
