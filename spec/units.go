package spec

import (
	"strconv"

	"github.com/docker/go-units"
)

// Size is a number of bytes as written, such as "512m" or "2gib", in powers of
// 1024.
type Size string

// Bytes returns the size, or 0 if it is empty or invalid.
func (s Size) Bytes() int64 {
	n, _ := s.parse()
	return n
}

func (s Size) parse() (bytes int64, ok bool) {
	// What an overflowing size converts to depends on the processor.
	const exbibyte = 1 << 60
	if s == "" || s[0] < '0' || s[0] > '9' {
		return 0, false
	}
	n, err := units.RAMInBytes(string(s))
	if err != nil || n < 0 || n > exbibyte {
		return 0, false
	}
	return n, true
}

// Mode is a set of Unix permission bits as written, in octal, such as "0644".
type Mode string

// Bits returns the mode, or fallback if it is empty or invalid.
func (m Mode) Bits(fallback uint32) uint32 {
	if bits, ok := m.parse(); ok {
		return bits
	}
	return fallback
}

func (m Mode) parse() (bits uint32, ok bool) {
	n, err := strconv.ParseUint(string(m), 8, 12)
	return uint32(n), err == nil && len(m) >= 3 && len(m) <= 5
}
