package daemon

import (
	"context"
	"fmt"
	"slices"

	"github.com/sbx/sbx/internal/mandatory"
	"github.com/sbx/sbx/kit"
)

// withMandatoryMixins does for a session what the CLI does for its user. The
// organisation's mixins go last, and replace any of the same name.
func (d *daemon) withMandatoryMixins(ctx context.Context, kits []kit.Source, args map[string]string) ([]kit.Source, map[string]string, error) {
	r, caller := d.asSession(ctx)
	current, err := d.settingsOf(caller)
	if err != nil {
		return nil, nil, err
	}
	file, mixins := current.Org(), slices.Clone(kits[1:])
	included, err := kits[0].Members()
	if err != nil {
		return nil, nil, err
	}
	for _, mixin := range file.Mixins {
		source, err := loadMandatory(ctx, d.kitRemote(current, callerVariables(r)), mixin.Reference)
		if err == nil {
			args, err = mandatory.FixArguments(file, mixin, source.Name(), args)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", mandatory.Describe(file, mixin), err)
		}
		mixins = slices.DeleteFunc(mixins, func(have kit.Source) bool {
			return have.Digest() == source.Digest() || have.Name() != "" && have.Name() == source.Name()
		})
		if !slices.ContainsFunc(included, func(member kit.Member) bool { return member.Source.Digest() == source.Digest() }) {
			mixins = append(mixins, source)
		}
	}
	return slices.Concat(kits[:1], mixins), args, nil
}
