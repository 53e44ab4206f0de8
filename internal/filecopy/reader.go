package filecopy

import (
	"archive/tar"
	"io"
	"strings"
)

// Reader reads what [Pack] wrote, for a caller that does not unpack it. The
// entries are untrusted.
type Reader struct{ unpacker *unpacker }

// NewReader starts reading an archive.
func NewReader(r io.Reader) Reader { return Reader{newUnpacker(r, nil)} }

// Next returns [io.EOF] only after a whole archive, [ErrCutShort] after a part
// of one, and the sender's reason if it gave up.
func (r Reader) Next() (*tar.Header, error) { return r.unpacker.next() }

// Read gives the current entry's content.
func (r Reader) Read(p []byte) (int, error) { return r.unpacker.archive.Read(p) }

// LeavesOut reports whether [Pack] would leave out a path.
func LeavesOut(name string) bool { return strings.Contains("/"+name, "/"+draftPrefix) }
