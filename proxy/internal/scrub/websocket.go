package scrub

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// Frame fields, from RFC 6455 section 5.2.
const (
	finalBit     = 0x80
	reservedBits = 0x70
	controlBit   = 0x08
	opcodeBits   = 0x0f
	maskBit      = 0x80
	maxShort     = 125
	length16     = 126
	length64     = 127
)

var errUnreadableFrame = errors.New("a WebSocket frame is compressed, masked or malformed, so it cannot be checked for secrets")

// CopyWebSocket copies a server's frames without the secrets. Each message is
// scrubbed as one text and delivered as soon as it ends. Frames larger than
// buf are split, as RFC 6455 section 5.4 lets an intermediary do.
func (s *Scrubber) CopyWebSocket(dst io.Writer, src io.Reader, buf []byte) error {
	in := bufio.NewReader(src)
	message := stream{scrubber: s}
	var frame []byte
	for {
		flags, left, err := readFrameHeader(in)
		if err != nil {
			return ignoreEOF(err)
		}
		text, opcode := &message, flags&opcodeBits
		if flags&controlBit != 0 {
			text = &stream{scrubber: s}
		}
		for more := true; more; opcode = 0 {
			piece := buf[:min(uint64(len(buf)), left)]
			if _, err := io.ReadFull(in, piece); err != nil {
				return err
			}
			left -= uint64(len(piece))
			more = left > 0
			last := !more && flags&finalBit != 0
			if last {
				opcode |= finalBit
			}
			frame = appendFrame(frame[:0], opcode, text.next(piece, last))
			if _, err := dst.Write(frame); err != nil {
				return err
			}
		}
	}
}

func readFrameHeader(in io.Reader) (flags byte, length uint64, err error) {
	var head [2]byte
	if _, err := io.ReadFull(in, head[:]); err != nil {
		return 0, 0, err
	}
	flags, length = head[0], uint64(head[1])
	badControl := flags&controlBit != 0 && (length > maxShort || flags&finalBit == 0)
	if flags&reservedBits != 0 || length&maskBit != 0 || badControl {
		return 0, 0, errUnreadableFrame
	}
	var long [8]byte
	switch length {
	case length16:
		_, err = io.ReadFull(in, long[6:])
	case length64:
		_, err = io.ReadFull(in, long[:])
	default:
		return flags, length, nil
	}
	return flags, binary.BigEndian.Uint64(long[:]), err
}

func appendFrame(frame []byte, flags byte, payload []byte) []byte {
	switch n := len(payload); {
	case n <= maxShort:
		frame = append(frame, flags, byte(n))
	case n <= math.MaxUint16:
		frame = binary.BigEndian.AppendUint16(append(frame, flags, length16), uint16(n))
	default:
		frame = binary.BigEndian.AppendUint64(append(frame, flags, length64), uint64(n))
	}
	return append(frame, payload...)
}
