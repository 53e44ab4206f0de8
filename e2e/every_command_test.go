package e2e

import (
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
)

var (
	// The reference has a usage line for every command, and a test keeps it current.
	usageInReference = regexp.MustCompile("(?m)^Usage: `sbx ([^`]+)`")
	optionalInUsage  = regexp.MustCompile(`\[[^\]]*\]+(\.\.\.)?| \| .*`)
	questionOnScreen = regexp.MustCompile(`(?i)\[y/n\]|\(hidden|Choose 1-|Press Enter`)
)

// plainestCall fills in a usage line's required words. None of them leads off this machine.
func plainestCall(usage, nowhere string) (args []string) {
	for word := range strings.FieldsSeq(optionalInUsage.ReplaceAllString(usage, "")) {
		switch word = strings.TrimSuffix(word, "..."); {
		case word == "SANDBOX":
			word = "box"
		case word == "AGENT":
			word = "shell"
		case word == "COMMAND":
			word = "true"
		case word != strings.ToLower(word):
			word = nowhere
		}
		first, _, _ := strings.Cut(word, "|")
		args = append(args, first)
	}
	return args
}

// Output goes to a terminal, which would get colour, but input comes from none.
func TestNoCommandAsksWithoutATerminalOrIgnoresNoColor(t *testing.T) {
	u := newUser(t).with("NO_COLOR=1")
	u.create("box")
	u.setSecret("anthropic", newKey())
	writeFile(t, filepath.Join(u.work, "cosign.key"), "spares keygen its slow work")
	pages, err := filepath.Glob("../docs/commands/*.md")
	check(t, err)
	calls := 0
	for _, page := range pages {
		for _, usage := range usageInReference.FindAllStringSubmatch(readFile(t, page), -1) {
			calls++
			args := plainestCall(usage[1], filepath.Join(u.root, "nowhere"))
			if args[0] == "run" {
				args = append(args, "--name", "box")
			}
			if shown := u.withoutKeyboard(args); questionOnScreen.MatchString(shown) || colourSequence.MatchString(shown) {
				t.Errorf("sbx %q showed %q", args, shown)
			}
		}
	}
	if calls < 60 {
		t.Errorf("the reference has only %d commands", calls)
	}
	u.must("inspect", "box") // nothing took silence for a yes
	contains(t, u.must("secret", "ls"), "anthropic")
}

func (u *user) withoutKeyboard(args []string) string {
	window, tty, err := pty.Open()
	check(u.t, err)
	defer window.Close()
	command := u.with("BROWSER=true").command(args...)
	command.Stdout, command.Stderr = tty, tty
	command.SysProcAttr.Setctty, command.SysProcAttr.Ctty = true, 1
	check(u.t, command.Start())
	check(u.t, tty.Close())
	endless := map[string]bool{"events": true, "daemon start": true, "serve": true, "console": true}[strings.Join(args, " ")]
	patience := map[bool]time.Duration{true: time.Second, false: 2 * time.Minute}[endless]
	timer := time.AfterFunc(patience, func() { _ = command.Process.Kill() })
	shown, _ := io.ReadAll(window) // it ends in an error when the terminal closes
	_ = command.Wait()
	if !timer.Stop() && !endless {
		u.t.Errorf("sbx %q waited for something, after %q", args, shown)
	}
	return string(shown)
}
