package daemon

import (
	"testing"
	"time"

	"github.com/sbx/sbx/internal/api"
)

func TestExtensionCountsFromTheDeadlineOrFromNow(t *testing.T) {
	now := time.Now()
	for left, want := range map[time.Duration]time.Duration{time.Minute: 61 * time.Minute, -2 * time.Hour: time.Hour, longestTTL: longestTTL} {
		current := &api.Lifetime{ExpiresAt: now.Add(left), TTL: time.Hour, OnTimeout: api.OnTimeoutDelete}
		next := changedLifetime(current, api.TTLRequest{TTL: time.Hour, Extend: true}, now)
		if got := next.ExpiresAt.Sub(now); got != want || next.OnTimeout != current.OnTimeout {
			t.Errorf("an hour more than %s is %s with %s, want %s", left, got, next.OnTimeout, want)
		}
	}
}
