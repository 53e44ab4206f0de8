// Package kit loads kits and composes them into the plan of a sandbox.
//
// [Load] reads a kit once, into a [Source]. [Open] validates a Source, and
// [Compose] turns an agent and its mixins into a [Plan]. Only Load does I/O, so
// the bytes that are checked and shown are the bytes that take effect.
package kit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
)

// Limits on the files/ tree of one kit.
const (
	// MaxFiles is the most files and folders that a kit may hold.
	MaxFiles = 10_000
	// MaxFileBytes is the most that a kit's files may hold in all.
	MaxFileBytes = 64 << 20

	maxPathBytes = 1024
	maxPathDepth = 32
)

const (
	modePlain      = 0o644
	modeExecutable = 0o755
)

// Source is the bytes of one kit. It may come from anywhere: [Open] checks all
// of it.
type Source struct {
	// Reference is a built-in kit's name or an absolute path. It is only a
	// label, and earns the kit no trust.
	Reference string `json:"reference"`
	// SpecName is "spec.yaml" or "spec.yml".
	SpecName string `json:"spec_name"`
	Spec     []byte `json:"spec"`
	// Files have paths such as "files/home/.gitconfig".
	Files []File `json:"files"`
}

// File is a static file of a kit.
type File struct {
	// Path is relative and slash-separated.
	Path string `json:"path"`
	// Mode is 0644 or 0755.
	Mode    uint32 `json:"mode"`
	Content []byte `json:"content"`
	// Kit names the kit that the file came from, in a [Plan].
	Kit string `json:"kit,omitempty"`
}

// Digest identifies the kit's content, wherever it was loaded from. It is the
// SHA-256 of the line "sbx-kit-v1" and then, for the spec and each file in the
// byte order of their paths, a line "MODE SHA256 LENGTH:PATH".
func (s Source) Digest() string {
	hash := sha256.New()
	hash.Write([]byte("sbx-kit-v1\n"))
	spec := File{Path: s.SpecName, Mode: modePlain, Content: s.Spec}
	for _, file := range append([]File{spec}, sortedByPath(s.Files)...) {
		hash.Write(fmt.Appendf(nil, "%04o %x %d:%s\n", file.Mode, sha256.Sum256(file.Content), len(file.Path), file.Path))
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

// locate names one of the kit's files for the user.
func (s Source) locate(path string) string {
	if s.Reference == "" {
		return path
	}
	return s.Reference + string(filepath.Separator) + filepath.FromSlash(path)
}

func sortedByPath(files []File) []File {
	sorted := append([]File{}, files...)
	slices.SortStableFunc(sorted, func(a, b File) int { return cmp.Compare(a.Path, b.Path) })
	return sorted
}
