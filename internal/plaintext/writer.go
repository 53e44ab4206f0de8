package plaintext

import (
	"bytes"
	"io"
)

// longestLine bounds the memory that a line without an end can take.
const longestLine = 1 << 20

// LineWriter applies [Block] to a stream. Flush it at the end.
type LineWriter struct {
	To io.Writer
	// Style, if set, is given each line once it is harmless.
	Style   func(line string) string
	partial []byte
}

func (w *LineWriter) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		w.partial = append(w.partial, line...)
		if line[len(line)-1] == '\n' || len(w.partial) >= longestLine {
			if err := w.Flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

// Flush writes what is left of the last line.
func (w *LineWriter) Flush() error {
	line := Block(string(w.partial))
	if w.partial = w.partial[:0]; line == "" {
		return nil
	}
	if w.Style != nil {
		line = w.Style(line)
	}
	_, err := io.WriteString(w.To, line)
	return err
}
