package screen

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

var styling = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// shown gives the rows, with | between them, and the cursor.
func shown(s *Screen) string {
	var rows []string
	for _, l := range s.grid().lines {
		rows = append(rows, styling.ReplaceAllString(string(s.drawCells(nil, l.text())), ""))
	}
	return fmt.Sprintf("%s @%d,%d", strings.Join(rows, "|"), s.y, s.x)
}

// describe gives all that a painted copy must share.
func describe(s *Screen) string {
	var out []byte
	for _, g := range []*grid{&s.main, s.grid()} {
		for _, l := range g.lines {
			out = append(s.drawCells(out, l.text()), '\n')
		}
		out = fmt.Appendf(out, "%v\n", g.keyboard)
	}
	return fmt.Sprintf("%q %v %v %+v %d-%d %q %d,%d %v %v", out, s.onAlternate, s.pen, s.modes, s.top, s.bottom, s.title,
		s.y, min(s.x, s.columns-1), s.lineDrawing, s.shifted)
}

func written(rows, columns int, output string) *Screen {
	s := New(rows, columns)
	s.Write([]byte(output))
	return s
}

func TestOutputIsDrawnAsATerminalWould(t *testing.T) {
	for output, want := range map[string]string{
		"abcdefgh":                               "abcdef|gh| @1,2",
		"abcdef\r\nx":                            "abcdef|x| @1,1",
		"1\r\n2\r\n3\r\n4":                       "2|3|4 @2,1",
		"abcde日本":                                "abcde|日本| @1,4",
		"日本\x1b[2Gx":                             " x本|| @0,2",
		"e\u0301x\xffy":                          "e\u0301x\ufffdy|| @0,4",
		"abcd\x1b[2G\x1b[P":                      "acd|| @0,1",
		"abcdef\x1b[2G\x1b[2@":                   "a  bcd|| @0,1",
		"abcd\x1b[2G\x1b[2X":                     "a  d|| @0,1",
		"ab\r\ncd\r\nef\x1b[2;2H\x1b[J":          "ab|c| @1,1",
		"ab\r\ncd\r\nef\x1b[2;1H\x1b[1J":         "| d|ef @1,0",
		"1\r\n2\r\n3\x1b[1;2r\x1b[2H\nx":         "2|x|3 @1,1",
		"1\r\n2\r\n3\x1b[H\x1bMx":                "x|1|2 @0,1",
		"1\r\n2\r\n3\x1b[2H\x1b[M":               "1|3| @1,0",
		"main\x1b[?1049h\x1b[Hfull":              "full|| @0,4",
		"main\x1b[?1049h\x1b[3Hfull\x1b[?1049l!": "main!|| @0,5",
		"\x1b(0lq\x1b[2bk\x1b(Bq":                "┌───┐q|| @0,6",
		"a\x1b]8;;http://x\x1b\\b\x1bPq#\x1b\\c": "abc|| @0,3",
		"\x1b[?7labcdefgh":                       "abcdeh|| @0,6",
		"a\x1b7\x1b[3;3Hb\x1b8c":                 "ac||  b @0,2",
	} {
		if got := shown(written(3, 6, output)); got != want {
			t.Errorf("%q shows %q, want %q", output, got, want)
		}
	}
}

func TestColoursAreKept(t *testing.T) {
	for given, want := range map[string]string{
		"1;4;31;102": "0;1;4;31;102", "38;5;200;48;2;1;2;3;7": "0;7;38;5;200;48;2;1;2;3",
		"38:2::1:2:3;48:5:9": "0;38;2;1;2;3;48;5;9", "1;2;3;22;4:3;4:0;58;2;1;1;1": "0;3", "31;41;39;49": "0",
	} {
		if got := string(written(1, 9, "\x1b["+given+"m").pen.draw(nil)); got != "\x1b["+want+"m" {
			t.Errorf("%s became %q", given, got)
		}
	}
}

