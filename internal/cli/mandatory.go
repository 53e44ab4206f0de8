package cli

import (
	"context"
	"slices"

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

// withMandatory takes an agent and its mixins, and fetches none of them again.
func (l *kitLoader) withMandatory(ctx context.Context, file *org.File, kits []kit.Source, args map[string]string) ([]kit.Source, map[string]string, error) {
	return mandatory.Merge(file, kits, args, func(reference string) (kit.Source, error) {
		if i := slices.IndexFunc(kits[1:], func(have kit.Source) bool { return have.Reference == reference }); i >= 0 {
			return kits[1+i], nil
		}
		return l.load(ctx, reference, kit.LoadOptions{})
	}, l.app.note)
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
