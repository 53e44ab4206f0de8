package diagnose

import (
	"fmt"
	"io"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/version"
)

// Status is the outcome of a [Check].
type Status string

// The outcomes.
const (
	Skip Status = "skip"
	Pass Status = "pass"
	Warn Status = "warn"
	Fail Status = "fail"
)

func (s Status) gravity() int { return slices.Index([]Status{Skip, Pass, Warn, Fail}, s) }

// Check is what was found about one part. Its texts are safe for a terminal.
type Check struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Message is the gravest finding, and Detail the others, one on each line.
	Message string `json:"message"`
	Detail  string `json:"detail"`
	// Hint has the fixes, one on each line.
	Hint string `json:"hint"`
}

func newCheck(id, name string) *Check { return &Check{ID: id, Name: name} }

func (c *Check) found(status Status, fix, format string, args ...any) {
	text := presentable(fmt.Sprintf(format, args...))
	if status.gravity() > c.Status.gravity() {
		c.Status, c.Message, text = status, text, c.Message
	}
	c.Detail, c.Hint = withLine(c.Detail, text), withLine(c.Hint, presentable(fix))
}

func withLine(lines, line string) string {
	if slices.Contains(strings.Split(lines, "\n"), line) {
		return lines
	}
	return strings.Trim(lines+"\n"+line, "\n")
}

// An engine's or a proxy's address is the one place where a finding could hold a password.
var loginInURL = regexp.MustCompile(`://\S*@`)

func presentable(text string) string {
	text = strings.ReplaceAll(strings.TrimSpace(text), "\n", "; ")
	return loginInURL.ReplaceAllString(plaintext.Line(text), "://***@")
}

// Report is the result of [Run], in the shape that Docker's sbx prints.
type Report struct {
	Version string         `json:"version"`
	Checks  []Check        `json:"checks"`
	Summary map[Status]int `json:"summary"`
}

func newReport(checks ...*Check) Report {
	number, _ := version.Current()
	report := Report{Version: number, Summary: map[Status]int{Pass: 0, Warn: 0, Fail: 0, Skip: 0}}
	for _, c := range checks {
		if c.Status == "" {
			c.found(Skip, "", "it needs a part that failed")
		}
		report.Checks = append(report.Checks, *c)
		report.Summary[c.Status]++
	}
	return report
}

// WriteText prints the report for a person.
func (r Report) WriteText(w io.Writer) error {
	_, err := io.WriteString(w, r.text())
	return err
}

func (r Report) text() string {
	var out strings.Builder
	for _, c := range r.Checks {
		fmt.Fprintf(&out, "%-4s  %-9s  %s\n", strings.ToUpper(string(c.Status)), c.Name, c.Message)
		for _, more := range []struct{ label, lines string }{{"", c.Detail}, {"Fix: ", c.Hint}} {
			for line := range strings.Lines(more.lines) {
				fmt.Fprintf(&out, "%17s%s%s\n", "", more.label, strings.TrimSuffix(line, "\n"))
			}
		}
	}
	fmt.Fprintf(&out, "\n%d passed, %d warned, %d failed, %d skipped\n", r.Summary[Pass], r.Summary[Warn], r.Summary[Fail], r.Summary[Skip])
	return out.String()
}

// WriteIssue prints Markdown for a bug report, with ~ in place of userHome.
func (r Report) WriteIssue(w io.Writer, userHome string) error {
	text := r.text()
	if userHome = strings.TrimRight(userHome, "/"); userHome != "" {
		text = strings.ReplaceAll(text, userHome+"/", "~/")
	}
	fence := "```"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	_, revision := version.Current()
	_, err := fmt.Fprintf(w, "### What happened\n\n<!-- The command, what you expected, and what it did. -->\n\n"+
		"### Diagnosis\n\nsbx %s %s on %s/%s\n\n%stext\n%s%s\n", r.Version, revision, runtime.GOOS, runtime.GOARCH, fence, text, fence)
	return err
}
