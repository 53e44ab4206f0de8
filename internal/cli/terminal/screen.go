package terminal

import (
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/sbx/sbx/internal/guest/screen"
)

const (
	escape      = 0x1b
	maxSequence = 64
)

// Screen passes a program's output to a terminal, and can undo the modes that
// the program leaves on when it is cut off. It is safe for concurrent use.
type Screen struct {
	mu        sync.Mutex
	out       io.Writer
	sequence  []byte // the escape sequence being read
	touched   bool
	alternate bool
}

// NewScreen returns a Screen that writes to out.
func NewScreen(out io.Writer) *Screen { return &Screen{out: out} }

func (s *Screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	for _, b := range data {
		if b == escape || len(s.sequence) > 0 {
			s.observe(b)
		}
	}
	s.mu.Unlock()
	return s.out.Write(data)
}

// observe tracks the alternate screen, because leaving it when it is not in
// use moves the cursor over earlier output.
func (s *Screen) observe(b byte) {
	const privateMode = "\x1b[?"
	switch length := len(s.sequence); {
	case b == escape:
		s.sequence, s.touched = append(s.sequence[:0], b), true
		return
	case length < len(privateMode):
		if b == privateMode[length] {
			s.sequence = append(s.sequence, b)
			return
		}
	case length < maxSequence && (b == ';' || '0' <= b && b <= '9'):
		s.sequence = append(s.sequence, b)
		return
	case b == 'h' || b == 'l':
		modes := strings.Split(string(s.sequence[len(privateMode):]), ";")
		if slices.ContainsFunc(modes, func(mode string) bool { return mode == "1049" || mode == "1047" || mode == "47" }) {
			s.alternate = b == 'h'
		}
	}
	s.sequence = s.sequence[:0]
}

// Reset leaves the alternate screen, shows the cursor, and turns off the mouse,
// paste and keyboard modes. It writes nothing after plain text.
func (s *Screen) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.touched {
		return
	}
	sequences := screen.Cancel + screen.ResetKeyboard
	if s.alternate { // each screen has keyboard modes of its own
		sequences += screen.LeaveAlternate + screen.ResetKeyboard
	}
	s.touched, s.alternate = false, false
	_, _ = io.WriteString(s.out, sequences+screen.ResetModes)
}
