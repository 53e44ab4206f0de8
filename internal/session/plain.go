package session

import (
	"unicode/utf8"

	"github.com/sbx/sbx/internal/stream"
)

// plain is the [Text] adapter.
type plain struct{}

func (plain) command(setup Setup, _ string) (command, env []string) {
	return setup.Command, []string{"SBX_MODEL=" + setup.Config.Model, "SBX_SYSTEM_PROMPT=" + setup.Config.System}
}

func (plain) open(d *draft, message []Block) {
	d.Turn.write([]byte(textOf(message) + "\n"))
	d.Turn.endInput()
}

// read holds back the start of a character whose end is still to come.
func (plain) read(d *draft, kind stream.Kind, output []byte) {
	t := d.Turn
	if kind == stream.KindStderr {
		t.complain(output)
		d.say(string(output))
		return
	}
	text := append(t.Partial, output...) //nolint:gocritic // Partial is set below
	whole := len(text)
	for at := whole - 1; kind != stream.KindExit && at >= max(0, len(text)-utf8.UTFMax); at-- {
		if utf8.RuneStart(text[at]) {
			if !utf8.FullRune(text[at:]) {
				whole = at
			}
			break
		}
	}
	d.say(string(text[:whole]))
	t.Partial = text[whole:]
}
