package filetree

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strings"
)

const (
	// MaxEntries is the most names in one tree.
	MaxEntries = 10_000_000
	maxPath    = 4095
	// maxLine holds the chunks of a file of 100 GB.
	maxLine = 64 << 20
	noOwner = 1<<32 - 1
)

// ErrCutShort means that a stream ended before its list did.
var ErrCutShort = errors.New("the list of files is cut short")

// Write adds an entry to a list.
func Write(w io.Writer, entry Entry) error {
	if plain := entry.Attributes; len(plain) > 0 {
		// Package json decodes a key with UnmarshalText, but writes any string as it is.
		entry.Attributes = make(map[Name][]byte, len(plain))
		for name, value := range plain {
			text, _ := name.MarshalText()
			entry.Attributes[Name(text)] = value
		}
	}
	line, err := json.Marshal(entry)
	if len(line) >= maxLine {
		return fmt.Errorf("%q is larger than the limit of about 100 GB for one file", entry.Path)
	}
	if err == nil {
		_, err = w.Write(append(line, '\n'))
	}
	return err
}

// End closes a list.
func End(w io.Writer) error { return Write(w, Entry{Kind: end}) }

// Read yields the entries of an untrusted list, and reads nothing beyond each.
// Every entry comes after the last, and lies in a folder of the list.
func Read(r *bufio.Reader) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		var order order
		for {
			var entry Entry
			err := readLine(r, &entry)
			if err == nil && entry.Kind == end && order.count > 0 {
				return
			}
			if err == nil {
				err = order.admit(entry)
			}
			if !yield(entry, err) || err != nil {
				return
			}
		}
	}
}

func readLine(r *bufio.Reader, value any) error {
	var line []byte
	for {
		part, err := r.ReadSlice('\n')
		switch line = append(line, part...); {
		case len(line) > maxLine:
			return fmt.Errorf("a line of the list of files is longer than %d MiB", maxLine>>20)
		case err == nil:
			return decodeLine(line, value)
		case errors.Is(err, io.EOF):
			return ErrCutShort
		case !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
	}
}

func decodeLine(line []byte, value any) error {
	// Decoded, a row of tiny values takes many times its length. A chunk has
	// over 64 bytes of text, and names and attributes add few commas.
	if bytes.Count(line, []byte(",")) > len(line)/64+128<<10 {
		return errors.New("a line of the list of files has too many values")
	}
	if err := json.Unmarshal(line, value); err != nil {
		return fmt.Errorf("a line of the list of files is malformed: %.200w", err)
	}
	return nil
}

type order struct {
	count int
	last  Name
	// open holds the folders that later entries may still lie in.
	open []Name
}

func (o *order) admit(e Entry) error {
	for len(o.open) > 0 && !within(o.open[len(o.open)-1], e.Path) {
		o.open = o.open[:len(o.open)-1]
	}
	var problem string
	switch o.count++; {
	case o.count > MaxEntries:
		return fmt.Errorf("there are more than %d files", MaxEntries)
	case !isPath(e.Path):
		problem = "is not a clean, absolute path"
	case o.count == 1 && (e.Path != "/" || e.Kind != Folder):
		problem = "comes first, in place of the root folder"
	case o.count > 1 && (Compare(o.last, e.Path) >= 0 || o.open[len(o.open)-1] != parent(e.Path)):
		problem = "is out of order, or does not lie in a folder of the list"
	case e.Mode > 0o7777 || e.UID == noOwner || e.GID == noOwner || !hasShape(e):
		problem = "is no proper file, folder, link or pipe"
	}
	for name := range e.Attributes {
		if !isKept(name) {
			problem = "has an attribute that sbx does not keep"
		}
	}
	if problem != "" {
		return fmt.Errorf("the entry %.200q %s", e.Path, problem)
	}
	if o.last = e.Path; e.Kind == Folder {
		o.open = append(o.open, e.Path)
	}
	return nil
}

func hasShape(e Entry) bool {
	empty := len(e.Chunks) == 0 && !e.Follows
	switch e.Kind {
	case File:
		return e.Target == "" && !slices.Contains(e.Chunks, Chunk{}) // which is what null decodes to
	case Folder, Pipe:
		return empty && e.Target == ""
	case Symlink:
		return empty && isText(e.Target)
	case Hardlink:
		return empty && isPath(e.Target) && Compare(e.Target, e.Path) < 0
	}
	return false
}

func isText(name Name) bool {
	return name != "" && len(name) <= maxPath && !strings.Contains(string(name), "\x00")
}

func isPath(name Name) bool {
	return isText(name) && name[0] == '/' && path.Clean(string(name)) == string(name)
}

func parent(name Name) Name { return Name(path.Dir(string(name))) }

func isKept(attribute Name) bool {
	name := string(attribute)
	ofEngine := strings.HasPrefix(name, "user.overlay.") || strings.HasPrefix(name, "user.fuseoverlayfs.")
	return isText(attribute) && !ofEngine &&
		(strings.HasPrefix(name, "user.") || strings.HasPrefix(name, "system.posix_acl_") || name == "security.capability")
}
