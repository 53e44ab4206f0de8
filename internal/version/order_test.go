package version

import (
	"cmp"
	"testing"
)

func TestVersionsAreOrdered(t *testing.T) {
	ascending := []string{
		"v0.0.0-20260101000000-0123456789ab", "0.9.0", "v0.10.0-rc.1", "v0.10.0-rc.1-2-gabcdef0", "v0.10.0",
		"v0.10.0-9-gabcdef0-dirty", "v0.10.0-10-g0123456", "v0.10.1", "v1.0.0",
	}
	for i, a := range ascending {
		for j, b := range ascending {
			if got := Compare(a, b); got != cmp.Compare(i, j) {
				t.Errorf("Compare(%s, %s) = %d", a, b, got)
			}
		}
		for _, unordered := range []string{unreleased, "", "nightly"} {
			if Compare(a, unordered) != 0 || Compare(unordered, a) != 0 {
				t.Errorf("%q is ordered against %s", unordered, a)
			}
		}
	}
}
