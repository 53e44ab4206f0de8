package daemon

import (
	"slices"
	"strconv"
	"testing"
	"time"
)

func TestInstallCacheBounds(t *testing.T) {
	now := time.Now()
	entries := []cachedInstall{
		{key: "a", created: now, bytes: maxCachedBytes / 2},
		{reference: "superseded", key: "a", created: now},
		{reference: "too large", key: "b", created: now, bytes: maxCachedBytes/2 + 1},
		{reference: "retired", key: retiredKey, created: now},
		{reference: "old", key: "c", created: now.Add(-maxCachedAge)},
	}
	for i := 1; i <= maxCachedInstalls; i++ {
		entries = append(entries, cachedInstall{reference: strconv.Itoa(i), key: strconv.Itoa(i), created: now})
	}
	var got []string
	for _, entry := range beyondBounds(entries) {
		got = append(got, entry.reference)
	}
	if want := []string{"superseded", "too large", "retired", "old", strconv.Itoa(maxCachedInstalls)}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
