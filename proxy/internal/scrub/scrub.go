// Package scrub replaces secrets in what an upstream host sends back.
//
// A placeholder is exactly as long as the text it hides, so Content-Length,
// byte ranges and length-prefixed messages stay valid.
package scrub

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"slices"
	"strings"
)

const (
	// The placeholder uses only letters, which are valid in JSON, URLs,
	// headers and base64 alike.
	placeholder = "REDACTED"
	filler      = 'x'

	// gramSize is also the length of the shortest secret that is scrubbed.
	gramSize  = 4
	maxStride = 61
)

// Scrubber finds a fixed set of secrets. It is safe for concurrent use.
//
// Every form of a secret is at least stride+gramSize-1 bytes long, so testing
// one gram in every stride bytes against a filter of the grams that the forms
// begin with misses none, and skips most of the input.
type Scrubber struct {
	forms   [][]byte
	folded  []string
	classes []class
	longest int
	stride  int
	filter  [1 << 10]uint64
}

// New returns a Scrubber for secrets and their common encodings.
func New(secrets ...string) *Scrubber {
	s := &Scrubber{stride: maxStride}
	var all []string
	for _, secret := range secrets {
		if len(secret) >= gramSize {
			all = append(all, formsOf(secret)...)
		}
	}
	slices.Sort(all)
	for _, form := range slices.Compact(all) {
		if len(form) >= gramSize {
			s.forms = append(s.forms, []byte(form))
			s.folded = append(s.folded, strings.ToLower(form))
			s.classes = append(s.classes, widestClass(form))
			s.longest = max(s.longest, len(form))
			s.stride = min(s.stride, len(form)-gramSize+1)
		}
	}
	for _, form := range s.forms {
		for i := range s.stride {
			word, bit := slot(form[i:])
			s.filter[word] |= bit
		}
	}
	return s
}

func slot(gram []byte) (word uint32, bit uint64) {
	const golden = 0x9e3779b1
	hash := binary.LittleEndian.Uint32(gram) * golden >> 16
	return hash / 64, 1 << (hash % 64)
}

type span struct{ start, end int }

// find returns the longest match at each position, in order. They may overlap.
func (s *Scrubber) find(data []byte) (spans []span) {
	for i := 0; i+gramSize <= len(data); i += s.stride {
		if word, bit := slot(data[i:]); s.filter[word]&bit == 0 {
			continue
		}
		for start := max(0, i-s.stride+1); start <= i; start++ {
			length := 0
			for _, form := range s.forms {
				if form[0] == data[start] && bytes.HasPrefix(data[start:], form) {
					length = max(length, len(form))
				}
			}
			if length > 0 {
				spans = append(spans, span{start, start + length})
			}
		}
	}
	return spans
}

// undecided returns the length of the longest tail that could begin a secret.
//
// A client sees what is held back, so only a form's first gram is compared.
// Comparing more would confirm a guess at the secret, one byte after another.
func (s *Scrubber) undecided(data []byte) (length int) {
	data = data[max(0, len(data)-s.longest+1):]
	var runs [classCount]int // the length of the tail that each class can spell
	for c := range classCount {
		for runs[c] < len(data) && classOf(data[len(data)-1-runs[c]]) <= c {
			runs[c]++
		}
	}
	for i, form := range s.forms {
		tail := data[len(data)-min(runs[s.classes[i]], len(form)-1):]
		for len(tail) > length {
			at := bytes.IndexByte(tail, form[0])
			if at < 0 {
				break
			}
			if tail = tail[at:]; bytes.HasPrefix(form, tail[:min(len(tail), gramSize)]) {
				length = max(length, len(tail))
			}
			tail = tail[1:]
		}
	}
	return length
}

// class is a set of bytes that includes the sets before it. A byte outside a
// form's class ends the wait for that form, as the end of an event does.
type class uint8

const (
	classWord class = iota
	classLine
	classAny
	classCount
)

func classOf(b byte) class {
	switch {
	case b < ' ':
		return classAny
	case b == ' ' || b == '"' || b == '<' || b > '~':
		return classLine
	}
	return classWord
}

func widestClass(form string) (widest class) {
	for i := range len(form) {
		widest = max(widest, classOf(form[i]))
	}
	return widest
}

// mask hides spans, as far as they lie in data, together with its first
// hidden bytes. It returns where the last hidden text ends.
func mask(data []byte, spans []span, hidden int) int {
	fill := func(from, to int) {
		for i := from; i < min(to, len(data)); i++ {
			data[i] = filler
		}
	}
	fill(0, hidden)
	for _, sp := range spans {
		if sp.start >= len(data) {
			break // it is held back whole, and found again
		}
		fill(max(sp.start, hidden), sp.end)
		if sp.start >= hidden {
			copy(data[sp.start:min(sp.end, len(data))], placeholder)
		}
		hidden = max(hidden, sp.end)
	}
	return hidden
}

// String returns text without the secrets. A nil Scrubber changes nothing.
func (s *Scrubber) String(text string) string {
	if s == nil {
		return text
	}
	data := []byte(text)
	spans := s.find(data)
	if spans == nil {
		return text
	}
	mask(data, spans, 0)
	return string(data)
}

// Header scrubs values in place, and drops a field whose name holds a secret
// in any case. A nil Scrubber changes nothing.
func (s *Scrubber) Header(header http.Header) {
	if s == nil {
		return
	}
	for name, values := range header {
		for i, value := range values {
			values[i] = s.String(value)
		}
		if len(name) < s.stride+gramSize-1 {
			continue
		}
		folded := strings.ToLower(name)
		if slices.ContainsFunc(s.folded, func(form string) bool { return strings.Contains(folded, form) }) {
			delete(header, name)
		}
	}
}
