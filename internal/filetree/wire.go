package filetree

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"iter"
)

const bufferSize = 256 << 10

// The host starts either exchange with a [Scope] as a line of JSON.
//
// In a scan it then sends a count and the stamps of the files that it has. The
// sandbox answers with its list, and the content of all other files.
//
// To apply a tree, the host sends its list, and the sandbox answers with a byte
// for each entry: 1 where it lacks the content. The host then sends the list
// again, with that content. Content is in pieces, each after its 32-bit length,
// and ends with an empty one.

// Receive is the host's side of [Scan]. content is nil for a file that has one
// of the known stamps; otherwise each must read it to its end.
func Receive(conn io.ReadWriter, known []uint64, each func(entry Entry, content io.Reader) error) error {
	request := binary.BigEndian.AppendUint32(nil, uint32(len(known)))
	for _, stamp := range known {
		request = binary.BigEndian.AppendUint64(request, stamp)
	}
	if _, err := conn.Write(request); err != nil {
		return err
	}
	in := bufio.NewReaderSize(conn, bufferSize)
	for entry, err := range Read(in) {
		if err != nil {
			return err
		}
		var content io.Reader
		if entry.Follows {
			content = &pieces{from: in}
		}
		// A sandbox that could name chunks could read those of another.
		entry.Chunks, entry.Follows = nil, false
		if err := each(entry, content); err != nil {
			return err
		}
	}
	return nil
}

// Send is the host's side of [Apply]. It goes through entries twice, and asks
// read for each chunk of the files that the sandbox lacks.
func Send(conn io.ReadWriter, entries iter.Seq2[Entry, error], read func(Chunk) ([]byte, error)) error {
	out := bufio.NewWriterSize(conn, bufferSize)
	count := 0
	list := func(lacks []byte) error {
		count = 0
		for entry, err := range entries {
			if err != nil {
				return err
			}
			entry.Stamp, entry.Follows = 0, count < len(lacks) && lacks[count] == 1 && entry.Kind == File
			if err := sendEntry(out, entry, read); err != nil {
				return err
			}
			count++
		}
		return errors.Join(End(out), out.Flush())
	}
	if err := list(nil); err != nil {
		return err
	}
	lacks := make([]byte, count)
	if _, err := io.ReadFull(conn, lacks); err != nil {
		return err
	}
	return list(lacks)
}

func sendEntry(out io.Writer, entry Entry, read func(Chunk) ([]byte, error)) error {
	if err := Write(out, entry); err != nil || !entry.Follows {
		return err
	}
	for _, chunk := range entry.Chunks {
		data, err := read(chunk)
		if err != nil {
			return err
		}
		if err := writePiece(out, data); err != nil {
			return err
		}
	}
	return writePiece(out, nil)
}

// Begin starts an exchange.
func Begin(w io.Writer, scope Scope) error { return json.NewEncoder(w).Encode(scope) }

func writePiece(w io.Writer, data []byte) error {
	if _, err := w.Write(binary.BigEndian.AppendUint32(nil, uint32(len(data)))); err != nil {
		return err
	}
	_, err := w.Write(data)
	return err
}

// pieces reads one file's content.
type pieces struct {
	from  io.Reader
	left  uint32
	ended bool
}

func (p *pieces) Read(buffer []byte) (n int, err error) {
	if p.left == 0 && !p.ended {
		err = binary.Read(p.from, binary.BigEndian, &p.left)
		p.ended = err == nil && p.left == 0
	}
	if p.ended {
		return 0, io.EOF
	}
	if err == nil {
		n, err = p.from.Read(buffer[:min(int64(len(buffer)), int64(p.left))])
		p.left -= uint32(n)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrCutShort
	}
	return n, err
}
