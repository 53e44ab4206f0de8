package progress

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/sandbox"
)

func show(options Options, silence time.Duration) string {
	var out strings.Builder
	d := Start(&out, options)
	for _, report := range []sandbox.Progress{
		{Kind: sandbox.ProgressStep, Text: "Pull"},
		{Kind: sandbox.ProgressStep, Text: "Install"},
		{Kind: sandbox.ProgressWarning, Text: "careful\x1b[2J"},
		{Kind: sandbox.ProgressTransfer, Done: 1500, Total: 3e6},
		{Kind: sandbox.ProgressOutput, Text: "10%\r90%\a " + strings.Repeat("界", 40)},
	} {
		d.Report(report)
	}
	d.mu.Lock()
	d.printed = d.printed.Add(-silence)
	d.mu.Unlock()
	d.tick()
	d.Finish(errors.New("failed"))
	return out.String()
}

func TestPlainLines(t *testing.T) {
	const warning = "Warning: careful\\x1b[2J\n"
	if got := show(Options{Quiet: true}, time.Hour); got != warning {
		t.Errorf("quiet: got %q", got)
	}
	got := show(Options{}, transferInterval)
	if !strings.HasPrefix(got, "Pull\nInstall\n"+warning) || !strings.Contains(got, `1.5kB of 3MB  90%\a`) || strings.ContainsAny(got, "\r\x1b") {
		t.Errorf("got %q", got)
	}
}

func TestLiveLineFitsAndFinishedStepsStay(t *testing.T) {
	got := show(Options{Columns: func() int { return 60 }}, 0)
	if !strings.Contains(got, "✓ Pull (") || !strings.Contains(got, "✗ Install (") || !strings.Contains(got, "界…") {
		t.Errorf("got %q", got)
	}
	for line := range strings.SplitSeq(got, clearLine) {
		if cells := len([]rune(line)) + strings.Count(line, "界"); cells >= 60 {
			t.Errorf("%q takes %d cells", line, cells)
		}
	}
}