func TestResizingWrapsAnewAndLosesNoText(t *testing.T) {
	s := written(3, 6, "abcdefgh\r\n$ ")
	s.Resize(3, 10)
	if got := shown(s); got != "abcdefgh|$| @1,2" {
		t.Errorf("wider: %q", got)
	}
	s.Resize(2, 3)
	if got, history := shown(s), bytes.Join(s.history, nil); got != "gh|$ @1,2" || string(history) != "abcdef" {
		t.Errorf("smaller: %q after %q", got, history)
	}
}

func TestHistoryIsBoundedAndPainted(t *testing.T) {
	s := New(5, 20)
	for i := range 50_000 {
		s.Write(fmt.Appendf(nil, "line %d\r\n", i))
	}
	if painted := s.Paint(); len(painted) > maxHistoryBytes || !bytes.Contains(painted, []byte("line 49000\r\nline 49001\r\n")) {
		t.Errorf("%d bytes, ending in %q", len(painted), painted[len(painted)-200:])
	}
}

func TestQuestionsAreAnsweredAndNeverPainted(t *testing.T) {
	s := New(5, 20)
	if got := string(s.Write([]byte("\nab\x1b[6n\x1b[c"))); got != "\x1b[2;3R\x1b[?62;22c" {
		t.Errorf("got %q", got)
	}
	if got := New(5, 20).Write(s.Paint()); len(got) > 0 {
		t.Errorf("painting asked for %q", got)
	}
}

var pieces = strings.Split("text |long enough to wrap|日本|e\u0301|🙂|\r\n|\n|\r|\b|\t|\x1b7|\x1b8|\x1bM|\x1b=|\x1b(0|\x1b(B|\x1b]0;title\a|"+
	strings.ReplaceAll("^H|^3;4H|^99C|^2A|^J|^1J|^K|^1K|^2L|^M|^3@|^2P|^4X|^S|^T|^2;4r|^r|^4h|^4l|^5 q|^0m|^1;31m|^44m|^38;2;9;8;7m|"+
		"^?1049h|^?1049l|^?25l|^?2004h|^?1000;1006h|^?1000l|^?7l|^?7h|^>1u|^<u|^>4;2m", "^", "\x1b["), "|")

func checkPainting(t *testing.T, output []byte, rows, columns int) {
	s := written(6, 11, string(output))
	s.Resize(rows, columns)
	for _, before := range []string{"$ sbx run\r\n", "\x1b[?1049h\x1b[2;3r\x1b[41m\x1b[>1uold\x1b]0;" + Wipe} {
		copied := written(rows, columns, before)
		copied.private = nil
		copied.Write(s.Paint())
		if got, want := describe(copied), describe(s); got != want {
			t.Fatalf("after %q at %dx%d:\n got %s\nwant %s", output, rows, columns, got, want)
		}
		if copied.state != s.state {
			t.Fatalf("%q left a different sequence unfinished", output)
		}
	}
}

func TestPaintingReproducesAnyScreen(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 3000 {
		var output []byte
		for range random.IntN(40) + 2 {
			output = append(output, pieces[random.IntN(len(pieces))]...)
		}
		rows, columns := 6, 11
		if i%2 == 0 {
			rows, columns = 1+random.IntN(9), 2+random.IntN(20)
		}
		checkPainting(t, output[:len(output)-random.IntN(3)], rows, columns)
	}
}

func FuzzPaintingReproducesAnyScreen(f *testing.F) {
	f.Add([]byte(strings.Join(pieces, "")), byte(6), byte(11))
	f.Fuzz(func(t *testing.T, output []byte, rows, columns byte) {
		checkPainting(t, output, int(rows%40), int(columns))
	})
}

func BenchmarkColouredLog(b *testing.B) {
	s, output := New(50, 200), []byte(strings.Repeat("\x1b[38;2;9;9;99m12345 日本語\x1b[m "+strings.Repeat("word ", 15)+"\r\n", 100))
	b.SetBytes(int64(len(output)))
	for b.Loop() {
		s.Write(output)
	}
}
