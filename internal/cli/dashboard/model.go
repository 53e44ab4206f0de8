package dashboard

import (
	"context"
	"fmt"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

type model struct {
	Options
	ctx           context.Context
	width, height int
	snapshot
	loaded bool
	// cursor counts through the sandboxes and then the approvals.
	cursor   int
	status   outcome
	question *question
}

// outcome tells the user how an action went.
type outcome string

// question holds its own target, since a sandbox can change the lists while it is read.
type question struct {
	text string
	yes  func() tea.Cmd
}

func (m *model) Init() tea.Cmd { return m.refresh }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case snapshot:
		m.show(msg)
		return m, tea.Tick(refreshEvery, func(time.Time) tea.Msg { return m.refresh() })
	case outcome:
		m.status = msg
	case tea.KeyPressMsg:
		return m, m.press(msg.String())
	}
	return m, nil
}

// show keeps the cursor on the same item, wherever that has moved.
func (m *model) show(next snapshot) {
	if next.err != nil {
		m.err = next.err
		return
	}
	before := m.ids()
	m.snapshot, m.loaded = next, true
	if m.cursor < len(before) {
		if at := slices.Index(m.ids(), before[m.cursor]); at >= 0 {
			m.cursor = at
		}
	}
	m.moveTo(m.cursor)
}

func (m *model) ids() (ids []string) {
	for _, box := range m.sandboxes {
		ids = append(ids, box.ID)
	}
	for _, approval := range m.approvals {
		ids = append(ids, approval.ID)
	}
	return ids
}

func (m *model) moveTo(position int) {
	m.cursor = max(0, min(position, len(m.sandboxes)+len(m.approvals)-1))
}

func (m *model) press(key string) tea.Cmd {
	asked := m.question
	m.question, m.status = nil, ""
	switch {
	case key == "ctrl+c", key == "q" && asked == nil:
		return tea.Quit
	case asked != nil:
		if key == "y" || key == "Y" {
			return asked.yes()
		}
	case key == "up" || key == "k":
		m.moveTo(m.cursor - 1)
	case key == "down" || key == "j":
		m.moveTo(m.cursor + 1)
	case key == "tab" && m.cursor >= len(m.sandboxes):
		m.moveTo(0)
	case key == "tab" && len(m.approvals) > 0:
		m.moveTo(len(m.sandboxes))
	case m.cursor < len(m.sandboxes):
		return m.pressOnSandbox(key, m.sandboxes[m.cursor])
	case len(m.approvals) > 0:
		return m.pressOnApproval(key, m.approvals[m.cursor-len(m.sandboxes)])
	}
	return nil
}

func (m *model) pressOnSandbox(key string, box api.Sandbox) tea.Cmd {
	switch {
	case key == "enter":
		return m.open("run", "--name", box.Name)
	case key == "x":
		return m.open("exec", "-it", box.Name, "sh", "-c", "command -v bash >/dev/null && exec bash; exec sh")
	case key == "s" && box.Status == string(sandbox.StateRunning):
		m.question = &question{fmt.Sprintf("Stop %s, and end its processes?", box.Name), func() tea.Cmd {
			return m.act("Stopping "+box.Name, func() (string, error) {
				_, err := m.Actor.Stop(m.ctx, box.ID)
				return "Stopped " + box.Name, err
			})
		}}
	case key == "s":
		return m.act("Starting "+box.Name, func() (string, error) {
			done := "Started " + box.Name
			_, err := m.Actor.Start(m.ctx, box.ID, api.StartRequest{}, func(progress sandbox.Progress) {
				if progress.Kind == sandbox.ProgressNotice || progress.Kind == sandbox.ProgressWarning {
					done += "; " + progress.Text
				}
			})
			return done, err
		})
	}
	return nil
}

func (m *model) pressOnApproval(key string, approval api.Approval) tea.Cmd {
	respond := func(option, done string) tea.Cmd {
		return m.act("Answering", func() (string, error) {
			_, err := m.Actor.Respond(m.ctx, approval.ID, option)
			return fmt.Sprintf("%s %s for %s", done, asksFor(approval), approval.Sandbox), err
		})
	}
	switch key {
	case "a":
		text := fmt.Sprintf("Allow %s for %s?", approval.Subject, approval.Sandbox)
		if !approval.IsEgress() {
			text = fmt.Sprintf("%s: %s %+q Allow?", approval.Sandbox, approval.Title, approval.Detail)
		}
		// The end of a name says whose it is, so nobody may agree to a part of one.
		if len(m.wrap(text+yesOrNo)) > m.height {
			m.status = outcome("Too long to show here; see: sbx policy approval inspect " + approval.ID)
			return nil
		}
		m.question = &question{text, func() tea.Cmd { return respond(api.OptionAllow, "Allowed") }}
	case "d":
		return respond(api.OptionDismiss, "Dismissed")
	}
	return nil
}

func asksFor(approval api.Approval) string {
	if approval.IsEgress() {
		return approval.Subject
	}
	return approval.Title
}

// act does slow work apart from the screen.
func (m *model) act(doing string, work func() (done string, err error)) tea.Cmd {
	m.status = outcome(doing + "…")
	return func() tea.Msg { return report(work()) }
}

func (m *model) open(arguments ...string) tea.Cmd {
	return tea.Exec(visit(func() error { return m.Open(arguments...) }), func(err error) tea.Msg { return report("", err) })
}

func report(done string, err error) outcome {
	switch next := hint.Of(err); {
	case err == nil:
		return outcome(done)
	case next != "":
		return outcome(fmt.Sprintf("Error: %v; %s", err, next))
	}
	return outcome("Error: " + err.Error())
}
