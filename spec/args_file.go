package spec

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/placeholder"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/textfile"
)

// ParseArg reads "NAME=VALUE" or "KIT.NAME=VALUE". The name keeps its "KIT."
// and the value is everything after the first "=". Errors do not quote the
// text, in case it is a secret given by mistake.
func ParseArg(text string) (name, value string, err error) {
	name, value, found := strings.Cut(text, "=")
	if !found {
		return "", "", errors.New(`a kit argument has no "="; write NAME=VALUE or KIT.NAME=VALUE`)
	}
	argument := name
	if kit, rest, scoped := strings.Cut(name, "."); scoped {
		if argument = rest; !isKitName(kit) {
			return "", "", errors.New(`the part of a kit argument before "." is not a kit's name; write KIT.NAME=VALUE, with the name from the kit's spec`)
		}
	}
	if !placeholder.IsName(argument) {
		return "", "", errors.New(`a kit argument's name holds letters, digits, "_" and "-", and starts with a letter or "_"; write NAME=VALUE or KIT.NAME=VALUE`)
	}
	return name, value, nil
}

// ParseArgs reads an argument file of at most [MaxBytes]: one [ParseArg] entry
// a line, of which the last for a name wins. It skips blank lines, "#" comment
// lines and "---", and the spaces around a name or a value.
func ParseArgs(file string, data []byte) (map[string]string, error) {
	const next = "an argument file holds one NAME=VALUE a line; see docs/kit-arguments.md"
	file = plaintext.Line(file)
	if len(data) > MaxBytes {
		return nil, hint.With(fmt.Errorf("%s: the file is larger than %d MiB", file, MaxBytes>>20), next)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	values, number := map[string]string{}, 0
	for line := range strings.Lines(string(text)) {
		number++
		line = strings.Trim(line, " \t\n")
		if line == "" || line == "---" || line[0] == '#' {
			continue
		}
		if name, value, found := strings.Cut(line, "="); found {
			line = strings.TrimRight(name, " \t") + "=" + strings.TrimLeft(value, " \t")
		}
		name, value, err := ParseArg(line)
		if err != nil {
			return nil, hint.With(fmt.Errorf("%s:%d: %w", file, number, err), next)
		}
		values[name] = value
	}
	return values, nil
}
