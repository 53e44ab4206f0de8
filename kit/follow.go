package kit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/spec"
)

// follower loads the parents and mixins that specs name.
type follower struct{ spent budget }

// follow stores in kit what it names. Below holds the kits that extend it.
func (f *follower) follow(ctx context.Context, kit *loaded, below []*loaded, options LoadOptions) error {
	if err := f.spent.spend(kit.source, kit.source.Files); err != nil {
		return err
	}
	if kit.spec == nil || kit.spec.Kind != spec.KindSandbox {
		return nil
	}
	options.Dir = kit.home
	if kit.spec.Extends != "" {
		if err := f.followParent(ctx, kit, append(slices.Clip(below), kit), options); err != nil {
			return err
		}
	}
	for i, reference := range kit.spec.Mixins {
		if kit.skips(reference, options) {
			continue
		}
		mixin, err := readDeclared(ctx, kit, fmt.Sprintf("mixins[%d]", i), reference, options)
		if err != nil {
			return err
		}
		// A mixin names no other kits, and Open refuses anything else here.
		if err := f.spent.spend(mixin.source, mixin.source.Files); err != nil {
			return err
		}
		kit.source.Mixins = append(kit.source.Mixins, mixin.source)
	}
	return nil
}

// followParent loads the parent of kit, which is the last of chain.
func (f *follower) followParent(ctx context.Context, kit *loaded, chain []*loaded, options LoadOptions) error {
	if kit.skips(kit.spec.Extends, options) {
		return nil
	}
	parent, err := readDeclared(ctx, kit, "extends", kit.spec.Extends, options)
	if err != nil {
		return err
	}
	if start := slices.IndexFunc(chain, func(other *loaded) bool { return other.home == parent.home }); start >= 0 {
		var names []string
		for _, member := range chain[start:] {
			names = append(names, member.spec.Name)
		}
		return spec.Problems{kit.spec.ProblemAt("extends", "the kits form a cycle: %s extends %s; remove one extends",
			strings.Join(names, " extends "), names[0])}
	}
	if len(chain) > MaxParents {
		return spec.Problems{tooDeep(kit.spec)}
	}
	if err := f.follow(ctx, &parent, chain, options); err != nil {
		return err
	}
	kit.source.Parent = &parent.source
	return nil
}

// skips reports whether a kit that k names is not to be stored in it.
func (k *loaded) skips(reference string, options LoadOptions) bool {
	return slices.Contains(Builtins(), reference) || (k.unbound && varies(reference)) || (options.CoveredOnly && !isFixedPath(reference))
}

// readDeclared reads the kit that a field names, and places a failure at that field.
func readDeclared(ctx context.Context, declaring *loaded, field, reference string, options LoadOptions) (loaded, error) {
	kit, err := declaring.readNamed(ctx, reference, options)
	var problems spec.Problems
	switch {
	case err == nil:
		kit.source.DeclaredAs = Redact(reference)
		return kit, nil
	case errors.As(err, &problems):
		return loaded{}, err
	case errors.Is(err, ErrNotFound):
		// The kit that the caller named exists, and is wrong.
		return loaded{}, spec.Problems{declaring.spec.ProblemAt(field, "%v; %s", err, hint.Of(err))}
	}
	return loaded{}, fmt.Errorf("%s: %w", declaring.spec.ProblemAt(field, ""), err)
}
