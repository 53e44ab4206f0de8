package daemon

import (
	"context"

	"github.com/sbx/sbx/internal/mandatory"
	"github.com/sbx/sbx/kit"
)

// withMandatoryMixins does what the CLI does for its user, for a session or the
// holder of a key, who cannot read this machine's file.
func (d *daemon) withMandatoryMixins(ctx context.Context, kits []kit.Source, args map[string]string) ([]kit.Source, map[string]string, error) {
	if keyOf(ctx) == "" || len(kits) == 0 {
		return kits, args, nil
	}
	_, from := d.asSession(ctx)
	current, err := d.settingsOf(from.caller)
	if err != nil || len(current.Org().Mixins) == 0 {
		return kits, args, err
	}
	kits, args, err = mandatory.Merge(current.Org(), kits, args, func(reference string) (kit.Source, error) {
		return loadMandatory(ctx, d.kitRemote(current, from.shell), reference)
	}, func(string, ...any) {})
	if err != nil {
		return nil, nil, invalid(err)
	}
	return kits, args, nil
}
