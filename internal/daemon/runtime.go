package daemon

import (
	"slices"

	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/sandbox"
)

func checkRuntime(c checkedRequest) error {
	if c.Runtime == "" {
		return nil
	}
	engine, err := asDocker(c.backend, nil)
	if err != nil {
		return err
	}
	if err := engine.CheckRuntime(c.Runtime); err != nil {
		return invalid(err)
	}
	return nil
}

// chooseRuntime takes the relay for any runtime that may bring a kernel of its
// own, in which the host's sockets would not work.
func chooseRuntime(instance *sandbox.Instance, c checkedRequest) {
	instance.Runtime = c.Runtime
	sharesKernel := slices.Contains([]string{"", "runc", "crun", "io.containerd.runc.v2"}, c.Runtime)
	if !sharesKernel && c.settings.String(settings.SandboxTransport) == "auto" {
		instance.SocketFolder = ""
	}
}
