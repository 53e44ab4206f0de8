package dockerfile

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"
)

// ErrHeredoc refuses syntax that only BuildKit reads.
var ErrHeredoc = errors.New("a here-document needs BuildKit, and sbx builds with the engine's classic builder")

// maxValue bounds an expansion, which arguments that repeat each other would double at every line.
const maxValue = 64 << 10

// instruction spans the lines from first to last, counted from 0.
type instruction struct {
	keyword, rest string
	first, last   int
}

func instructions(lines []string) iter.Seq[instruction] {
	return func(yield func(instruction) bool) {
		escape, first := escapeCharacter(lines), -1
		var joined strings.Builder
		for i, line := range lines {
			trimmed := strings.TrimSpace(line)
			continues := first >= 0
			if trimmed != "" && trimmed[0] != '#' {
				if first < 0 {
					first = i
				}
				line, continues = strings.CutSuffix(strings.TrimRight(line, " \t\r"), escape)
				joined.WriteString(line)
			}
			if first < 0 || continues && i < len(lines)-1 {
				continue
			}
			keyword, rest := cutWord(strings.TrimSpace(joined.String()))
			if !yield(instruction{strings.ToUpper(keyword), rest, first, i}) {
				return
			}
			joined.Reset()
			first = -1
		}
	}
}

// escapeCharacter reads the directives, which end at the first line that is not one.
func escapeCharacter(lines []string) string {
	for _, line := range lines {
		switch directive := strings.ToLower(strings.Join(strings.Fields(line), "")); {
		case directive == "#escape=`":
			return "`"
		case !strings.HasPrefix(directive, "#syntax="):
			return `\`
		}
	}
	return `\`
}

func cutWord(text string) (word, rest string) {
	if end := strings.IndexFunc(text, unicode.IsSpace); end >= 0 {
		return text[:end], strings.TrimSpace(text[end:])
	}
	return text, ""
}

// words splits at the spaces outside quotes, and keeps the quotes.
func words(text string) []string {
	var found []string
	var quote rune
	start := 0
	for i, r := range text {
		switch {
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote == 0 && (r == ' ' || r == '\t'):
			found, start = append(found, text[start:i]), i+1
		}
	}
	return slices.DeleteFunc(append(found, text[start:]), func(word string) bool { return word == "" })
}

func opensHeredoc(next instruction, following []string) bool {
	if next.keyword != "RUN" && next.keyword != "COPY" && next.keyword != "ADD" {
		return false
	}
	for _, word := range words(next.rest) {
		if marker, found := strings.CutPrefix(strings.TrimLeft(word, "0123456789"), "<<"); found {
			marker = strings.Trim(marker, `-"'`)
			return marker != "" && slices.ContainsFunc(following, func(line string) bool { return strings.TrimSpace(line) == marker })
		}
	}
	return false
}

// expand removes quotes, and replaces $NAME, ${NAME}, ${NAME:-WORD} and ${NAME:+WORD}.
func expand(word string, values map[string]string) (string, error) {
	if len(word) > maxValue {
		return "", errTooLong
	}
	var result strings.Builder
	var quote byte
	for rest := word; rest != ""; {
		c := rest[0]
		rest = rest[1:]
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case c == '$' && quote != '\'':
			value, after, err := variable(rest, values)
			if err != nil {
				return "", err
			}
			rest = after
			result.WriteString(value)
		default:
			result.WriteByte(c)
		}
		if result.Len() > maxValue {
			return "", errTooLong
		}
	}
	return result.String(), nil
}

var errTooLong = fmt.Errorf("a value is longer than %d bytes", maxValue)

// variable reads what follows a dollar sign.
func variable(text string, values map[string]string) (value, rest string, err error) {
	inner, braced := strings.CutPrefix(text, "{")
	rest = strings.TrimLeftFunc(inner, func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) })
	value = values[inner[:len(inner)-len(rest)]]
	if !braced {
		return value, rest, nil
	}
	modifier, rest, closed := cutAtClosingBrace(rest)
	switch {
	case closed && modifier == "":
	case closed && (strings.HasPrefix(modifier, ":-") || strings.HasPrefix(modifier, ":+")):
		if (modifier[1] == '-') == (value == "") {
			value, err = expand(modifier[2:], values)
		}
	default:
		err = fmt.Errorf("%.100q is not ${NAME}, ${NAME:-WORD} or ${NAME:+WORD}", "$"+text)
	}
	return value, rest, err
}

func cutAtClosingBrace(text string) (inside, rest string, closed bool) {
	const maxDepth = 16
	for i, depth := 0, 1; i < len(text) && depth <= maxDepth; i++ {
		switch text[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return text[:i], text[i+1:], true
			}
		}
	}
	return "", "", false
}
