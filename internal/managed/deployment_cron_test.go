package managed

import (
	"strings"
	"testing"
	"time"
)

func TestUpcomingRuns(t *testing.T) {
	for _, test := range []struct{ name, expression, zone, after, want string }{
		{"weekdays", "0 9 * * 1-5", "Asia/Kolkata", "2027-01-01T03:30:00Z", "01-04 03:30, 01-05 03:30"},
		{"Sunday as 7", "0 0 * * 7", "UTC", "2027-01-01T00:00:00Z", "01-03 00:00, 01-10 00:00"},
		{"a range up to 7", "0 0 * * 3-7/2", "UTC", "2027-01-01T00:00:00Z", "01-03 00:00, 01-06 00:00, 01-08 00:00"},
		{"a time that is left out", "30 2 * * *", "America/New_York", "2027-03-13T00:00:00Z", "03-13 07:30, 03-14 07:00, 03-15 06:30"},
		{"a time that repeats", "30 1 * * *", "America/New_York", "2027-11-07T00:00:00Z", "11-07 05:30, 11-08 06:30"},
		{"within the repeat", "30 1 * * *", "America/New_York", "2027-11-07T06:10:00Z", "11-08 06:30"},
		{"hourly in autumn", "0 * * * *", "Europe/Berlin", "2027-10-30T23:30:00Z", "10-31 00:00, 10-31 01:00, 10-31 02:00"},
		{"hourly in spring", "30 * * * *", "Europe/Berlin", "2027-03-28T00:00:00Z", "03-28 00:30, 03-28 01:30"},
		{"no midnight", "0 0 * * *", "America/Santiago", "2027-09-04T12:00:00Z", "09-05 04:00, 09-06 03:00"},
		{"half an hour's change", "45 1 * * *", "Australia/Lord_Howe", "2027-04-03T00:00:00Z", "04-03 14:45, 04-04 15:15"},
		{"a leap year's end", "0 12 * * *", "Europe/Berlin", "2040-12-30T00:00:00Z", "12-30 11:00, 12-31 11:00, 01-01 11:00"},
		{"a leap day", "0 0 29 2 *", "Europe/Berlin", "2037-01-01T00:00:00Z", "02-28 23:00, 02-28 23:00"},
	} {
		times, err := ScheduleRequest{"cron", test.expression, test.zone}.parse()
		check(t, err)
		after, err := time.Parse(time.RFC3339, test.after)
		check(t, err)
		var got []string
		for _, at := range times.upcoming(after) {
			got = append(got, at.Format("01-02 15:04"))
		}
		if !strings.HasPrefix(strings.Join(got, ", "), test.want) {
			t.Errorf("%s: got %q, want %s", test.name, got, test.want)
		}
	}
}
