package daemon

import "github.com/sbx/sbx/internal/trust"

// trustWarnings names the trusted keys and roots that the sandbox could replace.
func (c *checkedRequest) trustWarnings() (warnings []string) {
	for _, mount := range c.mounts {
		if mount.IsShared() && !mount.ReadOnly && mount.CloneAt == "" {
			warnings = append(warnings, trust.Exposure(c.settings, mount.Source)...)
		}
	}
	return warnings
}
