package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/sbx/sbx/internal/mandatory"
	"github.com/sbx/sbx/internal/org"
	"github.com/sbx/sbx/kit"
)

const orgCheckEvery, mixinPatience = time.Second, 30 * time.Second

// orgFailure tells a sandbox why it is cut off, without describing the host.
type orgFailure struct{ error }

func (f orgFailure) Unwrap() error { return f.error }

func (orgFailure) Public() string {
	return "The administrator's file cannot be used. For the cause, run this on the host:\n  sbx org check"
}

// watchOrg holds open connections to a changed file. New ones read it themselves.
func (d *daemon) watchOrg(ctx context.Context) {
	applied := new(org.File) // connections may be older than the first look
	for ticks := time.Tick(orgCheckEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		file, err := d.rules.org()
		if file == applied {
			continue
		}
		if applied = file; err != nil {
			d.log.Error("sandboxes are cut off", "error", err)
		}
		d.applyRules(ctx)
	}
}

// checkMandatory refuses a plan without the organisation's mixins.
func (d *daemon) checkMandatory(ctx context.Context, c *checkedRequest) error {
	remote := d.kitRemote(c.settings, c.shell)
	err := mandatory.Verify(ctx, c.settings.Org(), c.review.Plan, func(ctx context.Context, reference string) (kit.Source, error) {
		return loadMandatory(ctx, remote, reference)
	})
	if err != nil {
		return invalid(err)
	}
	return nil
}

// loadMandatory prefers the cache that the CLI has filled, with logins that the daemon may lack.
func loadMandatory(ctx context.Context, remote kit.Remote, reference string) (kit.Source, error) {
	cached := remote
	cached.Offline = true
	source, err := kit.Load(ctx, reference, kit.LoadOptions{Remote: cached})
	if errors.Is(err, kit.ErrOffline) {
		ctx, cancel := context.WithTimeout(ctx, mixinPatience)
		defer cancel()
		return kit.Load(ctx, reference, kit.LoadOptions{Remote: remote})
	}
	return source, err
}
