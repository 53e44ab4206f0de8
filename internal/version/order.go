package version

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/sbx/sbx/internal/hint"
)

// unreleased is the version of a build that was given none.
const unreleased = "v0.0.0-dev"

// Compare is positive if version a is newer than b, and negative if it is older.
// It is 0 also where that cannot be told, as for a build without a version.
func Compare(a, b string) int {
	releaseA, commitsA := splitDescription(a)
	releaseB, commitsB := splitDescription(b)
	if a == unreleased || b == unreleased || !semver.IsValid(releaseA) || !semver.IsValid(releaseB) {
		return 0
	}
	return cmp.Or(semver.Compare(releaseA, releaseB), cmp.Compare(commitsA, commitsB))
}

// splitDescription reads what `git describe` prints. As a semantic version,
// v1.2.0-3-gabc would come before v1.2.0.
func splitDescription(version string) (release string, commits int) {
	release = "v" + strings.TrimPrefix(strings.TrimSuffix(version, "-dirty"), "v")
	parts := strings.Split(release, "-")
	if last := len(parts) - 1; last >= 2 && strings.HasPrefix(parts[last], "g") {
		if commits, err := strconv.Atoi(parts[last-1]); err == nil {
			return strings.Join(parts[:last-1], "-"), commits
		}
	}
	return release, 0
}

// Advice says what to do about a daemon of another build than one's own.
func Advice(own, daemons string) string {
	if Compare(own, daemons) < 0 {
		return "use the newer sbx; or, to go back to this one, first run: sbx daemon stop"
	}
	return "sandboxes keep running through: sbx daemon restart"
}

// CheckFormat refuses a stored file whose format is newer than the known one.
func CheckFormat(path string, format, known int) error {
	if format <= known {
		return nil
	}
	return hint.With(fmt.Errorf("%s was written by a newer release of sbx (format %d)", path, format),
		"upgrade sbx, or set SBX_HOME to another folder")
}
