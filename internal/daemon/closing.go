package daemon

import (
	"sync"
	"time"

	"github.com/sbx/sbx/internal/patience"
)

// gatewayPatience outlasts a closing gateway's wait for a token refresh. Only a
// guest that has made a read block in the kernel uses it up.
const gatewayPatience = 40 * time.Second

// closeGateway returns even if the log or the guest is stuck.
func (d *daemon) closeGateway(e *entry) {
	defer d.egressLog.Hurry(e.id)()
	defer e.mcp.Close()
	if !patience.Within(gatewayPatience, func() { _ = e.gateway.Close() }) {
		d.log.Warn("some of the sandbox's connections will not close", "sandbox", e.name)
	}
}

// closeSandbox cuts a sandbox off, and leaves its container as it is.
func (d *daemon) closeSandbox(e *entry) {
	if e.box != nil {
		e.box.Close()
	}
	d.closeGateway(e)
}

func (d *daemon) closeSandboxes() {
	var closing sync.WaitGroup
	for _, e := range d.sandboxes.all() {
		closing.Go(func() { d.closeSandbox(e) })
	}
	closing.Wait()
}
