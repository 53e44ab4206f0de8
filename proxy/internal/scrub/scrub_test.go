package scrub

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
)

const secret = "sk-live/9f+A?b~>>c=0123456789"

func TestEncodedFormsAreHidden(t *testing.T) {
	s := New(secret)
	for _, text := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret), `sk-live\/9f+A?b~>>c=0123456789`} {
		if got := s.String("<" + text + ">"); got != "<REDACTED"+strings.Repeat("x", len(text)-8)+">" {
			t.Errorf("%q became %q", text, got)
		}
	}
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		for _, before := range []string{"", "a", "ab", "Bearer "} {
			got, err := encoding.DecodeString(s.String(encoding.EncodeToString([]byte(before + secret + "\r\n"))))
			if err != nil || bytes.Contains(got, []byte("live")) || bytes.Contains(got, []byte("4567")) {
				t.Errorf("after %q: %q, %v", before, got, err)
			}
		}
	}
}

func TestOnlyAPossibleBeginningIsHeld(t *testing.T) {
	text := stream{scrubber: New(secret)}
	for _, step := range [][2]string{{"data: a\n\n", "data: a\n\n"}, {"a sk-li", "a "}, {"ft\n", "sk-lift\n"}} {
		if got := string(text.next([]byte(step[0]), false)); got != step[1] {
			t.Errorf("%q gave %q, want %q", step[0], got, step[1])
		}
	}
	var out bytes.Buffer
	broken := io.MultiReader(strings.NewReader("key "+secret[:20]), iotest.ErrReader(io.ErrUnexpectedEOF))
	if err := New(secret).Copy(&out, broken, make([]byte, 64)); err == nil || out.String() != "key " {
		t.Errorf("a broken stream gave %q, %v", out.String(), err)
	}
}

func TestHoldingBackConfirmsNoGuess(t *testing.T) {
	for _, secret := range []string{secret, `a "pass phrase" with spaces`} {
		s := New(secret)
		for known := gramSize; known < len(secret)-1; known++ {
			for _, guess := range []byte("abcXYZ019-_/+=" + secret[known:known+1]) {
				if tail := secret[:known] + string(guess); s.undecided([]byte("\n"+tail)) != len(tail) {
					t.Fatalf("%q is passed on, while %q is held", tail, secret[:known+1])
				}
			}
		}
	}
	for _, end := range []string{"\n", `"}`, " and", "</a>", strings.Repeat("0", 100)} {
		if held := New(secret).undecided([]byte(secret[:9] + end)); held != 0 {
			t.Errorf("%d bytes are held before %q", held, end)
		}
	}
}

func TestWebSocketMessages(t *testing.T) {
	const text, ping = 1, 9
	in := appendFrame(nil, text, []byte(secret[:9]))
	in = appendFrame(in, finalBit|ping, []byte(secret))
	in = appendFrame(in, finalBit, []byte(secret[9:]+strings.Repeat(".", 70_000)+"sk"))
	var out bytes.Buffer
	if err := New(secret).CopyWebSocket(&out, bytes.NewReader(in), make([]byte, 200)); err != nil {
		t.Fatal(err)
	}
	var message, control []byte
	for flags := byte(0); flags != finalBit; {
		var length uint64
		var err error
		if flags, length, err = readFrameHeader(&out); err != nil {
			t.Fatal(err)
		}
		if payload := out.Next(int(length)); flags&controlBit != 0 {
			control = payload
		} else {
			message = append(message, payload...)
		}
	}
	hidden := New(secret).String(secret)
	if string(control) != hidden || string(message) != hidden+strings.Repeat(".", 70_000)+"sk" {
		t.Errorf("got control %q and message %.40q", control, message)
	}
	compressed := appendFrame(nil, finalBit|0x40|text, []byte("data"))
	if err := New(secret).CopyWebSocket(io.Discard, bytes.NewReader(compressed), make([]byte, 200)); !errors.Is(err, errUnreadableFrame) {
		t.Errorf("a compressed frame gave %v", err)
	}
}

// FuzzCopy compares the streaming filter with a plain search.
func FuzzCopy(f *testing.F) {
	f.Add(secret, "a", "b", uint8(3))
	f.Add("abababab", "abab", "ababa", uint8(0))
	f.Fuzz(func(t *testing.T, secret, before, after string, size uint8) {
		s, text := New(secret), before+secret+after+secret[:len(secret)/2]
		hidden := make([]bool, len(text))
		for _, form := range s.forms {
			for i := range len(text) {
				for j := 0; j < len(form) && strings.HasPrefix(text[i:], string(form)); j++ {
					hidden[i+j] = true
				}
			}
		}
		if len(secret) >= gramSize && !hidden[len(before)] {
			t.Fatal("the secret itself is not searched for")
		}
		var out bytes.Buffer
		if err := s.Copy(&out, strings.NewReader(text), make([]byte, int(size)+1)); err != nil || out.Len() != len(text) {
			t.Fatalf("%d bytes became %d: %v", len(text), out.Len(), err)
		}
		for i, c := range out.Bytes() {
			if hidden[i] && !strings.ContainsRune(placeholder+string(filler), rune(c)) || !hidden[i] && c != text[i] {
				t.Fatalf("%q became %q", text, out.String())
			}
		}
	})
}

func FuzzCopyWebSocket(f *testing.F) {
	f.Add(appendFrame(nil, finalBit|1, []byte(secret)))
	s := New(secret)
	f.Fuzz(func(t *testing.T, frames []byte) {
		var out bytes.Buffer
		_ = s.CopyWebSocket(&out, bytes.NewReader(frames), make([]byte, maxShort))
		for out.Len() > 0 {
			_, length, err := readFrameHeader(&out)
			if err != nil || int(length) > out.Len() || bytes.Contains(out.Next(int(length)), []byte(secret)) {
				t.Fatalf("a frame is malformed or holds the secret: %v", err)
			}
		}
	})
}

func BenchmarkCopy(b *testing.B) {
	s, buf := New(secret), make([]byte, 16<<10)
	text := bytes.Repeat([]byte(`data: {"type":"text","text":"some words of an answer"}`+"\n\n"), 20_000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if err := s.Copy(io.Discard, bytes.NewReader(text), buf); err != nil {
			b.Fatal(err)
		}
	}
}
