package dashboard

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"github.com/sbx/sbx/internal/api"
)

type answers struct {
	Actor
	given []string
}

func (a *answers) Respond(_ context.Context, id, option string) (api.ApprovalResult, error) {
	a.given = append(a.given, option+" "+id)
	return api.ApprovalResult{}, nil
}

func approvals(ids ...string) (s snapshot) {
	for _, id := range ids {
		s.approvals = append(s.approvals, api.Approval{ID: id, Sandbox: "box", Subject: id + ".test:443"})
	}
	return s
}

func pressAll(m *model, keys ...string) {
	for _, key := range keys {
		if work := m.press(key); work != nil {
			m.Update(work())
		}
	}
}

func TestAnyTextFitsAnyWindowAndStaysText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\x1b]52;c;aGk=\a", "\x1b[2J", "\u009b", "\x9b", "\r\n", "\t", "\u202e", "世界", "é", strings.Repeat("long", 30)})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 1, 4).Draw(t, "text"), "")
		s := snapshot{traffic: []api.LogRecord{{Sandbox: text, Target: text, Method: text, Path: text, Verdict: text}}}
		for i := range rapid.IntRange(0, 8).Draw(t, "rows") {
			s.sandboxes = append(s.sandboxes, api.Sandbox{ID: fmt.Sprint("s", i), Name: text, Agent: text, Workspaces: []string{text}, Problem: text})
			s.approvals = append(s.approvals, api.Approval{ID: fmt.Sprint("a", i), Sandbox: text, Subject: text})
		}
		m := &model{Options: Options{Actor: new(answers)}}
		m.Update(tea.WindowSizeMsg{Width: rapid.IntRange(1, 120).Draw(t, "width"), Height: rapid.IntRange(1, 40).Draw(t, "height")})
		m.show(s)
		m.show(snapshot{err: errors.New(text)})
		pressAll(m, rapid.SliceOfN(rapid.SampledFrom([]string{"j", "k", "tab", "a", "y", "d"}), 0, 6).Draw(t, "keys")...)
		lines := strings.Split(m.View().Content, "\n")
		if len(lines) != m.height {
			t.Fatalf("%d lines", len(lines))
		}
		for _, l := range lines {
			if ansi.StringWidth(l) > m.width || strings.ContainsFunc(l, func(r rune) bool {
				return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.So) && r != unicode.ReplacementChar
			}) {
				t.Fatalf("the line %q", l)
			}
		}
	})
}

func TestAnAnswerGoesToWhatWasAsked(t *testing.T) {
	daemon := new(answers)
	m := &model{Options: Options{Actor: daemon}, width: 80, height: 24}
	m.show(approvals("one", "two"))
	pressAll(m, "j")
	m.show(approvals("new", "one", "two"))
	pressAll(m, "a", "n", "a")
	if screen := m.View().Content; !strings.HasSuffix(screen, "Allow two.test:443 for box? [y/N]") {
		t.Error(screen)
	}
	m.show(approvals("new", "one", "other"))
	pressAll(m, "y", "k", "d")

	m.show(approvals(strings.Repeat("too-long", 300)))
	pressAll(m, "a", "y")
	if got := strings.Join(daemon.given, ", "); got != "allow two, dismiss one" {
		t.Errorf("the daemon was told: %s", got)
	}
}

func TestTheChosenRowStaysInView(t *testing.T) {
	s := approvals("a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7")
	for i := range 30 {
		s.sandboxes = append(s.sandboxes, api.Sandbox{ID: fmt.Sprint(i), Name: fmt.Sprint("box", i)})
	}
	for _, height := range []int{4, 7, 9, 24} {
		m := &model{width: 80, height: height}
		m.show(s)
		for range 38 {
			if screen := m.View().Content; strings.Count(screen, "\n> ") != 1 {
				t.Fatalf("at row %d:\n%s", m.cursor, screen)
			}
			pressAll(m, "down")
		}
	}
}
