package scrub

import (
	"encoding/binary"
	"errors"
	"io"
)

// stream scrubs a text that arrives in pieces.
type stream struct {
	scrubber *Scrubber
	held     []byte // a tail that could begin a secret, as it arrived
	hidden   int    // how much of held belongs to a secret already found
	joined   []byte
}

// next returns what can be passed on now. It may overwrite piece, and its
// result is valid until the next call. With last, nothing is held back.
func (s *stream) next(piece []byte, last bool) []byte {
	if len(s.held) > 0 {
		s.joined = append(append(s.joined[:0], s.held...), piece...)
		piece = s.joined
	}
	spans := s.scrubber.find(piece)
	ready := len(piece)
	if !last {
		ready -= s.scrubber.undecided(piece)
	}
	s.held = append(s.held[:0], piece[ready:]...)
	s.hidden = max(0, mask(piece[:ready], spans, s.hidden)-ready)
	return piece[:ready]
}

// Copy copies src to dst through buf without the secrets, one write for each
// read. It holds back only a tail that could begin a secret, and drops that
// tail if src fails.
func (s *Scrubber) Copy(dst io.Writer, src io.Reader, buf []byte) error {
	text := stream{scrubber: s}
	for {
		n, err := src.Read(buf)
		last := err == io.EOF
		if out := text.next(buf[:n], last); len(out) > 0 {
			if _, err := dst.Write(out); err != nil {
				return err
			}
		}
		if last {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// copyMessages is Copy for gRPC's length-prefixed messages. It holds nothing
// back at the end of one, as the client may have to answer before more comes.
func (s *Scrubber) copyMessages(dst io.Writer, src io.Reader, buf []byte) error {
	const connectEnd, webTrailers = 0x02, 0x80
	var prefix [5]byte
	for {
		if _, err := io.ReadFull(src, prefix[:]); err != nil {
			return ignoreEOF(err)
		}
		if flags := prefix[0]; flags != 0 && flags != connectEnd && flags != webTrailers {
			return errors.New("a gRPC message is compressed or malformed, so it cannot be checked for secrets")
		}
		if _, err := dst.Write(prefix[:]); err != nil {
			return err
		}
		if err := s.Copy(dst, &exactReader{src, int64(binary.BigEndian.Uint32(prefix[1:]))}, buf); err != nil {
			return err
		}
	}
}

// exactReader reads a number of bytes, and fails if there are fewer.
type exactReader struct {
	r    io.Reader
	left int64
}

func (e *exactReader) Read(p []byte) (int, error) {
	if e.left == 0 {
		return 0, io.EOF
	}
	n, err := e.r.Read(p[:min(int64(len(p)), e.left)])
	if e.left -= int64(n); e.left == 0 {
		return n, io.EOF
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func ignoreEOF(err error) error {
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken stream
		return nil
	}
	return err
}
