package daemon

import (
	"context"

	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/policy"
)

// limitRule marks a key's rule as such: the owner's rule for an exact name
// reaches private addresses, and the owner's deny is not a key's to remove.
func (d *daemon) limitRule(ctx context.Context, rule *store.Rule) error {
	limits, err := d.limitsOf(ctx)
	if limits == nil {
		return err
	}
	if rule.Effect != policy.Allow || !limits.Bool(settings.APIAllowPrivateNetwork) {
		rule.Source = policy.SourceAPI
	}
	if err := d.limitScope(ctx, rule.SandboxID); err != nil || rule.Effect != policy.Allow {
		return err
	}
	return limits.reach(rule.Resources...)
}

// limitRemoval lets a key take away only its own denials, and what only narrows the way out.
func (d *daemon) limitRemoval(ctx context.Context, rule store.Rule) error {
	switch {
	case keyOf(ctx) == "":
		return nil
	case rule.Preset != "":
		return ownersAlone("change the preset, to which rule " + rule.ID + " belongs")
	case rule.Effect != policy.Allow && rule.Source != policy.SourceAPI:
		return ownersAlone("remove the owner's deny rule " + rule.ID)
	}
	return d.limitScope(ctx, rule.SandboxID)
}

func (d *daemon) limitScope(ctx context.Context, sandboxID string) error {
	if e, err := d.sandboxes.find(sandboxID); err == nil {
		return d.limitSandbox(ctx, e)
	}
	return nil
}
