package terminal

import (
	"strings"
	"testing"
)

func TestResetUndoesOnlyWhatWasLeftOn(t *testing.T) {
	for written, want := range map[string]struct{ reset, leave bool }{
		"plain text":              {},
		"\x1b[?25l":               {reset: true},
		"\x1b[?1049hx\x1b[?1049l": {reset: true},
		"\x1b[1049h\x1b[?10490h":  {reset: true},
		"a\x1b[?1049h":            {reset: true, leave: true},
		"\x1b[\x1b[?1000;47h":     {reset: true, leave: true},
	} {
		var out strings.Builder
		screen := NewScreen(&out)
		for i := range len(written) {
			_, _ = screen.Write([]byte{written[i]})
		}
		screen.Reset()
		added, intact := strings.CutPrefix(out.String(), written)
		if !intact || strings.Contains(added, "\x1b[?25h") != want.reset || strings.Contains(added, "\x1b[?1049l") != want.leave {
			t.Errorf("%q became %q", written, out.String())
		}
	}
}
