// Package filecopy moves a file, link or folder as a tar stream, in either
// direction between the host and a sandbox. Start with [Pack] and [Unpack].
//
// The receiver trusts nothing in the stream. It unpacks into a draft folder, and
// touches the destination only when all has arrived.
package filecopy

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// BufferSize is how much each stage of a copy moves at once.
const BufferSize = 256 << 10

const (
	// draftPrefix starts the name of a copy that is under way. Pack leaves those
	// out, so a folder can be copied into itself.
	draftPrefix = ".sbx-cp-"
	// failureRecord, in a global header, says why the sender gave up.
	failureRecord = "SBX.error"
	// maxSkippedNames bounds [Summary.SkippedNames].
	maxSkippedNames = 10
)

// Summary says what a copy brought.
type Summary struct {
	// Path is where the copy is now.
	Path string `json:"path"`
	// Files counts files and links, and Bytes their content.
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// Skipped counts pipes, sockets and devices. SkippedNames has the first few.
	Skipped      int      `json:"skipped,omitempty"`
	SkippedNames []string `json:"skipped_names,omitempty"`
}

// Opener opens a folder, and so decides which links may lead to it.
type Opener func(folder string) (*os.Root, error)

// NameOf returns what a source is called inside a destination folder. It is
// empty for one that stands for its contents, as "folder/." does.
func NameOf(source string) string {
	if name := path.Base(source); name != "." && name != ".." && name != "/" {
		return name
	}
	return ""
}

// Pour is [io.Copy] in steps of [BufferSize], whatever the two sides would prefer.
func Pour(w io.Writer, r io.Reader) (int64, error) { return pour(w, r, make([]byte, BufferSize)) }

func pour(w io.Writer, r io.Reader, buffer []byte) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buffer)
}

// locate opens the folder that holds name. A name that is written as a folder
// is opened itself, and is then ".".
func locate(open Opener, name string) (root *os.Root, base string, err error) {
	if strings.HasSuffix(name, "/") || NameOf(name) == "" {
		root, err = open(name)
		return root, ".", err
	}
	folder, base := path.Split(name)
	root, err = open(folder + ".")
	return root, base, err
}

// about names a file as the user knows it, in place of a draft's or a relative name.
func about(name string, err error) error {
	if err == nil {
		return nil
	}
	switch failure := err.(type) { //nolint:errorlint // a wrapped one has been explained already
	case *fs.PathError:
		return about(name, failure.Err)
	case *os.LinkError:
		return about(name, failure.Err)
	}
	return &fs.PathError{Op: "cannot copy", Path: name, Err: err}
}

var errSpecial = errors.New("it is a pipe, socket or device")

func isSpecial(mode fs.FileMode) bool { return mode.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 }
