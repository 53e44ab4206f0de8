package diagnose

import (
	"cmp"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/settings"
)

// chosenBackend leaves unreadable settings to their own check.
func chosenBackend(getenv func(string) string) string {
	if h, err := home.Locate(getenv); err == nil {
		if current, err := settings.Load(h.SettingsFile(), settings.Overrides(getenv)); err == nil {
			return current.String(settings.Backend)
		}
	}
	return placement.Docker
}

// checkBackend is for the back ends that only the daemon connects to.
func checkBackend(c *Check, name string, health api.Health) {
	if failure := health.BackendError; failure != nil {
		c.found(Fail, cmp.Or(failure.Next, "choose another with: sbx settings set backend NAME"), "%s", failure.Message)
		return
	}
	c.found(Pass, "", "the %s back end, at %s", name, health.Address)
	if health.BackendNote != "" {
		c.found(Pass, "", "%s", health.BackendNote)
	}
}
