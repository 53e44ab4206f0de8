package daemon

import (
	"context"
	"time"

	"github.com/sbx/sbx/internal/org"
)

const orgCheckEvery = time.Second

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
