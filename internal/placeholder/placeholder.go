// Package placeholder finds, fills and escapes "${{ kit.args.NAME }}" and its
// like in text.
package placeholder

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	opening = "${{"
	kitArgs = "kit.args"
	blanks  = " \t"
	// maxFaults keeps the cost of a hopeless text low.
	maxFaults = 50
)

// Fault is a placeholder that cannot be filled.
type Fault struct {
	// Offset is that of the placeholder's "$".
	Offset int
	// Name is set if the placeholder is well formed but has no value.
	Name    string
	Message string
}

// Scope is what placeholders can name in one kind of file.
type Scope struct {
	// Namespace, such as "kit.args", comes before the name of one of the Args.
	Namespace string
	Args      map[string]string
	// Fixed maps whole names, such as "env.fileDir", to their values.
	Fixed map[string]string
	// Reserved starts the names that are mistakes unless they are known. Any
	// other placeholder is another program's, and stays.
	Reserved string
}

// Fill is [Scope.Fill] for a kit with the given arguments.
func Fill(text []byte, values map[string]string, room int) ([]byte, []Fault) {
	return Scope{Namespace: kitArgs, Args: values, Reserved: kitArgs}.Fill(text, room)
}

// Fill replaces placeholders and escapes in one pass, so that a value is never
// read again. It stops with a fault once the text has grown by more than room
// bytes. Text with nothing to replace is returned as it is.
func (s Scope) Fill(text []byte, room int) ([]byte, []Fault) {
	var out []byte
	var faults []Fault
	copied := 0
	for at := 0; len(faults) < maxFaults; {
		found := bytes.Index(text[at:], []byte(opening))
		if found < 0 {
			break
		}
		start := at + found
		at = start + len(opening)
		if start > 0 && text[start-1] == '$' {
			out, copied = append(out, text[copied:start-1]...), start
			continue
		}
		if _, ours := after(s.Reserved, text[at:]); !ours {
			continue
		}
		name, rest, message := s.readName(text[at:])
		value, known := s.Args[name]
		if !known {
			value, known = s.Fixed[name]
		}
		switch {
		case message != "":
			faults = append(faults, Fault{Offset: start, Message: message})
		case !known:
			faults = append(faults, Fault{start, name, fmt.Sprintf("the argument %.80q is not declared; add it under args, or write $${{ for a literal ${{", name)})
		default:
			at = len(text) - len(rest)
			out, copied = append(append(out, text[copied:start]...), value...), at
			if len(out)-copied > room {
				return nil, append(faults, Fault{Offset: start, Message: "the arguments' values make the text too large; use shorter values, or fewer placeholders"})
			}
		}
	}
	if copied == 0 {
		return text, faults
	}
	return append(out, text[copied:]...), faults
}

// Escape returns text that [Fill] turns back into the given text.
func Escape(text string) string {
	parts := bytes.Split([]byte(text), []byte(opening))
	var out strings.Builder
	out.Write(parts[0])
	for i, part := range parts[1:] {
		if _, ours := after(kitArgs, part); ours || bytes.HasSuffix(parts[i], []byte("$")) {
			out.WriteByte('$')
		}
		out.WriteString(opening)
		out.Write(part)
	}
	return out.String()
}

func after(namespace string, text []byte) (rest []byte, found bool) {
	rest, found = bytes.CutPrefix(bytes.TrimLeft(text, blanks), []byte(namespace))
	return rest, found && (len(rest) == 0 || !isNameByte(rest[0]))
}

// readName reads up to the "}}", or says why it cannot.
func (s Scope) readName(text []byte) (name string, rest []byte, message string) {
	for fixed := range s.Fixed {
		rest, found := after(fixed, text)
		if rest, closed := bytes.CutPrefix(bytes.TrimLeft(rest, blanks), []byte("}}")); found && closed {
			return fixed, rest, ""
		}
	}
	text, found := after(s.Namespace, text)
	if !found {
		return "", nil, s.malformed()
	}
	text, dotted := bytes.CutPrefix(text, []byte("."))
	length := 0
	for length < len(text) && isNameByte(text[length]) {
		length++
	}
	name = string(text[:length])
	rest, closed := bytes.CutPrefix(bytes.TrimLeft(text[length:], blanks), []byte("}}"))
	switch {
	case dotted && IsName(name) && closed:
		return name, rest, ""
	case dotted && IsName(name) && (len(rest) == 0 || strings.IndexByte("}\r\n", rest[0]) >= 0):
		return "", nil, `this placeholder is not closed; end it with "}}"`
	}
	return "", nil, s.malformed()
}

func (s Scope) malformed() string {
	names := append([]string{s.Namespace + ".NAME"}, slices.Sorted(maps.Keys(s.Fixed))...)
	return "this placeholder is malformed; write ${{ " + strings.Join(names, " }}, ${{ ") + " }}, or $${{ for a literal ${{"
}

// IsName reports whether name can be that of an argument.
func IsName(name string) bool {
	for i := range len(name) {
		if !isNameByte(name[i]) {
			return false
		}
	}
	return name != "" && name[0] != '-' && (name[0] < '0' || name[0] > '9')
}

func isNameByte(b byte) bool {
	return b == '_' || b == '-' || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z'
}
