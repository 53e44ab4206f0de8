// Package diagnose checks an installation of sbx, and names the fix for each
// fault. It repairs nothing, and goes as far as it can without a daemon.
package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/version"
)

// Daemon is the part of [api.Client] that the checks use.
type Daemon interface {
	Daemon(context.Context) (api.Daemon, error)
	Health(context.Context, api.HealthRequest) (api.Health, error)
}

// daemonPatience outlasts the daemon's own waits for an engine and a guest.
const daemonPatience = 30 * time.Second

// Run makes every check, in the environment that getenv describes.
func Run(ctx context.Context, getenv func(string) string, daemon Daemon) Report {
	var (
		engineCheck, daemonCheck = newCheck("engine", "Engine"), newCheck("daemon", "Daemon")
		guest, capture           = newCheck("guest", "Guest"), newCheck("capture", "Capture")
		secrets, disk            = newCheck("secrets", "Secrets"), newCheck("disk", "Disk")
		state, sandboxes         = newCheck("state", "State"), newCheck("sandboxes", "Sandboxes")
		settings                 = newCheck("settings", "Settings")
	)
	var found engine
	backend, request := chosenBackend(getenv), api.HealthRequest{}
	switch backend {
	case placement.Docker:
		found = checkEngine(ctx, engineCheck, getenv)
	default: // a cluster's nodes may differ, but are likely to be like this machine
		found.architecture = runtime.GOARCH
	}
	if found.endpoint != nil || backend != placement.Docker {
		request.Caller = new(api.DescribeCaller(getenv))
	}
	if h, err := home.Locate(getenv); err != nil {
		state.failed(err, "set HOME or SBX_HOME")
	} else if checkState(ctx, state, h) {
		checkSettings(settings, h, getenv)
		checkDisk(disk, h.Folder, found.dataFolder, measureDisk)
		checkGuestProgram(ctx, guest, h, found.architecture)
		if health, ok := checkDaemon(ctx, daemonCheck, daemon, h, request); ok {
			if backend != placement.Docker {
				checkBackend(engineCheck, backend, health)
			}
			checkGuests(guest, health.Sandboxes)
			checkCapture(capture, health.Sandboxes)
			checkSecrets(secrets, health.Secrets)
			checkSandboxes(sandboxes, health, request.Caller != nil && health.BackendError == nil)
		}
	}
	return newReport(engineCheck, daemonCheck, guest, capture, secrets, disk, state, sandboxes, settings)
}

func checkDaemon(ctx context.Context, c *Check, daemon Daemon, h home.Home, request api.HealthRequest) (health api.Health, ok bool) {
	restart := "run `sbx daemon restart`; its log is " + h.DaemonLog()
	ctx, cancel := context.WithTimeoutCause(ctx, daemonPatience, hint.With(errors.New("the daemon does not answer"),
		"unlock your keyring if it is asking; otherwise end the `sbx daemon start` process, whose log is %s", h.DaemonLog()))
	defer cancel()
	described, err := daemon.Daemon(ctx)
	if err != nil {
		c.failed(err, restart)
		return health, false
	}
	c.found(Pass, "", "running as process %d", described.PID)
	if number, revision := version.Current(); described.Version != number || described.Revision != revision {
		c.found(Warn, version.Advice(number, described.Version), "the daemon is another build (%s %s) than this sbx", described.Version, described.Revision)
	}
	if health, err = daemon.Health(ctx, request); err != nil {
		c.failed(err, restart)
	}
	return health, err == nil
}

// failed records an error with its own next step, or else with fallback.
func (c *Check) failed(err error, fallback string) {
	c.found(Fail, cmp.Or(hint.Of(err), fallback), "%v", err)
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
