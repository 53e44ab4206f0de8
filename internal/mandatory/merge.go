package mandatory

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/org"
	"github.com/sbx/sbx/kit"
)

// Merge takes an agent and its mixins, with their arguments. The file's mixins
// go last, so that theirs is the last word, and replace any of the same name.
// note is told what the user has lost by that.
func Merge(file *org.File, kits []kit.Source, args map[string]string, load func(reference string) (kit.Source, error), note func(format string, args ...any)) ([]kit.Source, map[string]string, error) {
	included, err := kits[0].Members()
	if err != nil {
		return nil, nil, err
	}
	mixins := slices.Clone(kits[1:])
	for _, mixin := range file.Mixins {
		source, err := load(mixin.Reference)
		if err != nil {
			return nil, nil, hint.With(fmt.Errorf("%s: %w", Describe(file, mixin), err), "%s", strings.TrimSpace(hint.Of(err)+"\nIf that does not help, "+file.Ask()))
		}
		name, digest := source.Name(), source.Digest()
		if args, err = FixArguments(file, mixin, name, args); err != nil {
			return nil, nil, err
		}
		for argument, value := range mixin.Args {
			if given, isGiven := args[argument]; isGiven && given != value {
				note("your value of %s does not reach kit %s, where your organisation fixes it", argument, name)
			}
		}
		mixins = slices.DeleteFunc(mixins, func(have kit.Source) bool {
			if have.Digest() == digest {
				return true
			}
			replaced := name != "" && have.Name() == name
			if replaced {
				note("%s, which replaces %s", Describe(file, mixin), have.Reference)
			}
			return replaced
		})
		if !slices.ContainsFunc(included, func(member kit.Member) bool { return member.Source.Digest() == digest }) {
			mixins = append(mixins, source)
		}
	}
	return slices.Concat(kits[:1], mixins), args, nil
}
