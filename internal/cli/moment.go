package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/hint"
)

// parseMoment reads a duration before now, a date, an RFC 3339 time or Unix seconds.
func parseMoment(text string, now time.Time) (time.Time, error) {
	const lastSecond, mostDays = 253402300799, 100_000 // of the year 9999; and what a Duration holds
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil && seconds >= 0 && seconds <= lastSecond {
		return time.Unix(seconds, 0), nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	if days, err := strconv.Atoi(strings.TrimSuffix(text, "d")); err == nil && days >= 0 && days <= mostDays {
		return now.Add(-time.Duration(days) * 24 * time.Hour), nil
	}
	for _, layout := range []string{time.RFC3339Nano, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, hint.With(fmt.Errorf("%.80q is not a time", text), "give an age such as 168h or 7d, a date such as 2026-01-31, an RFC 3339 time or Unix seconds")
}

func timeAgo(at time.Time) string {
	if at.IsZero() {
		return "unknown"
	}
	return strings.ToLower(units.HumanDuration(time.Since(at))) + " ago"
}
