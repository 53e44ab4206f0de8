package detachkeys

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

const (
	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	// mostTyped is more than fingers send at once, so a longer read is a paste without brackets.
	mostTyped = 64
)

// Input that is not one of the ASCII keys.
const (
	otherKey = -1
	// noKey is a key's release, or a modifier by itself.
	noKey = -2
)

// Watcher looks for Keys in a terminal's input. With no Keys it passes everything.
type Watcher struct {
	Keys Keys

	matched int
	held    []byte
	pasting bool
	// marker counts the bytes seen of the next bracket, which may span two reads.
	marker int
}

// Feed returns the input to pass on. It holds back keys that may begin the
// sequence, and drops what follows a whole one.
func (w *Watcher) Feed(input []byte) (pass []byte, detach bool) {
	if len(w.Keys) == 0 || len(input) > mostTyped {
		w.followPaste(input)
		return append(w.Flush(), input...), false
	}
	for len(input) > 0 {
		key, size := nextKey(input)
		if w.pasting {
			key = otherKey
		}
		typed := input[:size]
		input = input[size:]
		w.followPaste(typed)
		if key != noKey && key != int(w.Keys[w.matched]) {
			pass = append(pass, w.Flush()...)
		}
		if key == int(w.Keys[w.matched]) {
			w.matched++
		}
		if w.matched == 0 {
			pass = append(pass, typed...)
		} else if w.held = append(w.held, typed...); w.matched == len(w.Keys) {
			w.Flush()
			return pass, true
		}
	}
	return pass, false
}

// Holding reports whether keys are held back.
func (w *Watcher) Holding() bool { return w.matched > 0 }

// Flush gives up on a sequence that has begun, and returns its keys.
func (w *Watcher) Flush() []byte {
	held := w.held
	w.held, w.matched = nil, 0
	return held
}

func (w *Watcher) followPaste(input []byte) {
	for _, b := range input {
		bracket := pasteStart
		if w.pasting {
			bracket = pasteEnd
		}
		if b != bracket[w.marker] {
			w.marker = 0
		}
		if b == bracket[w.marker] {
			w.marker++
		}
		if w.marker == len(bracket) {
			w.pasting, w.marker = !w.pasting, 0
		}
	}
}

var escapedKey = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\x1b(\[[ -?]*[@-~]|O.|[ -~])`) })

// nextKey reads the key at the start of input, in any of the encodings that agents turn on.
func nextKey(input []byte) (key, size int) {
	if input[0] != 0x1b {
		return int(input[0]), 1
	}
	sequence := escapedKey().Find(input)
	body, isControl := bytes.CutPrefix(sequence, []byte("\x1b["))
	switch {
	case sequence == nil:
		return 0x1b, 1
	case !isControl || len(body) == 0:
		return otherKey, len(sequence)
	}
	fields := append(strings.Split(string(body[:len(body)-1]), ";"), "", "")
	switch final := body[len(body)-1]; {
	case final == 'u': // the kitty keyboard protocol
		return modifiedKey(fields[0], fields[1]), len(sequence)
	case final == '~' && fields[0] == "27": // xterm's modifyOtherKeys
		return modifiedKey(fields[2], fields[1]), len(sequence)
	}
	return otherKey, len(sequence)
}

func modifiedKey(codes, state string) int {
	const (
		shift, control, locks       = 1, 4, 64 | 128
		firstModifier, lastModifier = 57441, 57454
		released                    = "3"
	)
	codes, _, _ = strings.Cut(codes, ":")
	state, event, _ := strings.Cut(state, ":")
	code, err := strconv.Atoi(codes)
	modifiers, _ := strconv.Atoi(state)
	switch modifiers = max(modifiers-1, 0) &^ locks; {
	case event == released, firstModifier <= code && code <= lastModifier:
		return noKey
	case err != nil || code < ' ' || code > '~':
		return otherKey
	case modifiers == 0:
		return code
	case modifiers == shift:
		return int(strings.ToUpper(string(rune(code)))[0])
	case modifiers == control && code >= '@':
		return code & 0x1f
	}
	return otherKey
}
