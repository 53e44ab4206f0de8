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
	"hash"
	"path/filepath"
	"slices"
)

// Limits on the files/ tree of one kit and, separately, on its build context.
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

// Source is the bytes of one kit and of the kits that it names. It may come
// from anywhere: [Open] checks all of it.
type Source struct {
	// Reference is a built-in kit's name, an absolute path, or a git or registry
	// reference without credentials. It is only a label, and earns the kit no trust.
	Reference string `json:"reference"`
	Origin    Origin `json:"origin,omitzero"`
	// SpecName is "spec.yaml" or "spec.yml".
	SpecName string `json:"spec_name"`
	Spec     []byte `json:"spec"`
	// Files have paths such as "files/home/.gitconfig".
	Files []File `json:"files"`
	// Context is nil unless the kit has a sandbox.build whose Dockerfile exists.
	Context *BuildContext `json:"context,omitempty"`
	// Signatures are Sigstore bundles, not yet verified: the [SignatureFile] of
	// a directory or git kit, or the referrers of an OCI kit.
	Signatures [][]byte `json:"signatures,omitempty"`
	// Artifact is set for an OCI kit.
	Artifact *Artifact `json:"artifact,omitempty"`

	// Parent is the kit that this one extends. A built-in kit is never stored
	// here or in Mixins: it comes from the binary that composes the plan.
	Parent *Source `json:"parent,omitempty"`
	// Mixins are the kits that the spec's mixins field names, in order.
	Mixins []Source `json:"mixins,omitempty"`
	// DeclaredAs is how the declaring kit named this parent or mixin, after [Redact].
	DeclaredAs string `json:"declared_as,omitempty"`
}

// BuildContext is the part of a kit that its image is built from.
type BuildContext struct {
	// Dir is relative to the kit, and may be ".".
	Dir string `json:"dir"`
	// Files have paths relative to Dir.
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

// Digest identifies the content of the kit and of its stored parents and
// mixins, wherever they were loaded from. With none, it is [Source.OwnDigest].
func (s Source) Digest() string {
	if s.Parent == nil && len(s.Mixins) == 0 {
		return s.OwnDigest()
	}
	lines := fmt.Appendf(nil, "sbx-kit-tree-v1\nkit %s\n", s.OwnDigest())
	if s.Parent != nil {
		lines = fmt.Appendf(lines, "parent %s\n", s.Parent.Digest())
	}
	for _, mixin := range s.Mixins {
		lines = fmt.Appendf(lines, "mixin %s\n", mixin.Digest())
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(lines))
}

// OwnDigest identifies this kit alone. It is the SHA-256 of the line
// "sbx-kit-v1" and then, for the spec and each file in the byte order of their
// paths, a line "MODE SHA256 LENGTH:PATH". A build context adds the line
// "context LENGTH:DIR" and such a line for each of its files.
func (s Source) OwnDigest() string {
	hash := sha256.New()
	hash.Write([]byte("sbx-kit-v1\n"))
	hashFiles(hash, []File{{Path: s.SpecName, Mode: modePlain, Content: s.Spec}})
	hashFiles(hash, s.Files)
	if s.Context != nil {
		hash.Write(fmt.Appendf(nil, "context %d:%s\n", len(s.Context.Dir), s.Context.Dir))
		hashFiles(hash, s.Context.Files)
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

func hashFiles(into hash.Hash, files []File) {
	for _, file := range sortedByPath(files) {
		into.Write(fmt.Appendf(nil, "%04o %x %d:%s\n", file.Mode, sha256.Sum256(file.Content), len(file.Path), file.Path))
	}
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
