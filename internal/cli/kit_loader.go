package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/trust"
	"github.com/sbx/sbx/kit"
)

const referenceHelp = `A KIT is a folder (./my-kit), a ZIP (./my-kit.zip), a kit in a registry
(registry.example.com/team/kit:1.0) or one in git
('git+https://example.com/team/kits.git#ref=v1&dir=tools').`

// fetchOptions is what every command that loads kits has.
type fetchOptions struct{ offline bool }

func (o *fetchOptions) bind(flags *pflag.FlagSet) {
	flags.BoolVar(&o.offline, "offline", false, "fetch no kit; one named by digest or commit comes from the cache")
}

// kitLoader loads kits under the trust policy.
type kitLoader struct {
	app            *app
	offline, quiet bool
	// asked is the place that the last load had reached when it ended.
	asked kit.Origin
}

func (o fetchOptions) loader(a *app) *kitLoader { return &kitLoader{app: a, offline: o.offline} }

func (l *kitLoader) policy() (trust.Policy, error) {
	stored, err := loadSettings()
	return trust.Policy{Settings: stored, Service: func() (signature.Service, error) { return sigstoreService(l.offline) }}, err
}

// load takes only the arguments from options.
func (l *kitLoader) load(ctx context.Context, reference string, options kit.LoadOptions) (kit.Source, error) {
	l.asked = kit.Origin{}
	if slices.Contains(kit.Builtins(), reference) {
		return kit.Load(ctx, reference, options)
	}
	policy, err := l.policy()
	if err != nil {
		return kit.Source{}, err
	}
	if options.Remote, err = l.app.kitRemote(l.offline); err != nil {
		return kit.Source{}, err
	}
	if l.quiet {
		options.Remote.Progress = nil
	}
	options.Admit = func(origin kit.Origin) error {
		l.asked = origin
		return policy.Admit(origin)
	}
	source, err := kit.Load(ctx, reference, options)
	if err != nil {
		return kit.Source{}, err
	}
	return source, policy.Check(ctx, source)
}

// check applies the policy to a kit that was loaded earlier.
func (l *kitLoader) check(ctx context.Context, source kit.Source) error {
	policy, err := l.policy()
	if err != nil {
		return err
	}
	return policy.Check(ctx, source)
}

func (l *kitLoader) loadAll(ctx context.Context, references []string, options kit.LoadOptions) (sources []kit.Source, err error) {
	for _, reference := range references {
		source, err := l.load(ctx, reference, options)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// loadForReading also takes a folder's bare name, since nothing is run.
func (l *kitLoader) loadForReading(ctx context.Context, reference string, args map[string]string) (kit.Source, error) {
	if _, err := os.Stat(reference); err == nil && !filepath.IsAbs(reference) && !slices.Contains(kit.Builtins(), reference) {
		reference = "./" + reference
	}
	return l.load(ctx, withoutAlias(reference), kit.LoadOptions{Args: args})
}

// signers returns what to say of each kit's signature.
func (l *kitLoader) signers(ctx context.Context, sources ...kit.Source) func(kit.Info) string {
	policy, err := l.policy()
	if err != nil {
		return func(kit.Info) string { return "NOT VERIFIED: " + err.Error() }
	}
	return policy.Describe(ctx, sources...)
}

// adviseDropping is for a sandbox's mixin that the policy now refuses, as after a change of keys.
func adviseDropping(err error, stored kit.Source) error {
	if !errors.Is(err, trust.ErrRefused) || headingOf(stored).isAgent() {
		return err
	}
	return hint.With(err, "%s\nOr, to go without this mixin, name those to keep with --kit, or add --no-kits", hint.Of(err))
}

// couldNotFetch reports whether a load failed at a server, and not at the policy.
func (l *kitLoader) couldNotFetch(ctx context.Context, err error) bool {
	remote := l.asked.Kind == kit.OriginGit || l.asked.Kind == kit.OriginOCI
	return err != nil && remote && ctx.Err() == nil && !errors.Is(err, trust.ErrRefused)
}
