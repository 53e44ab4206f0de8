package cli

import (
	"testing"
	"time"
)

func TestParseMoment(t *testing.T) {
	now := time.Date(2026, 3, 8, 0, 0, 0, 0, time.UTC)
	for _, text := range []string{"168h", "7d", "2026-03-01", "2026-03-01T01:00:00+01:00", "1772323200"} {
		if at, err := parseMoment(text, now); err != nil || !at.Equal(now.AddDate(0, 0, -7)) {
			t.Errorf("%q: %v, %v", text, at, err)
		}
	}
	for _, text := range []string{"", "d", "-1h", "-1d", "-5", "yesterday", "9999999d", "1772323200000"} {
		if at, err := parseMoment(text, now); err == nil {
			t.Errorf("%q was read as %v", text, at)
		}
	}
}
