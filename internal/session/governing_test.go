package session

import (
	"strings"
	"testing"
	"time"
)

// strict denies one command, and gives every other five minutes.
type strict struct{ Governor }

func (strict) JudgeCommand(_, script string) (string, time.Duration) {
	return map[string]string{"bad": "it is bad"}[script], 5 * time.Minute
}

func TestTimeLimitOnlyShortensACall(t *testing.T) {
	d := &draft{governor: strict{}}
	for input, want := range map[string]string{
		`{"command":"ls"}`: `{"command":"ls","timeout":120000}`,
		`{"command":"ls","timeout":1e9,"run_in_background":true}`: `{"command":"ls","timeout":300000}`,
		`{"command":"ls","timeout":50}`:                           `{"command":"ls","timeout":50}`,
		`{"command":"bad","Command":"ls"}`:                        "it is bad",
		`null`:                                                    "no command",
	} {
		if allowed, denial := d.judgeCall([]byte(input)); !strings.Contains(string(allowed)+denial, want) {
			t.Errorf("%s: got %s %q", input, allowed, denial)
		}
	}
}
