// Package filetree describes a whole file system as a sorted list of entries,
// and carries it between a sandbox and its host. In the sandbox, [Scan] reads
// one and [Apply] makes one. Both sides refuse a list that is not a tree.
package filetree

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Kind is what an entry is. Sockets and devices have none, and are left out.
type Kind string

// The kinds of [Entry].
const (
	Folder   Kind = "folder"
	File     Kind = "file"
	Symlink  Kind = "symlink"
	Hardlink Kind = "hardlink"
	Pipe     Kind = "pipe"
	// end closes a list, so that one which is cut short cannot pass for whole.
	end Kind = "end"
)

// Entry is one name in a tree. Its JSON is a line of a stored snapshot.
type Entry struct {
	// Path is absolute and clean. The first entry is "/".
	Path Name `json:"path,omitempty"`
	Kind Kind `json:"kind"`
	// Mode holds the twelve Unix bits.
	Mode uint32 `json:"mode,omitempty"`
	UID  uint32 `json:"uid,omitempty"`
	GID  uint32 `json:"gid,omitempty"`
	// Modified counts nanoseconds since 1970.
	Modified int64 `json:"modified,omitempty"`
	// Target is a symbolic link's text, or the earlier path that a hard link shares.
	Target Name `json:"target,omitempty"`
	// Attributes are the extended ones: user.*, capabilities and ACLs.
	Attributes map[Name][]byte `json:"attributes,omitempty"`
	Chunks     []Chunk         `json:"chunks,omitempty"`
	// Stamp changes whenever the file does, within one container. 0 is unknown.
	Stamp uint64 `json:"stamp,omitempty"`
	// Follows says that the file's content comes next in the stream.
	Follows bool `json:"follows,omitempty"`
}

// Size is the length of a file's content.
func (e Entry) Size() (size int64) {
	for _, chunk := range e.Chunks {
		size += int64(chunk.Size)
	}
	return size
}

// Name may hold any bytes. As text, % and what is not UTF-8 are percent-encoded.
type Name string

// MarshalText encodes the name.
func (n Name) MarshalText() (text []byte, err error) {
	for rest := string(n); rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if r == '%' || r == utf8.RuneError && size == 1 {
			text = fmt.Appendf(text, "%%%02X", rest[0])
		} else {
			text = append(text, rest[:size]...)
		}
		rest = rest[size:]
	}
	return text, nil
}

// UnmarshalText decodes the name.
func (n *Name) UnmarshalText(text []byte) error {
	plain, err := url.PathUnescape(string(text))
	*n = Name(plain)
	return err
}

// Compare orders paths as a tree lists them: a folder, then all that it holds.
func Compare(a, b Name) int {
	rank := func(c byte) byte {
		if c == '/' {
			return 0
		}
		return c
	}
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return cmp.Compare(rank(a[i]), rank(b[i]))
		}
	}
	return cmp.Compare(len(a), len(b))
}

// MaxChunk is the size of the largest [Chunk].
const MaxChunk = 2 << 20

// Chunk names a piece of content. Its text is SHA256/SIZE.
type Chunk struct {
	Sum  [sha256.Size]byte
	Size uint32
}

// ChunkOf names data.
func ChunkOf(data []byte) Chunk { return Chunk{sha256.Sum256(data), uint32(len(data))} }

func (c Chunk) String() string { return hex.EncodeToString(c.Sum[:]) + "/" + strconv.Itoa(int(c.Size)) }

// MarshalText encodes the chunk's name.
func (c Chunk) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText decodes the chunk's name.
func (c *Chunk) UnmarshalText(text []byte) error {
	digits, number, _ := strings.Cut(string(text), "/")
	sum, badSum := hex.DecodeString(digits)
	size, badSize := strconv.ParseUint(number, 10, 32)
	if badSum != nil || badSize != nil || len(sum) != sha256.Size || size == 0 || size > MaxChunk {
		return fmt.Errorf("%.80q names no chunk", text)
	}
	*c = Chunk{[sha256.Size]byte(sum), uint32(size)}
	return nil
}

// Scope says which part of a sandbox a tree covers.
type Scope struct {
	// Volumes are the only mounts that are entered.
	Volumes []string `json:"volumes,omitempty"`
	// Exclude lists paths that are neither read nor changed, with all below them.
	Exclude []string `json:"exclude,omitempty"`
	// Was and Is are the agent's numbers in the tree and now, for [Apply].
	Was Owner `json:"was"`
	Is  Owner `json:"is"`
}

// Owner is a user and a group.
type Owner struct {
	UID uint32 `json:"uid"`
	GID uint32 `json:"gid"`
}

// within reports whether the clean path inner is outer or below it.
func within(outer, inner Name) bool {
	return inner == outer || outer == "/" || len(inner) > len(outer) && inner[len(outer)] == '/' && inner[:len(outer)] == outer
}
