package managed

import (
	"cmp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // for hosts that have no zones; it is read only when one is missing

	"github.com/robfig/cron/v3"
)

const maxCronExpression, upcomingRuns = 256, 5

// ScheduleRequest says when a deployment runs.
type ScheduleRequest struct {
	Type       string `json:"type"`
	Expression string `json:"expression"`
	Timezone   string `json:"timezone"`
}

// Schedule adds when it did, and when it will.
type Schedule struct {
	ScheduleRequest
	LastRunAt      *time.Time  `json:"last_run_at"`
	UpcomingRunsAt []time.Time `json:"upcoming_runs_at"`
}

// timetable matches wall-clock times, which it writes as if they were UTC.
type timetable struct {
	wall *cron.SpecSchedule
	zone *time.Location
}

func (s ScheduleRequest) parse() (t timetable, err error) {
	if s.Type != "cron" {
		return t, invalid("schedule.type", "it must be cron")
	}
	if t.zone, err = time.LoadLocation(s.Timezone); err != nil || s.Timezone == "" || s.Timezone == "Local" {
		return t, invalid("schedule.timezone", "give an IANA name, such as Europe/Berlin or UTC")
	}
	const example = `give minute, hour, day of the month, month and day of the week, as in "0 9 * * 1-5"`
	fields := strings.Fields(s.Expression)
	hasEmptyPart := strings.Contains(","+strings.Join(fields, ",")+",", ",,")
	if len(fields) != 5 || len(s.Expression) > maxCronExpression || strings.ContainsAny(s.Expression, "@=?#") || hasEmptyPart {
		return t, invalid("schedule.expression", example)
	}
	fields[4] = withSundayAsZero(fields[4])
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return t, invalid("schedule.expression", "%v; %s", err, example)
	}
	t.wall = parsed.(*cron.SpecSchedule)
	t.wall.Location = time.UTC
	return t, nil
}

// withSundayAsZero rewrites the 7 that crontabs allow and the library does not.
func withSundayAsZero(field string) string {
	parts := strings.Split(field, ",")
	for i, part := range parts {
		span, step, _ := strings.Cut(part, "/")
		low, toSeven := strings.CutSuffix(span, "-7")
		first, notNumber := strconv.Atoi(low)
		every, _ := strconv.Atoi(cmp.Or(step, "1"))
		switch {
		case every < 1:
		case low == "7":
			parts[i] = "0"
		case toSeven && (every == 1 || notNumber == nil):
			if parts[i] = low + "-6/" + strconv.Itoa(every); (7-first)%every == 0 {
				parts[i] += ",0"
			}
		}
	}
	return strings.Join(parts, ",")
}

func (t timetable) offset(at time.Time) time.Duration {
	_, seconds := at.In(t.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// next returns the first run after a time, or zero if there is none in five years.
// When the clocks change, a schedule of every hour keeps its pace. Any other runs
// once in an hour that repeats, and at the change for a time that is left out.
func (t timetable) next(after time.Time) time.Time {
	const allHours = 1<<24 - 1
	for from := after; ; { // one period of a constant offset at a time
		start, end := from.In(t.zone).ZoneBounds()
		if !end.IsZero() && !end.After(from) { // ZoneBounds ends a leap year a day early
			end = from.Add(24 * time.Hour)
		}
		passed := from.Add(t.offset(from))
		if from.After(after) {
			passed = passed.Add(-time.Second)
		}
		if !start.IsZero() && t.wall.Hour&allHours != allHours {
			before := start.Add(-time.Second)
			if reached := before.Add(t.offset(before)); reached.After(passed) || start.After(after) && start.Equal(from) {
				passed = reached
			}
		}
		wall := t.wall.Next(passed.UTC())
		if wall.IsZero() {
			return wall
		}
		if at := later(wall.Add(-t.offset(from)), from); end.IsZero() || at.Before(end) {
			return at.UTC()
		}
		from = end
	}
}

func (t timetable) upcoming(after time.Time) (times []time.Time) {
	for at := t.next(after); !at.IsZero() && len(times) < upcomingRuns; at = t.next(at) {
		times = append(times, at)
	}
	return times
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
