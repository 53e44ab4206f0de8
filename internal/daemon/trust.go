package daemon

import (
	"context"

	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/sigstoreconfig"
	"github.com/sbx/sbx/internal/trust"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/kit"
)

// checkTrust applies the trust policy again, since a client need not be the CLI.
func (d *daemon) checkTrust(ctx context.Context, c *checkedRequest, kits ...kit.Source) error {
	policy := trust.Policy{Settings: c.settings, Service: func() (signature.Service, error) {
		return sigstoreconfig.Service(c.settings, d.home, upstream.Transport(c.settings, c.shell, d.secrets.Get), false)
	}}
	if err := policy.Check(ctx, kits...); err != nil {
		return invalid(err)
	}
	return nil
}
