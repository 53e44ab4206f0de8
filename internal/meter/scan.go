package meter

const (
	maxDepth = 12
	maxText  = 100
)

// scanner walks JSON that arrives in pieces, in constant memory, where
// encoding/json would hold each string whole. It validates nothing.
type scanner struct {
	// value gets each scalar, cut to maxText and still escaped, with the keys
	// that lead to it, as in ".usage.input_tokens". Arrays add nothing to a path.
	value func(path, text []byte)
	// end is called after each outermost value.
	end func()

	path, text []byte
	levels     [maxDepth]level
	depth      int

	inString, escaped, wantsKey bool
}

type level struct {
	object bool
	start  int // the length of the path outside it
}

func (s *scanner) reset() {
	s.path, s.text, s.depth, s.inString, s.escaped, s.wantsKey = s.path[:0], s.text[:0], 0, false, false, false
}

func (s *scanner) write(p []byte) {
	for _, c := range p {
		switch {
		case !s.inString:
			s.structure(c)
		case c == '"' && !s.escaped:
			s.inString = false
			s.finishText()
		default:
			s.escaped = c == '\\' && !s.escaped
			s.keep(c)
		}
	}
}

func (s *scanner) keep(c byte) {
	if len(s.text) < maxText {
		s.text = append(s.text, c)
	}
}

// tracked reports whether the scanner is inside a value, and not too deep to know where.
func (s *scanner) tracked() bool { return s.depth > 0 && s.depth <= maxDepth }

func (s *scanner) finishText() {
	switch {
	case !s.tracked():
	case s.wantsKey:
		s.path = append(append(s.path[:s.levels[s.depth-1].start], '.'), s.text...)
	case len(s.text) > 0:
		s.value(s.path, s.text)
	}
	s.text, s.wantsKey = s.text[:0], false
}

func (s *scanner) structure(c byte) {
	switch c {
	case ' ', '\t', '\r', '\n', ':':
	case '"':
		s.inString, s.text = true, s.text[:0]
	case '{', '[':
		s.depth++
		if s.wantsKey = c == '{'; s.tracked() {
			s.levels[s.depth-1] = level{s.wantsKey, len(s.path)}
		}
	case ',':
		s.wantsKey = false
		s.finishText()
		s.wantsKey = s.tracked() && s.levels[s.depth-1].object
	case '}', ']':
		s.wantsKey = false
		if s.finishText(); s.tracked() {
			s.path = s.path[:s.levels[s.depth-1].start]
		}
		if s.depth = max(s.depth-1, 0); s.depth == 0 {
			s.end()
		}
	default:
		s.keep(c)
	}
}

// events passes on a body that is JSON, or the data of one that is server-sent
// events. It goes by the first byte, since some hosts send no Content-Type.
type events struct {
	scanner
	known, plain bool
	// column counts the bytes of a line, up to the length of "data:".
	column         int
	other, afterCR bool
}

func (e *events) write(p []byte) {
	const field = "data:"
	for i, c := range p {
		if !e.known {
			if c <= ' ' || c >= 0x80 { // space, or a byte order mark
				continue
			}
			e.known, e.plain = true, c == '{' || c == '['
		}
		if e.plain {
			e.scanner.write(p[i:])
			return
		}
		switch {
		case c == '\n' && e.afterCR:
		case c == '\n' || c == '\r':
			if e.column == 0 { // so that a broken event spoils no other
				e.reset()
			}
			e.column, e.other = 0, false
		case e.column < len(field):
			e.other = e.other || c != field[e.column]
			e.column++
		case !e.other:
			e.scanner.write(p[i : i+1])
		}
		e.afterCR = c == '\r'
	}
}
