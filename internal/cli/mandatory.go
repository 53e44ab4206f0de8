package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/mandatory"
	"github.com/sbx/sbx/internal/org"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/kit"
)

// addMandatory completes an order for a new sandbox. One that finds its
// sandbox never comes here, and so fetches nothing.
func (o *order) addMandatory(ctx context.Context) error {
	if o.agentKit == nil || o.hasMandatory {
		return nil
	}
	o.hasMandatory = true
	if err := o.addPersonal(ctx); err != nil {
		return err
	}
	file, err := settings.LoadOrg()
	if err != nil || len(file.Mixins) == 0 {
		return err
	}
	kits, args, err := o.loader.withMandatory(ctx, file, slices.Concat([]kit.Source{*o.agentKit}, o.mixins), o.request.KitArgs)
	if err != nil {
		return err
	}
	for _, mixin := range file.Mixins {
		if !o.quiet {
			o.loader.app.note("%s", mandatory.Describe(file, mixin))
		}
	}
	o.mixins, o.request.KitArgs = kits[1:], args
	return o.compose()
}

// withMandatory takes an agent and its mixins. The file's go last, so that theirs is the last word.
func (l *kitLoader) withMandatory(ctx context.Context, file *org.File, kits []kit.Source, args map[string]string) (_ []kit.Source, _ map[string]string, err error) {
	agent, mixins := kits[0], slices.Clone(kits[1:])
	included, err := agent.Members()
	if err != nil {
		return nil, nil, err
	}
	for _, mixin := range file.Mixins {
		var source kit.Source
		if i := slices.IndexFunc(mixins, func(have kit.Source) bool { return have.Reference == mixin.Reference }); i >= 0 {
			source = mixins[i]
		} else if source, err = l.load(ctx, mixin.Reference, kit.LoadOptions{}); err != nil {
			return nil, nil, hint.With(fmt.Errorf("%s: %w", mandatory.Describe(file, mixin), err), "%s", strings.TrimSpace(hint.Of(err)+"\nIf that does not help, "+file.Ask()))
		}
		name, digest := headingOf(source).Name, source.Digest()
		if args, err = mandatory.FixArguments(file, mixin, name, args); err != nil {
			return nil, nil, err
		}
		for argument, value := range mixin.Args {
			if given, isGiven := args[argument]; isGiven && given != value {
				l.app.note("your value of %s does not reach kit %s, where your organisation fixes it", argument, name)
			}
		}
		mixins = slices.DeleteFunc(mixins, func(have kit.Source) bool {
			if headingOf(have).Name == name && have.Digest() != digest {
				l.app.note("%s, which replaces %s", mandatory.Describe(file, mixin), have.Reference)
			}
			return headingOf(have).Name == name
		})
		if !slices.ContainsFunc(included, func(member kit.Member) bool { return member.Source.Digest() == digest }) {
			mixins = append(mixins, source)
		}
	}
	return slices.Concat([]kit.Source{agent}, mixins), args, nil
}

// keepMandatory adds to wanted those of a sandbox's mixins that recreating it would keep.
func keepMandatory(file *org.File, wanted, current []kit.Source) []kit.Source {
	for _, source := range current {
		required := slices.ContainsFunc(file.Mixins, func(mixin org.Mixin) bool { return mandatory.Claims(mixin, source.Reference, source.Origin.Pinned) })
		if required && !slices.ContainsFunc(wanted, func(have kit.Source) bool { return headingOf(have).Name == headingOf(source).Name }) {
			wanted = append(wanted, source)
		}
	}
	return wanted
}

// warnOfMissingMixins is for a sandbox that is older than the file's demands.
func (a *app) warnOfMissingMixins(file *org.File, name string, plan *kit.Plan) {
	for _, mixin := range file.Mixins {
		if !slices.ContainsFunc(plan.Kits, func(info kit.Info) bool { return mandatory.Claims(mixin, info.Reference, info.Pinned) }) {
			a.warn("%s, which sandbox %s lacks; add it with: sbx recreate %[2]s", mandatory.Describe(file, mixin), name)
		}
	}
}
