// Package version says which build of sbx this is, and tells newer from older.
package version

import "runtime/debug"

// Version and Revision are set by the linker; see [Current].
var (
	Version  string
	Revision string
)

// Current returns the version and commit, from the linker or else from what
// the Go tool recorded.
func Current() (version, revision string) {
	version, revision = Version, Revision
	if info, ok := debug.ReadBuildInfo(); ok {
		if version == "" && info.Main.Version != "(devel)" {
			version = info.Main.Version
		}
		for _, setting := range info.Settings {
			if revision == "" && setting.Key == "vcs.revision" {
				revision = setting.Value
			}
		}
	}
	if version == "" {
		version = unreleased
	}
	if revision == "" {
		revision = "unknown"
	}
	return version, revision
}
