// Package mandatory puts the mixins of the administrator's file into a
// sandbox's kits, and verifies that a plan has them.
package mandatory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/org"
	"github.com/sbx/sbx/kit"
)

// Describe names a mixin and the line that asks for it.
func Describe(file *org.File, mixin org.Mixin) string {
	return fmt.Sprintf("your organisation requires the mixin %s (%s:%d)", kit.Redact(mixin.Reference), file.Path, mixin.Line)
}

// Verify refuses a plan that lacks one of the file's mixins or its arguments.
// What a plan says of a kit's origin is only a claim, so each mixin is loaded
// again and known by its bytes. Where a tag or branch cannot be looked up, as
// with a login that only the client has, the version that the plan names is loaded.
func Verify(ctx context.Context, file *org.File, plan *kit.Plan, load func(context.Context, string) (kit.Source, error)) error {
	for _, mixin := range file.Mixins {
		genuine, err := load(ctx, mixin.Reference)
		claimed := slices.IndexFunc(plan.Kits, func(info kit.Info) bool { return info.Pinned != "" && Claims(mixin, info.Reference, info.Pinned) })
		if err != nil && claimed >= 0 {
			genuine, err = load(ctx, plan.Kits[claimed].Pinned)
		}
		if err != nil {
			return hint.With(fmt.Errorf("%s, which cannot be loaded: %w", Describe(file, mixin), err), "try again, or %s", file.Ask())
		}
		digest := genuine.Digest()
		i := slices.IndexFunc(plan.Kits, func(info kit.Info) bool { return info.Digest == digest })
		if i < 0 {
			return hint.With(fmt.Errorf("%s, and the request does not have it", Describe(file, mixin)), "try again, in case it has just changed; a client of the API must send its current version among the kits")
		}
		for _, name := range slices.Sorted(maps.Keys(mixin.Args)) {
			if value, declared := plan.Kits[i].Args[name]; !declared || value != mixin.Args[name] {
				return errFixedArgument(file, mixin, name)
			}
		}
	}
	return nil
}

// Claims reports whether a kit with this reference and pin says that it is the mixin.
func Claims(mixin org.Mixin, reference, pinned string) bool {
	if !kit.IsRemote(mixin.Reference) {
		return pinned == "" && reference == mixin.Reference
	}
	want, got := kit.OriginOf(mixin.Reference), kit.OriginOf(pinned)
	if want.Pinned != "" {
		return want.Pinned == got.Pinned
	}
	return got.Pinned != "" && got.Kind == want.Kind && got.Location == want.Location &&
		gitFolder(pinned) == gitFolder(mixin.Reference) && movingName(reference) == movingName(mixin.Reference)
}

func gitKey(reference, key string) string {
	_, fragment, _ := strings.Cut(reference, "#")
	keys, _ := url.ParseQuery(fragment) // loading reports a bad one
	return keys.Get(key)
}

func gitFolder(reference string) string { return path.Clean("/" + gitKey(reference, "dir")) }

// movingName is a reference's tag or branch.
func movingName(reference string) string {
	if kit.OriginOf(reference).Kind == kit.OriginGit {
		return gitKey(reference, "ref")
	}
	_, tag, _ := strings.Cut(path.Base(reference), ":")
	return cmp.Or(tag, "latest")
}

// FixArguments returns the user's arguments with those that the file gives the
// mixin, whose kit is called kitName.
func FixArguments(file *org.File, mixin org.Mixin, kitName string, given map[string]string) (map[string]string, error) {
	args := map[string]string{}
	maps.Copy(args, given)
	for _, name := range slices.Sorted(maps.Keys(mixin.Args)) {
		key := kitName + "." + name
		if value, isGiven := given[key]; isGiven && value != mixin.Args[name] {
			return nil, errFixedArgument(file, mixin, name)
		}
		args[key] = mixin.Args[name]
	}
	return args, nil
}

func errFixedArgument(file *org.File, mixin org.Mixin, name string) error {
	return hint.With(fmt.Errorf("%s with the argument %.80q set to %.200q", Describe(file, mixin), name, mixin.Args[name]), "keep that value, or %s", file.Ask())
}
