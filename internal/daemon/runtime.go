package daemon

import (
	"context"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/sandbox"
)

func checkRuntime(ctx context.Context, c checkedRequest) error {
	class := c.settings.String(settings.KubernetesRuntimeClass)
	if c.target.Name() == placement.Kubernetes && c.Runtime != "" && c.Runtime != class && c.settings.Fixed(settings.KubernetesRuntimeClass) {
		return refuse(api.CodeInvalid, "leave out --runtime", "your organisation fixes %s at %q", settings.KubernetesRuntimeClass, class)
	}
	checker, ok := c.backend.(placement.RuntimeChecker)
	if c.Runtime == "" || !ok {
		return nil
	}
	if err := checker.CheckRuntime(ctx, c.Runtime); err != nil {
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
