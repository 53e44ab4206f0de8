package checkout

import (
	"io"
	"strconv"
)

// The framing of gitprotocol-common(5): four hex digits of length, which count themselves.
const (
	lengthBytes = 4
	packBand    = 1
)

// Packets passes on what upload-pack says, without the control characters in
// its messages, which git would print as they are.
type Packets struct {
	To io.Writer

	length []byte
	// left counts the bytes that the current packet still has.
	left          int
	begun, binary bool
	// unframed is a pack that was sent without side bands, and lasts to the end.
	unframed bool
	previous byte
}

func (p *Packets) Write(data []byte) (int, error) {
	clean := append([]byte(nil), data...)
	for i := 0; i < len(clean) && !p.unframed; i++ {
		switch b := clean[i]; {
		case p.left == 0:
			clean[i] = p.harmless(b)
			p.readLength(b)
		case p.binary:
			skipped := min(p.left, len(clean)-i)
			i, p.left = i+skipped-1, p.left-skipped
		case !p.begun && b <= 3: // the number of a side band
			p.begun, p.binary, p.left = true, b == packBand, p.left-1
		default:
			clean[i], p.begun, p.left = p.harmless(b), true, p.left-1
		}
	}
	return p.To.Write(clean)
}

func (p *Packets) readLength(b byte) {
	if p.length = append(p.length, b); len(p.length) < lengthBytes {
		return
	}
	size, _ := strconv.ParseUint(string(p.length), 16, 16) // git gives up at any other mistake
	p.unframed = string(p.length) == "PACK"
	p.length, p.left, p.begun, p.binary = p.length[:0], max(0, int(size)-lengthBytes), false, false
}

// harmless keeps the length, and the characters that the protocol and progress lines need.
func (p *Packets) harmless(b byte) byte {
	c1 := p.previous == 0xc2 && b >= 0x80 && b <= 0x9f
	p.previous = b
	if c1 || b == 0x7f || b < ' ' && b != 0 && b != '\n' && b != '\r' && b != '\t' {
		return '?'
	}
	return b
}
