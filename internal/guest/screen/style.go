package screen

import (
	"fmt"
	"strconv"
)

// colour is 0 for the default, or one of these kinds and a value.
type colour uint32

const (
	named   colour = 1 << 24 // the SGR code that selects it
	indexed colour = 2 << 24
	direct  colour = 3 << 24
	kinds   colour = 3 << 24
)

// style is plain in its zero value.
type style struct {
	foreground, background colour
	// attributes has bit n for SGR n, from bold (1) to struck out (9).
	attributes uint16
}

const underlined = 1 << 4

func (st *style) apply(p parameters) {
	for len(p) > 0 {
		first := p[0]
		p = p[1:]
		switch code := first.values[0]; {
		case code == 0:
			*st = style{}
		case code == 4 && first.count > 1 && first.values[1] == 0:
			st.attributes &^= underlined
		case code <= 9:
			st.attributes |= 1 << code
		case code == 21:
			st.attributes |= underlined
		case code == 22: // neither bold nor faint
			st.attributes &^= 1<<1 | 1<<2
		case code == 25: // neither kind of blinking
			st.attributes &^= 1<<5 | 1<<6
		case 23 <= code && code <= 29:
			st.attributes &^= 1 << (code - 20)
		case code == 38:
			st.foreground, p = readColour(first, p)
		case code == 48:
			st.background, p = readColour(first, p)
		case code == 58: // the underline's
			_, p = readColour(first, p)
		case code == 39:
			st.foreground = 0
		case code == 49:
			st.background = 0
		case 30 <= code && code <= 37, 90 <= code && code <= 97:
			st.foreground = named | colour(code)
		case 40 <= code && code <= 47, 100 <= code && code <= 107:
			st.background = named | colour(code)
		}
	}
}

// readColour takes "5;n" or "2;r;g;b" from rest, unless first has them after colons.
func readColour(first parameter, rest parameters) (colour, parameters) {
	kind, values := first.values[1], [3]int(first.values[2:5])
	switch first.count {
	case 1:
		kind, values = rest.at(0, 0), [3]int{rest.at(1, 0), rest.at(2, 0), rest.at(3, 0)}
		used := 2
		if kind == 2 {
			used = 4
		}
		rest = rest[min(used, len(rest)):]
	case 6: // with a colour space
		values = [3]int(first.values[3:])
	}
	switch kind {
	case 5:
		return indexed | colour(byte(values[0])), rest
	case 2:
		return direct | colour(byte(values[0]))<<16 | colour(byte(values[1]))<<8 | colour(byte(values[2])), rest
	}
	return 0, rest
}

// draw appends the sequence that selects the style, whatever came before.
func (st style) draw(out []byte) []byte {
	out = append(out, "\x1b[0"...)
	for code := byte(1); code <= 9; code++ {
		if st.attributes&(1<<code) != 0 {
			out = append(out, ';', '0'+code)
		}
	}
	return append(st.background.draw(st.foreground.draw(out, 38), 48), 'm')
}

func (c colour) draw(out []byte, code int) []byte {
	switch c & kinds {
	case named:
		return strconv.AppendInt(append(out, ';'), int64(byte(c)), 10)
	case indexed:
		return fmt.Appendf(out, ";%d;5;%d", code, byte(c))
	case direct:
		return fmt.Appendf(out, ";%d;2;%d;%d;%d", code, byte(c>>16), byte(c>>8), byte(c))
	}
	return out
}
