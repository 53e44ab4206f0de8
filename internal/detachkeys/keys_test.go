package detachkeys

import (
	"bytes"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{Default: "Ctrl-] then d", "CTRL-p, ctrl-q": "Ctrl-P then Ctrl-Q", `ctrl-\`: `Ctrl-\`, "none": ""} {
		if keys, err := Parse(text); err != nil || keys.String() != want {
			t.Errorf("%q is %q, %v", text, keys, err)
		}
	}
	for _, text := range []string{"", "ctrl-", "ctrl-1", "alt-x", "ctrl-a,", "é", "ctrl-ab"} {
		if _, err := Parse(text); hint.Of(err) == "" {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

// In the reads, | separates one from the next.
func feed(reads string) (passed string, detach bool) {
	keys, _ := Parse(Default)
	w := Watcher{Keys: keys}
	for read := range strings.SplitSeq(reads, "|") {
		pass, found := w.Feed([]byte(read))
		if passed += string(pass); found {
			return passed, true
		}
	}
	return passed + string(w.Flush()), false
}

func TestKeysAreFoundInEveryEncoding(t *testing.T) {
	for reads, want := range map[string]string{
		"a\x1d|d": "a", "\x1dd": "", "\x1d|\x1d|d": "\x1d", "\x1b[200~x\x1b[2|01~|\x1dd": "\x1b[200~x\x1b[201~",
		"\x1b[93;5u|d": "", "\x1b[93;133u|d": "", "\x1b[27;5;93~|d": "",
		"\x1b[93;5:1u|\x1b[93;5:3u|\x1b[57442;1:3u|\x1b[100u": "",
	} {
		if passed, detach := feed(reads); !detach || passed != want {
			t.Errorf("%q passed %q, detached %t", reads, passed, detach)
		}
	}
}

func TestOtherInputPassesUntouched(t *testing.T) {
	for _, reads := range []string{
		"\x1d", "\x1d|x|d", "\x1d|\x1bd", "\x1d|\x1b[1;2d", "\x1b[93;7u|d", "\x1b[?93;5u|d", "\x10\x11", "\x1b|\x1b[",
		"\x1b[200~\x1dd\x1b[201~", "\x1b[2|00~|\x1d|d|\x1b[201~", strings.Repeat("long ", 20) + "\x1dd",
	} {
		if passed, detach := feed(reads); detach || passed != strings.ReplaceAll(reads, "|", "") {
			t.Errorf("%q passed %q, detached %t", reads, passed, detach)
		}
	}
}

func FuzzNothingIsLostWithoutADetach(f *testing.F) {
	f.Add([]byte("\x1d\x1b[93;5:3u|\x1b[200~\x1dd|\x1b[27;5~"))
	f.Fuzz(func(t *testing.T, reads []byte) {
		if passed, detach := feed(string(reads)); !detach && passed != string(bytes.ReplaceAll(reads, []byte("|"), nil)) {
			t.Errorf("passed %q", passed)
		}
	})
}
