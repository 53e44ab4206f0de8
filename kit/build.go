package kit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/sbx/sbx/spec"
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

// buildPaths returns the context's path in the kit, and the Dockerfile's in the context.
func buildPaths(build *spec.Build) (dir, dockerfile string) {
	return path.Clean(build.Context), path.Clean(cmp.Or(build.Dockerfile, "Dockerfile"))
}

// buildOf returns what a valid kit builds, or nil.
func buildOf(kit *Kit) *Build {
	if kit.Source.Context == nil {
		return nil
	}
	declared := kit.Spec.Sandbox.Build
	build := &Build{
		Kit: kit.Info.Name, Target: declared.Target, Args: map[string]string{},
		Platforms: append([]string{}, declared.Platforms...), Files: sortedByPath(kit.Source.Context.Files),
	}
	_, build.Dockerfile = buildPaths(declared)
	maps.Copy(build.Args, declared.Args)
	if len(build.Platforms) == 0 {
		build.Platforms = []string{"linux/amd64", "linux/arm64"}
	}
	for i, file := range build.Files {
		build.Files[i].Content, build.Files[i].Kit = append([]byte{}, file.Content...), build.Kit
	}
	return build
}

// checkBuild checks that a source holds the context that its spec asks for.
func checkBuild(source Source, s *spec.Spec) spec.Problems {
	const field = "sandbox.build"
	stale := spec.Problems{s.ProblemAt(field, "the kit comes with a build context that its spec does not name; load the kit again, with the same arguments")}
	if s.Sandbox == nil || s.Sandbox.Build == nil {
		if source.Context != nil {
			return stale
		}
		return nil
	}
	dir, dockerfile := buildPaths(s.Sandbox.Build)
	switch missing := path.Join(dir, dockerfile); {
	case source.Context == nil && s.Sandbox.Image != "":
		return spec.Problems{asWarning(s.ProblemAt(field, "the kit holds no %.200q, so nothing is built and sandbox.image is used", missing))}
	case source.Context == nil:
		return spec.Problems{s.ProblemAt(field, "the kit holds no %.200q; add it, or name an image in sandbox.image", missing)}
	case source.Context.Dir != dir || !slices.ContainsFunc(source.Context.Files, func(file File) bool { return file.Path == dockerfile }):
		return stale
	}
	return nil
}

// checkContextFiles stops at the first problem: Load makes no such context.
func checkContextFiles(source Source) spec.Problems {
	if source.Context == nil {
		return nil
	}
	refuse := func(name, message string) spec.Problems {
		return spec.Problems{{File: source.locate(path.Join(source.Context.Dir, name)), Message: message}}
	}
	if len(source.Context.Files) > MaxFiles {
		return refuse("", tooManyContextFiles())
	}
	if sizeOf(source.Context.Files) > MaxFileBytes {
		return refuse("", tooManyContextBytes())
	}
	seen := map[string]bool{}
	for _, file := range sortedByPath(source.Context.Files) {
		if file.Path == "." {
			return refuse("", "the build context must be a folder")
		}
		if message := checkEntry(file, seen); message != "" {
			return refuse(file.Path, message)
		}
		seen[file.Path] = true
	}
	return nil
}

func tooManyContextFiles() string {
	return fmt.Sprintf("the build context holds more than %d files and folders; list what the build does not need in .dockerignore", MaxFiles)
}

func tooManyContextBytes() string {
	return fmt.Sprintf("the build context passes %d MiB in all; list what the build does not need in .dockerignore", MaxFileBytes>>20)
}
