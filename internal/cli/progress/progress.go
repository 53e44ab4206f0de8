// Package progress shows the reports of a long operation: as one live line on
// a terminal, and as plain lines anywhere else.
package progress

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/text/width"

	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/sandbox"
)

const (
	redrawInterval    = 100 * time.Millisecond
	transferInterval  = 3 * time.Second
	heartbeatInterval = 10 * time.Second
	clearLine         = "\r\x1b[K"
)

// Options says how much to show.
type Options struct {
	// Columns measures the terminal. Nil selects plain lines.
	Columns func() int
	// Quiet shows only notices and warnings.
	Quiet bool
	// Verbose shows every line that a step prints.
	Verbose bool
}

// Display shows one operation. It is safe for concurrent use.
type Display struct {
	out     io.Writer
	options Options
	stop    chan struct{}
	ticking sync.WaitGroup

	mu                     sync.Mutex
	step, transfer, output string
	began, printed         time.Time
	moved                  bool // bytes have moved since the last plain line
	frame                  int
}

// Start begins a display, which [Display.Finish] must end.
func Start(out io.Writer, options Options) *Display {
	d := &Display{out: out, options: options, stop: make(chan struct{})}
	d.ticking.Go(func() {
		ticker := time.NewTicker(redrawInterval)
		defer ticker.Stop()
		for {
			select {
			case <-d.stop:
				return
			case <-ticker.C:
				d.tick()
			}
		}
	})
	return d
}

// Message words a notice or warning as a line of its own.
func Message(report sandbox.Progress) string {
	label := "Note: "
	if report.Kind == sandbox.ProgressWarning {
		label = "Warning: "
	}
	return label + strings.ReplaceAll(plaintext.Block(strings.TrimRight(report.Text, "\r\n")), "\n", "\n  ")
}

// Report shows one report.
func (d *Display) Report(report sandbox.Progress) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case report.Kind == sandbox.ProgressNotice, report.Kind == sandbox.ProgressWarning:
		d.keep(Message(report))
	case d.options.Quiet:
	case report.Kind == sandbox.ProgressStep:
		d.endStep("✓")
		d.step, d.began = plaintext.Line(report.Text), time.Now()
		if !d.live() {
			d.keep(d.step)
		}
		d.draw()
	case report.Kind == sandbox.ProgressTransfer:
		d.transfer, d.moved = units.HumanSizeWithPrecision(float64(report.Done), 3), true
		if report.Total > 0 {
			d.transfer += " of " + units.HumanSizeWithPrecision(float64(report.Total), 3)
		}
	case report.Kind == sandbox.ProgressOutput:
		// A progress bar redraws itself after a carriage return.
		text := strings.TrimSpace(report.Text)
		if text = text[strings.LastIndexByte(text, '\r')+1:]; text == "" {
			return
		}
		if d.output = plaintext.Line(strings.ReplaceAll(text, "\t", " ")); d.options.Verbose {
			d.keep("  | " + d.output)
		}
	}
}

// Finish marks the last step as done, or as failed if err is not nil.
func (d *Display) Finish(err error) {
	close(d.stop)
	d.ticking.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil {
		d.endStep("✗")
		return
	}
	d.endStep("✓")
}

// Dismiss ends a display whose outcome is not known, and erases its live line.
func (d *Display) Dismiss() {
	close(d.stop)
	d.ticking.Wait()
	if d.live() {
		fmt.Fprint(d.out, clearLine)
	}
}

func (d *Display) live() bool { return d.options.Columns != nil }

func (d *Display) endStep(mark string) {
	if d.live() && d.step != "" {
		d.keep(fmt.Sprintf("%s %s (%s)", mark, d.step, time.Since(d.began).Round(redrawInterval)))
	}
	d.step, d.transfer, d.output, d.moved = "", "", "", false
}

// keep prints a line that stays.
func (d *Display) keep(line string) {
	if d.live() && d.step != "" {
		line = clearLine + line
	}
	fmt.Fprintln(d.out, line)
	d.printed, d.moved = time.Now(), false
}

func (d *Display) tick() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.draw()
	silence := time.Since(d.printed)
	if !d.live() && d.step != "" && (silence >= heartbeatInterval || d.moved && silence >= transferInterval) {
		d.keep(fit("  "+d.status(), 160))
	}
}

func (d *Display) draw() {
	if !d.live() || d.step == "" {
		return
	}
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	d.frame = (d.frame + 1) % len(spinner)
	// A line that wraps could not be redrawn, and a long step must leave room for its status.
	room := d.options.Columns() - 1
	fmt.Fprint(d.out, clearLine+fit(fmt.Sprintf("%c %s  %s", spinner[d.frame], fit(d.step, room*2/3), d.status()), room))
}

func (d *Display) status() string {
	status := time.Since(d.began).Truncate(time.Second).String()
	for _, part := range []string{d.transfer, d.output} {
		if part != "" {
			status += "  " + part
		}
	}
	return status
}

// fit cuts text to a number of terminal cells.
func fit(text string, cells int) string {
	for i, r := range text {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			cells--
		}
		if cells--; cells < 1 {
			return text[:i] + "…"
		}
	}
	return text
}
