package daemon

import (
	"context"

	"github.com/sbx/sbx/internal/mandatory"
	"github.com/sbx/sbx/kit"
)

// withMandatoryMixins does for a session what the CLI does for its user.
func (d *daemon) withMandatoryMixins(ctx context.Context, kits []kit.Source, args map[string]string) ([]kit.Source, map[string]string, error) {
	_, from := d.asSession(ctx)
	current, err := d.settingsOf(from.caller)
	if err != nil {
		return nil, nil, err
	}
	return mandatory.Merge(current.Org(), kits, args, func(reference string) (kit.Source, error) {
		return loadMandatory(ctx, d.kitRemote(current, from.shell), reference)
	}, func(string, ...any) {})
}
