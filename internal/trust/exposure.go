package trust

import (
	"fmt"
	"path/filepath"

	"github.com/sbx/sbx/internal/settings"
)

// Exposure warns of each trusted key or root inside a folder that a sandbox can
// write. They are read on every load, so the agent could choose who signs kits.
func Exposure(stored *settings.Settings, writable string) (warnings []string) {
	warn := func(setting, file string) {
		if file != "" && liesIn(writable, file) {
			warnings = append(warnings, fmt.Sprintf("the agent could replace %s, and so decide whose kits you trust; move it out of %s, and correct the setting %s", file, writable, setting))
		}
	}
	for _, signer := range stored.Signers() {
		warn(settings.KitTrustedSigners, signer.Key)
	}
	warn(settings.SigstoreTrustedRoot, stored.String(settings.SigstoreTrustedRoot))
	return warnings
}

// liesIn also holds if the way to file leads through folder and out by a link.
func liesIn(folder, file string) bool {
	folder, err := filepath.EvalSymlinks(folder)
	for ; err == nil && file != filepath.Dir(file); file = filepath.Dir(file) {
		resolved, _ := filepath.EvalSymlinks(file) // what is gone may have a folder that is not
		if relative, err := filepath.Rel(folder, resolved); err == nil && filepath.IsLocal(relative) {
			return true
		}
	}
	return false
}
