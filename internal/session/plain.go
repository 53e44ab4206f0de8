package session

import (
	"slices"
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

func (plain) read(d *draft, kind stream.Kind, output []byte) {
	switch split := &d.Turn.Split; kind {
	case stream.KindStdout:
		d.say(wholeCharacters(&split[0], output))
	case stream.KindStderr:
		d.Turn.complain(output)
		d.say(wholeCharacters(&split[1], output))
	default:
		d.say(string(split[0]))
		d.say(string(split[1]))
	}
}

// wholeCharacters holds back the start of a character whose end is still to come.
func wholeCharacters(held *[]byte, output []byte) string {
	text := slices.Concat(*held, output)
	whole := len(text)
	for at := whole - 1; at >= max(0, len(text)-utf8.UTFMax); at-- {
		if utf8.RuneStart(text[at]) {
			if !utf8.FullRune(text[at:]) {
				whole = at
			}
			break
		}
	}
	*held = slices.Clone(text[whole:])
	return string(text[:whole])
}
