package kit

import (
	"fmt"
	"slices"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/spec"
)

// Limits on a set of kits, parents and mixins included.
const (
	// MaxKits is the most kits that one sandbox may have.
	MaxKits = 64
	// MaxParents is the most levels that may be above a kit.
	MaxParents = 5
	// MaxTotalBytes is the most that the kits of one sandbox may hold in all.
	MaxTotalBytes = 256 << 20
)

// budget counts kits and their bytes against the limits.
type budget struct{ kits, bytes int }

func (b *budget) spend(source Source, files []File) error {
	b.kits++
	b.bytes += len(source.Spec) + sizeOf(files)
	if source.Context != nil {
		b.bytes += sizeOf(source.Context.Files)
	}
	switch {
	case len(source.Signatures) > MaxAttachments || slices.ContainsFunc(source.Signatures, func(bundle []byte) bool { return len(bundle) > MaxAttachmentBytes }):
		return hint.With(fmt.Errorf("a kit has at most %d signatures, of %d KiB each", MaxAttachments, MaxAttachmentBytes>>10), "load the kit again")
	case b.kits > MaxKits:
		return tooManyKits()
	case b.bytes > MaxTotalBytes:
		return hint.With(fmt.Errorf("the kits hold more than %d MiB in all, parents and mixins included", MaxTotalBytes>>20),
			"put large files in the image, or fetch them in setup.install")
	}
	return nil
}

func tooManyKits() error {
	return hint.With(fmt.Errorf("a sandbox takes at most %d kits, parents and mixins included", MaxKits), "combine some of the mixins")
}

// spendTree stops at the limit, however deep the tree is.
func (b *budget) spendTree(source Source) error {
	err := b.spend(source, source.Files)
	if err == nil && source.Parent != nil {
		err = b.spendTree(*source.Parent)
	}
	for i := 0; err == nil && i < len(source.Mixins); i++ {
		err = b.spendTree(source.Mixins[i])
	}
	return err
}

func sizeOf(files []File) (bytes int) {
	for _, file := range files {
		bytes += len(file.Content)
	}
	return bytes
}

// family is a kit that the caller gave, with the kits that it brings.
type family struct {
	// parents start at the root.
	parents  []*Kit
	kit      *Kit
	included []*Kit
}

// members lists the kits in the order in which they apply.
func (f family) members() []*Kit {
	return slices.Concat(f.parents, []*Kit{f.kit}, f.included)
}

func membersOf(families []family) (kits []*Kit) {
	for _, f := range families {
		kits = append(kits, f.members()...)
	}
	return kits
}

// opener validates sources and the kits stored inside them.
type opener struct {
	args     arguments
	problems spec.Problems
	// spent counts built-in kits and substituted files too, which no Source shows.
	spent     budget
	overspent error
}

func openFamilies(sources []Source, args arguments) ([]family, error) {
	var stored budget
	for _, source := range sources {
		if err := stored.spendTree(source); err != nil {
			return nil, err
		}
	}
	o := opener{args: args}
	families := make([]family, len(sources))
	for i, source := range sources {
		f := &families[i]
		if f.kit = o.open(source); f.kit != nil {
			o.follow(f, f.kit, 0)
			f.nameParents()
		}
	}
	if o.overspent != nil {
		return nil, o.overspent
	}
	if len(o.problems) > 0 {
		return nil, args.explainMissing(sources, o.problems)
	}
	return families, args.checkDeclared(membersOf(families))
}

// open returns nil, and records why, if source is invalid or over the limits.
func (o *opener) open(source Source) *Kit {
	if o.overspent != nil {
		return nil
	}
	opened, problems := openOne(source, o.args)
	if opened == nil {
		o.problems = append(o.problems, problems...)
		return nil
	}
	if o.overspent = o.spent.spend(source, opened.Files); o.overspent != nil {
		return nil
	}
	return opened
}

// follow adds what kit names to f. Level is the number of kits below it.
func (o *opener) follow(f *family, kit *Kit, level int) {
	var parents []Source
	if kit.Source.Parent != nil {
		parents = []Source{*kit.Source.Parent}
	}
	mixins := kit.Source.Mixins
	if kit.Info.Kind == spec.KindSandbox {
		if reference := kit.Spec.Extends; reference != "" && level == MaxParents {
			o.problems = append(o.problems, tooDeep(kit.Spec))
			return
		} else if reference != "" {
			if parent := o.take(&parents, kit, "extends", reference, spec.KindSandbox); parent != nil {
				parent.Info.Role = RoleParent
				o.follow(f, parent, level+1)
				f.parents = append(f.parents, parent)
			}
		}
		for i, reference := range kit.Spec.Mixins {
			if mixin := o.take(&mixins, kit, fmt.Sprintf("mixins[%d]", i), reference, spec.KindMixin); mixin != nil {
				o.follow(f, mixin, level)
				f.include(mixin)
			}
		}
	}
	if len(parents)+len(mixins) > 0 {
		o.problems = append(o.problems, kit.Spec.ProblemAt("",
			"the kit comes with a parent or mixin that its spec does not name, or names as a built-in kit; load the kit again"))
	}
}

// take opens the kit that a field names: a built-in one, or the next of stored.
func (o *opener) take(stored *[]Source, declaring *Kit, field, reference, kind string) *Kit {
	source, found := builtinSource(reference)
	if !found && len(*stored) > 0 {
		source, *stored = (*stored)[0], (*stored)[1:]
		found = source.DeclaredAs == "" || source.DeclaredAs == Redact(reference)
	}
	if !found {
		o.problems = append(o.problems, declaring.Spec.ProblemAt(field,
			"%.200q is not a built-in kit, and was not loaded with this one; load the kit again, with the same arguments", Redact(reference)))
		return nil
	}
	kit := o.open(source)
	if kit == nil {
		return nil
	}
	if kit.Info.Kind != kind {
		advice := "is a mixin, and a parent is a sandbox kit; list it under mixins"
		if kind == spec.KindMixin {
			advice = "is a sandbox kit, and a sandbox has one agent; to build on it, use extends"
		}
		o.problems = append(o.problems, declaring.Spec.ProblemAt(field, "kit %s %s", kit.Info.Name, advice))
		return nil
	}
	return kit
}

func tooDeep(s *spec.Spec) spec.Problem {
	return s.ProblemAt("extends", "a kit may have at most %d levels of parents; merge some of them, or make them mixins", MaxParents)
}

// include applies once a mixin that several kits of the chain name.
func (f *family) include(mixin *Kit) {
	mixin.Info.Role = RoleIncluded
	if !slices.ContainsFunc(f.included, func(other *Kit) bool { return other.Info.Digest == mixin.Info.Digest }) {
		f.included = append(f.included, mixin)
	}
}

// nameParents keeps names unique, so that what a child asks for is never shown
// as its namesake's, which may be a trusted built-in kit.
func (f *family) nameParents() {
	below := map[string]int{f.kit.Spec.Name: 1}
	for _, parent := range slices.Backward(f.parents) {
		name := parent.Spec.Name
		if count := below[name]; count > 0 {
			parent.Info.Name = name + " (parent" + when(count > 1, fmt.Sprint(" ", count)) + ")"
		}
		below[name]++
	}
}
