package fetch

import (
	"context"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	now, none := time.Unix(1000, 0), time.Time{}
	jwt := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":5000}`)) + ".sig\n"
	for output, want := range map[string]Answer{
		"plain":                                  {"plain", none},
		"a.b.c":                                  {"a.b.c", none},
		jwt:                                      {jwt, time.Unix(5000, 0)},
		`{"token":"t"}`:                          {`{"token":"t"}`, none},
		`{"token":"t","expires_at":null}`:        {"t", none},
		`{"value":"t","expires_at":2000}`:        {"t", time.Unix(2000, 0)},
		`{"access_token":"t","expires_in":"60"}`: {"t", time.Unix(1060, 0)},
		`{"token":"t","expires_at":"1970-01-01T01:50:00+01:00"}`: {"t", time.Unix(3000, 0)},
	} {
		if got, err := Parse([]byte(output), now); err != nil || got.Value != want.Value || !got.Expires.Equal(want.Expires) {
			t.Errorf("%s: got %v, %v", output, got, err)
		}
	}
	for _, output := range []string{`{"token":"t","expires_at":"May"}`, `{"token":"t","expires_in":1e99}`} {
		if _, err := Parse([]byte(output), now); err == nil {
			t.Errorf("%s passed", output)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"token":"t","expires_in":60}`)
	f.Add("e30.eyJleHAiOjF9.x")
	f.Fuzz(func(t *testing.T, output string) {
		if got, _ := Parse([]byte(output), time.Unix(0, 0)); got.Value != output && (got.Value == "" || !strings.HasPrefix(strings.TrimSpace(output), "{")) {
			t.Errorf("%q became %q", output, got.Value)
		}
	})
}

// counting answers with the number of the run.
func counting(expires time.Time) func(context.Context) (Answer, error) {
	var runs atomic.Int32
	return func(context.Context) (Answer, error) { return Answer{strconv.Itoa(int(runs.Add(1))), expires}, nil }
}

func TestValueLastsUntilItsRefreshOrItsExpiry(t *testing.T) {
	for _, c := range []struct {
		life    time.Duration
		expires time.Time
		second  string
	}{
		{time.Hour, time.Time{}, "1"}, {0, time.Time{}, "2"}, {time.Hour, now().Add(time.Hour), "1"},
		{time.Hour, now().Add(expiryMargin / 2), "2"}, {time.Hour, time.Unix(1, 0), "2"}, {0, now().Add(time.Hour), "2"},
	} {
		var cache Cache
		run := counting(c.expires)
		for _, want := range []string{"1", c.second} {
			if got, err := cache.Get(t.Context(), "a", c.life, run); got != want || err != nil {
				t.Errorf("%+v: got %q, %v; want %s", c, got, err, want)
			}
		}
	}
}

func TestCallersShareOneRun(t *testing.T) {
	var cache Cache
	var callers sync.WaitGroup
	run := counting(time.Time{})
	for range 20 {
		callers.Add(1)
		go func() {
			defer callers.Done()
			if got, _ := cache.Get(t.Context(), "a", time.Hour, run); got != "1" {
				t.Errorf("got run %s", got)
			}
		}()
	}
	callers.Wait()
}

func TestFailedRenewalKeepsAValueOnlyWhileItLasts(t *testing.T) {
	var cache Cache
	runs, sealed := 0, errors.New("sealed")
	getAt := func(age time.Duration) (string, error) {
		defer cache.running.Wait()
		cache.results["a"].fetchedAt = now().Add(-age)
		return cache.Get(t.Context(), "a", time.Hour, func(context.Context) (Answer, error) { runs++; return Answer{}, sealed })
	}
	cache.Seed("a", Answer{Value: "old"})
	if got, err := getAt(58 * time.Minute); got != "old" || err != nil || runs != 1 {
		t.Errorf("near its end: %q, %v after %d runs", got, err, runs)
	}
	if got, err := getAt(61 * time.Minute); got != "" || !errors.Is(err, sealed) {
		t.Errorf("past its end: %q, %v", got, err)
	}
}

func TestProgramThatHangsIsKilled(t *testing.T) {
	_, _, err := Program{Args: []string{"/bin/sh", "-c", "while :; do :; done"}, Timeout: 50 * time.Millisecond}.Run(t.Context())
	if err == nil || !strings.Contains(err.Error(), "did not finish") {
		t.Error(err)
	}
}
