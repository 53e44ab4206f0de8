// Package stream carries a process's input, output and exit code over
// connections that may break. [Session] is the attaching side; the guest is
// the other, and shares the frames and the [Queue].
//
// A frame is a kind byte, a big-endian 32-bit length and that many bytes.
// Frames of an unknown kind are skipped, so that either side can be newer.
package stream

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Kind says what a frame holds.
type Kind byte

// Frames sent by the attaching side. Input and InputEnd are numbered.
const (
	KindAttach      Kind = 1 // an [Attach]; always first
	KindInput       Kind = 2 // bytes for the process
	KindInputEnd    Kind = 3 // empty
	KindResize      Kind = 4 // a [Size]
	KindSignal      Kind = 5 // a signal's name, without "SIG"
	KindCloseOutput Kind = 6 // one byte: KindStdout or KindStderr
)

// Frames sent by the guest. Stdout, Stderr and Exit are numbered.
const (
	KindWelcome Kind = 16 // a [Welcome]; first, unless TakenOver is
	KindStdout  Kind = 17
	KindStderr  Kind = 18
	KindExit    Kind = 19 // one byte: the exit code
	// KindTakenOver is empty, and ends a session that another has replaced.
	KindTakenOver Kind = 20
)

// KindAck holds the offset up to which its sender, on either side, has
// consumed the other's numbered frames.
const KindAck Kind = 32

// MaxPayload is the most that one frame holds.
const MaxPayload = 256 << 10

const headerSize = 5

// ErrMalformed is wrapped by errors for bytes that break the format.
var ErrMalformed = errors.New("malformed process stream")

// Size is a terminal's size in characters.
type Size struct{ Rows, Columns uint16 }

// Attach opens a connection.
type Attach struct {
	// Session is random, and the same on all of a session's connections.
	Session uint64
	// Attempt counts the session's connections, so a late one cannot replace a newer.
	Attempt uint64
	// Resumed says that the session has had a [Welcome], so Output is known.
	Resumed bool
	// Output is the offset up to which the session has consumed output.
	Output uint64
	// Size is that of the session's terminal, or zero.
	Size Size
}

// Welcome tells an attacher where each direction continues.
type Welcome struct {
	Output        uint64 // offset of the next output frame
	InputConsumed uint64 // offset up to which the process has taken input
	InputReceived uint64 // offset of the next input frame
	Signals       uint64 // how many signal frames have arrived
}

// Frame is a whole frame as it is sent.
type Frame []byte

// NewFrame returns a frame that holds a copy of payload.
func NewFrame(kind Kind, payload []byte) Frame {
	frame := allocate(len(payload))
	copy(frame.Payload(), payload)
	return frame.label(kind)
}

// Encode returns a frame that holds an [Attach], a [Welcome], a [Size] or an offset.
func Encode[T Attach | Welcome | Size | uint64](kind Kind, value T) Frame {
	payload, _ := binary.Append(nil, binary.BigEndian, value) // Every T has a fixed size.
	return NewFrame(kind, payload)
}

// Decode is the reverse of [Encode]. It ignores bytes after the value.
func Decode[T Attach | Welcome | Size | uint64](frame Frame) (T, error) {
	var value T
	if _, err := binary.Decode(frame.Payload(), binary.BigEndian, &value); err != nil {
		return value, fmt.Errorf("%w: a frame of kind %d is too short", ErrMalformed, frame.Kind())
	}
	return value, nil
}

// Kind returns the frame's kind.
func (f Frame) Kind() Kind { return Kind(f[0]) }

// Payload returns what the frame holds.
func (f Frame) Payload() []byte { return f[headerSize:] }

// Span is how far a numbered frame advances the offset. It exceeds the payload
// by a fixed amount, so a window also bounds the memory of many tiny frames.
func (f Frame) Span() uint64 { return uint64(len(f.Payload())) + 64 }

// Reader splits a connection into frames.
type Reader struct {
	source *bufio.Reader
	last   Frame
}

// NewReader returns a Reader of source.
func NewReader(source io.Reader) *Reader {
	return &Reader{source: bufio.NewReader(source)}
}

// Next returns the next frame, which is valid until the following call.
func (r *Reader) Next() (Frame, error) {
	header, err := r.source.Peek(headerSize)
	if err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(header[1:])
	if length > MaxPayload {
		return nil, fmt.Errorf("%w: a frame of %d bytes exceeds the limit of %d", ErrMalformed, length, MaxPayload)
	}
	recycle(r.last)
	r.last = allocate(int(length))
	if _, err := io.ReadFull(r.source, r.last); err != nil {
		return nil, err
	}
	return r.last, nil
}

// Keep makes the last frame the caller's, and so valid for ever.
func (r *Reader) Keep() { r.last = nil }
