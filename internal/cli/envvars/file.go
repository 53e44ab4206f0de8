package envvars

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/textfile"
)

const blanks = " \t"

// parse reads an env file. Nothing in it is expanded or run.
func parse(path string, data []byte) ([]variable, error) {
	data, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var variables []variable
	for text, number := string(data), 1; text != ""; {
		place := fmt.Sprintf("%s:%d", path, number)
		v, rest, err := parseEntry(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place, err)
		}
		if v.place = place; v.name != "" {
			variables = append(variables, v)
		}
		number += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
	return variables, nil
}

// parseEntry reads the first line of text, and more if a quote runs on. A blank
// line or a comment gives a variable without a name.
func parseEntry(text string) (v variable, rest string, err error) {
	line, rest, _ := strings.Cut(text, "\n")
	if ignorable(line) {
		return variable{}, rest, nil
	}
	name, value, assigned := strings.Cut(line, "=")
	if before := withoutComment(name); before != name {
		name, assigned = before, false
	}
	words := strings.Fields(name)
	if len(words) == 2 && words[0] == "export" {
		words = words[1:]
	}
	if len(words) != 1 || !validName(words[0]) {
		return variable{}, "", hint.With(errors.New("the line is not NAME or NAME=value"), nameRule)
	}
	v = variable{name: words[0], bare: !assigned}
	switch start := strings.TrimLeft(value, blanks); {
	case !assigned:
	case strings.HasPrefix(start, `"`), strings.HasPrefix(start, "'"):
		v.value, rest, err = unquote(text[len(line)-len(start):])
	default:
		v.value = strings.Trim(withoutComment(value), blanks)
	}
	return v, rest, err
}

// unquote reads the quoted value that text starts with, and the end of its last line.
func unquote(text string) (value, rest string, err error) {
	const escapes, meanings = `nrt"\$`, "\n\r\t\"\\$"
	var out strings.Builder
	for quote, i := text[0], 1; i < len(text); i++ {
		c := text[i]
		if c == quote {
			trailing, rest, _ := strings.Cut(text[i+1:], "\n")
			if !ignorable(trailing) {
				return "", "", hint.With(errors.New("text follows the closing quote"), "put the whole value in one pair of quotes")
			}
			return out.String(), rest, nil
		}
		if quote == '"' && c == '\\' && i+1 < len(text) {
			if known := strings.IndexByte(escapes, text[i+1]); known >= 0 {
				c = meanings[known]
				i++
			}
		}
		out.WriteByte(c)
	}
	return "", "", hint.With(errors.New("the quote is never closed"), "add the closing quote")
}

func ignorable(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}

func withoutComment(text string) string {
	text, _, _ = strings.Cut(text, " #")
	text, _, _ = strings.Cut(text, "\t#")
	return text
}
