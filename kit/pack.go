package kit

import (
	"fmt"
	"io"
	"iter"
	"maps"
	"path"
	"slices"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit/internal/archive"
	"github.com/sbx/sbx/spec"
)

// Pack validates a kit and writes it as a ZIP that [Load] reads anywhere: with
// its build context, and the kits that it names by relative paths. The same kit
// gives the same bytes. A kit's required arguments need no values, and values
// are never packed. Nothing is written if the kit is refused.
func Pack(source Source, to io.Writer) error {
	files, _, err := packedFiles(source)
	if err != nil {
		return err
	}
	return archive.WriteZIP(to, files)
}

// Name returns the name in the kit's spec, which needs no argument's value. It
// is empty if the spec is invalid, or if an argument decides the name.
func (s Source) Name() string {
	outline, _ := parseSpec(s, unbound)
	if outline == nil || varies(outline.Name) {
		return ""
	}
	return outline.Name
}

// packedFiles lays out a kit for publishing.
func packedFiles(source Source) ([]archive.File, *spec.Spec, error) {
	list, err := source.contentList(nil)
	if err != nil {
		return nil, nil, err
	}
	p := packer{files: map[string]archive.File{}}
	outline, err := p.add(".", source)
	if err != nil {
		return nil, nil, err
	}
	if opensWithoutValues(source) {
		if _, err := Open(source, OpenOptions{}); err != nil {
			return nil, nil, err
		}
	}
	var files []archive.File
	for _, name := range slices.Sorted(maps.Keys(p.files)) {
		files = append(files, p.files[name])
	}
	if err = archive.Check(files); err == nil {
		err = checkPacked(files, source.Reference, list)
	}
	if err != nil {
		return nil, nil, hint.With(fmt.Errorf("cannot pack %q: %w", source.Reference, err), "rename or remove the files concerned")
	}
	return files, outline, nil
}

type packer struct{ files map[string]archive.File }

func (p packer) add(dir string, s Source) (*spec.Spec, error) {
	outline, err := s.outline()
	if err != nil {
		return nil, err
	}
	if problems := checkPortable(s, outline); problems.Invalid() {
		return nil, problems
	}
	put := func(dir string, files ...File) {
		for _, file := range files {
			name := path.Join(dir, file.Path)
			p.files[name] = archive.File{Path: name, Executable: file.Mode == modeExecutable, Content: file.Content}
		}
	}
	put(dir, File{Path: s.SpecName, Content: s.Spec})
	put(dir, s.Files...)
	if s.Context != nil {
		put(path.Join(dir, s.Context.Dir), s.Context.Files...)
	}
	for _, r := range s.relatives(outline) {
		if r.Covered {
			if _, err := p.add(path.Join(dir, embeddedPath(r.Source.DeclaredAs)), r.Source); err != nil {
				return nil, err
			}
		}
	}
	return outline, nil
}

// checkPortable finds what would break on another machine, and placeholders
// that no value could fill.
func checkPortable(s Source, outline *spec.Spec) spec.Problems {
	sample := *outline
	sample.ArgValues = map[string]string{}
	for name := range outline.Args {
		sample.ArgValues[name] = "x"
	}
	_, problems := substituteFiles(s, &sample)
	for field, reference := range references(outline) {
		switch {
		case namesThisMachine(reference):
			problems = append(problems, outline.ProblemAt(field,
				"%.200q is a path of this machine, which a published kit may not name; use a relative path, which is packed too", Redact(reference)))
		case varies(reference) && mayBePath(reference, &sample):
			problems = append(problems, outline.ProblemAt(field,
				"an argument chooses this path, so it is not known what to pack; write the path out, or publish those kits and choose among their references"))
		}
	}
	return problems
}

// mayBePath tries each value that the spec itself offers.
func mayBePath(reference string, sample *spec.Spec) bool {
	for name, arg := range sample.Args {
		offered := append([]string{"x"}, arg.Enum...)
		if arg.Default != nil {
			offered = append(offered, *arg.Default)
		}
		values := maps.Clone(sample.ArgValues)
		for _, values[name] = range offered {
			if filled, _ := spec.Substitute("", []byte(reference), values); isPath(string(filled)) && len(filled) > 0 || namesThisMachine(string(filled)) {
				return true
			}
		}
	}
	return isPath(reference)
}

// opensWithoutValues reports whether [Open] can judge s with no arguments given.
func opensWithoutValues(s Source) bool {
	outline, _ := parseSpec(s, unbound)
	if outline == nil {
		return true
	}
	for _, arg := range outline.Args {
		if arg.Required {
			return false
		}
	}
	for _, reference := range references(outline) {
		if varies(reference) {
			return false
		}
	}
	return !slices.ContainsFunc(s.relatives(outline), func(r relative) bool { return !opensWithoutValues(r.Source) })
}

// references yields the field and the text of each parent and mixin of a spec.
func references(s *spec.Spec) iter.Seq2[string, string] {
	return func(yield func(field, reference string) bool) {
		parents, mixins := namedBy(s)
		if len(parents) > 0 && !yield("extends", parents[0]) {
			return
		}
		for i, reference := range mixins {
			if !yield(fmt.Sprintf("mixins[%d]", i), reference) {
				return
			}
		}
	}
}
