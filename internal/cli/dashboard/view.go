package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/sbx/sbx/internal/plaintext"
)

// style is the parameter of an SGR sequence.
type style string

const (
	plain, bold, faint, reverse style = "", "1", "2", "7"
	red, green, yellow          style = "31", "32", "33"
)

// line is text that may come from a sandbox. Only [model.paint] puts it on the screen.
type line struct {
	text  string
	style style
}

type row struct {
	cells []string
	style style
}

const (
	yesOrNo = " [y/N]"
	// widestCell keeps one long name from pushing the other columns off the screen.
	widestCell = 40
)

func (m *model) View() tea.View {
	var painted []string
	for _, l := range m.lines() {
		painted = append(painted, m.paint(l))
	}
	view := tea.NewView(strings.Join(painted, "\n"))
	view.AltScreen = true
	return view
}

func (m *model) paint(l line) string {
	text := ansi.Truncate(plaintext.Line(l.text), m.width, "…")
	if !m.Colour || l.style == plain {
		return text
	}
	return "\x1b[" + string(l.style) + "m" + text + "\x1b[m"
}

func (m *model) wrap(text string) []string {
	return strings.Split(ansi.Hardwrap(plaintext.Line(text), max(m.width, 1), true), "\n")
}

// lines fills the window exactly. The footer comes first, then the list with the cursor.
func (m *model) lines() []line {
	footer := m.footer()
	footer = footer[:min(len(footer), m.height)]
	room := m.height - len(footer)
	var body []line
	if m.loaded {
		share := max(room/3, min(room, 3))
		sandboxes := m.sandboxSection(share)
		approvals := m.approvalSection(share)
		if len(sandboxes)+len(approvals) >= room && m.cursor >= len(m.sandboxes) {
			body = approvals
		} else {
			body = slices.Concat(sandboxes, []line{{}}, approvals, []line{{}})
			body = append(body, m.trafficSection(room-len(body))...)
		}
	}
	screen := make([]line, room, m.height)
	copy(screen, body)
	return append(screen, footer...)
}

func (m *model) footer() (lines []line) {
	add := func(text string, s style) {
		for _, part := range m.wrap(text) {
			lines = append(lines, line{part, s})
		}
	}
	if m.question != nil {
		add(m.question.text+yesOrNo, bold)
		return lines
	}
	if m.err != nil {
		add("Not up to date. "+string(report("", m.err)), red)
	}
	if m.status != "" {
		add(string(m.status), bold)
	} else if m.cursor < len(m.sandboxes) && m.sandboxes[m.cursor].Problem != "" {
		add(m.sandboxes[m.cursor].Problem, yellow)
	}
	keys := "q quit"
	if m.cursor < len(m.sandboxes) {
		keys += "  ↑↓ choose  enter agent  x shell  s start/stop  tab approvals"
	} else if len(m.approvals) > 0 {
		keys += "  ↑↓ choose  a allow  d dismiss  tab sandboxes"
	}
	return append(lines, line{keys, faint})
}

func (m *model) sandboxSection(height int) []line {
	var rows []row
	for _, box := range m.sandboxes {
		var ports []string
		for _, port := range box.Ports {
			ports = append(ports, fmt.Sprintf("%d->%d", port.HostPort, port.SandboxPort))
		}
		colour := map[string]style{"running": green, "missing": red, "unknown": red}[box.Status]
		rows = append(rows, row{[]string{box.Name, box.Agent, box.Status, strings.Join(ports, ", "), strings.Join(box.Workspaces, ", ")}, colour})
	}
	return section(fmt.Sprintf("Sandboxes (%d)", len(rows)), "None yet. Start one with: sbx run claude",
		[]string{"SANDBOX", "AGENT", "STATUS", "PORTS", "WORKSPACE"}, rows, m.cursor, height)
}

func (m *model) approvalSection(height int) []line {
	var rows []row
	for _, approval := range m.approvals {
		rows = append(rows, row{[]string{clock(approval.CreatedAt), approval.Sandbox, asksFor(approval)}, yellow})
	}
	return section(fmt.Sprintf("Approvals (%d)", len(rows)), "Nothing is waiting.",
		[]string{"SINCE", "SANDBOX", "ASKS FOR"}, rows, m.cursor-len(m.sandboxes), height)
}

func (m *model) trafficSection(height int) []line {
	var rows []row
	for _, record := range m.traffic {
		target := cmp.Or(record.Target, "-")
		if record.Method != "" {
			target += " " + record.Method + " " + record.Path
		}
		colour := map[string]style{"blocked": red}[record.Verdict]
		rows = append(rows, row{[]string{clock(record.Time), record.Sandbox, record.Verdict, target}, colour})
	}
	return section("Traffic, newest first", "None yet.", []string{"TIME", "SANDBOX", "VERDICT", "TARGET"}, rows, -1, height)
}

func clock(at time.Time) string { return at.Local().Format(time.TimeOnly) }

// section lays out a table under a title, scrolled so that the chosen row shows.
func section(title, empty string, header []string, rows []row, chosen, height int) []line {
	lines := []line{{title, bold}}
	if len(rows) == 0 {
		return append(lines, line{"  " + empty, plain})
	}
	visible, first := max(height-2, 1), 0
	if chosen < len(rows) {
		first = max(chosen-visible+1, 0)
	}
	rows = slices.Concat([]row{{header, faint}}, rows[first:min(first+visible, len(rows))])
	widths := make([]int, len(header)-1)
	for _, r := range rows {
		for i := range widths {
			widths[i] = max(widths[i], ansi.StringWidth(cell(r.cells[i])))
		}
	}
	for n, r := range rows {
		l := line{"  ", r.style}
		if n > 0 && first+n-1 == chosen {
			l = line{"> ", reverse}
		}
		for i, width := range widths {
			text := cell(r.cells[i])
			l.text += text + strings.Repeat(" ", width-ansi.StringWidth(text)+2)
		}
		l.text += r.cells[len(widths)]
		lines = append(lines, l)
	}
	return lines
}

func cell(text string) string { return ansi.Truncate(plaintext.Line(text), widestCell, "…") }
