package planview

import (
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/plaintext"
)

// Companions is what runs beside the agent. The services have no values in Env.
type Companions struct {
	Services []api.Service `json:"services,omitempty"`
	Docker   bool          `json:"docker,omitempty"`
}

func describeService(service api.Service) string {
	return service.Name + ": " + service.Image + when(len(service.Env) > 0, ", with "+strings.Join(service.Env, ", "))
}

func (p *page) companions() {
	p.heading = "Services"
	for _, service := range p.flags.Services {
		p.item(fromUser, "%s", describeService(service))
	}
	if p.flags.Docker {
		p.item("", "a Docker engine inside, in PRIVILEGED MODE")
	}
}

// Consent is the end of the consent screen. It is safe to print.
func (c Companions) Consent() (text string) {
	for _, service := range c.Services {
		text += plaintext.Line("Service "+describeService(service)) + "\n  It has the sandbox's network, and so its hosts and credentials.\n\n"
	}
	return text + when(c.Docker, `A Docker engine inside takes PRIVILEGED MODE. Unless your own engine runs in a VM, the sandbox
can then bypass the network policy, read your secrets and change any file on this machine.
To go without, create the sandbox with --docker=false.

`)
}
