package daemon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/trust"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// checkPulled makes a snapshot from elsewhere a matter for consent, whatever its
// kits: every program in it will run with the credentials that those get.
func (d *daemon) checkPulled(ctx context.Context, c *checkedRequest) (err error) {
	files := c.origin.files
	for _, source := range c.origin.Kits {
		if source.IsBuiltin() || c.settings.Bool(settings.KitAllowLocalKits) { // a false origin would gain it nothing
			continue
		}
		if err := d.confirmKit(ctx, c, source); err != nil {
			return refuse(api.CodeInvalid, "check the setting "+settings.KitAllowedSources+", and that sbx has a login for the kit's source",
				"the setting %s is false, and kit %.300q of snapshot %s cannot be confirmed at its source: %v", settings.KitAllowLocalKits, source.Reference, files.Name, err)
		}
	}
	c.review.Pulled = &files.Info
	c.review.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(c.review.Digest+" with the files of "+files.Digest)))
	c.agreedBefore, err = d.store.HasConsent(ctx, c.review.Digest)
	c.review.NeedsConsent = c.review.NeedsConsent || !c.agreedBefore
	return err
}

// confirmKit fetches a kit from where it says it came from, since the trust policy takes an origin at its word.
func (d *daemon) confirmKit(ctx context.Context, c *checkedRequest, claimed kit.Source) error {
	if !kit.IsRemote(claimed.Origin.Pinned) {
		return errors.New("it is a local kit")
	}
	ctx, cancel := context.WithTimeout(ctx, mixinPatience)
	defer cancel()
	fetched, err := kit.Load(ctx, claimed.Origin.Pinned, kit.LoadOptions{
		Remembered: c.origin.KitArgs, Admit: trust.Policy{Settings: c.settings}.Admit,
		Remote: d.kitRemote(c.settings, c.shell),
	})
	if err == nil && fetched.Digest() != claimed.Digest() {
		err = errors.New("the kit there is another")
	}
	return err
}

// savePulledConsent remembers, once the sandbox is there, that the user trusts its snapshot.
func (d *daemon) savePulledConsent(ctx context.Context, c checkedRequest, save func(sandbox.Config) error) func(sandbox.Config) error {
	if c.review.Pulled == nil || c.key != "" {
		return save
	}
	return func(config sandbox.Config) error {
		if err := d.store.AddConsent(context.WithoutCancel(ctx), c.review.Digest); err != nil {
			return err
		}
		return save(config)
	}
}
