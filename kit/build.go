package kit

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
)

// Build is an image to make from a kit's Dockerfile.
type Build struct {
	Kit string `json:"kit"`
	// Dockerfile is the path of one of the Files.
	Dockerfile string            `json:"dockerfile"`
	Target     string            `json:"target"`
	Args       map[string]string `json:"args"`
	// Platforms lists where the kit says that the image works.
	Platforms []string `json:"platforms"`
	// Files have paths relative to the context, and are sorted.
	Files []File `json:"files"`
}

// Digest identifies all that goes into the image, whichever kit asks for it.
func (b *Build) Digest() string {
	hash := sha256.New()
	hash.Write(fmt.Appendf(nil, "sbx-build-v1\n%q %q %q\n", b.Dockerfile, b.Target, b.Platforms))
	for _, name := range slices.Sorted(maps.Keys(b.Args)) {
		hash.Write(fmt.Appendf(nil, "arg %q %q\n", name, b.Args[name]))
	}
	hashFiles(hash, b.Files)
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}
