package commandrule

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxScript is what Linux allows for one argument.
	maxScript = 128 << 10
	// maxDepth bounds shells and wrappers within each other, and maxText all the words that they come to.
	maxDepth, maxText = 16, 16 << 20
	// maxCommands bounds the work of matching, since each meets every rule.
	maxCommands = 10_000
	// unknown stands for text that only running the script would give.
	unknown = "$_"
)

// reader finds the commands within a command.
type reader struct {
	found []command
	text  int
	// unread says why some could not be found.
	unread string
}

// spend reports whether there is room for more text.
func (r *reader) spend(length int) bool {
	if r.text += length + 1; r.text > maxText {
		r.unread = "it expands to too much text"
	}
	return r.text <= maxText
}

func (r *reader) words(words []string, depth int) {
	if depth > maxDepth {
		r.unread = fmt.Sprintf("it nests more than %d shells and wrappers", maxDepth)
	} else if len(r.found) >= maxCommands && len(words) > 0 {
		r.unread = fmt.Sprintf("it holds more than %d commands", maxCommands)
	}
	if len(words) == 0 || r.unread != "" {
		return
	}
	program := path.Base(words[0])
	script, arguments, isShell := scriptOf(program, words[1:])
	c := newCommand(words, isShell || program == "exec")
	if r.found = append(r.found, c); !r.spend(len(c.full)) {
		return
	}
	if isShell {
		r.script(script, arguments, depth+1)
	} else {
		r.words(wrapped(program, words[1:]), depth+1)
	}
}

// scriptOf returns the script of `sh -c` or eval, and its arguments from $0 on.
func scriptOf(program string, words []string) (script string, arguments []string, ok bool) {
	if program == "eval" {
		return strings.Join(words, " "), nil, true
	} else if !slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh"}, program) {
		return "", nil, false
	}
	for i := 0; i < len(words); i++ {
		switch word := words[i]; {
		case word == "--rcfile" || word == "--init-file":
			i++
		case strings.HasPrefix(word, "--"):
		case strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+"):
			ok = ok || strings.Contains(word, "c")
			i += strings.Count(strings.ToLower(word), "o")
		default:
			return word, words[i+1:], ok
		}
	}
	return "", nil, false
}

// wrapped returns the command that a program such as sudo would run.
func wrapped(program string, words []string) []string {
	// These are the options that take the next word.
	valued, wraps := map[string]string{
		"sudo": "-u -g -h -p -C -D -R -T -U --user --group --chdir", "doas": "-u -C", "env": "-u -C --unset --chdir", "exec": "-a",
		"timeout": "-s -k --signal --kill-after", "nice": "-n --adjustment", "xargs": "-a -d -E -I -L -n -P -s", "time": "-f -o",
		"stdbuf": "-i -o -e", "command": "", "builtin": "", "nohup": "", "setsid": "", "busybox": "",
	}[program]
	operands := map[string]int{"timeout": 1}[program]
	for i := 0; wraps && i < len(words); i++ {
		switch word := words[i]; {
		case program == "command" && strings.EqualFold(word, "-v"): // it only looks the name up
			return nil
		case takesNext(strings.Fields(valued), word):
			i++
		case strings.HasPrefix(word, "-") || strings.Contains(word, "="):
		case operands > 0:
			operands--
		default:
			return words[i:]
		}
	}
	return nil
}

// takesNext also reads letters that share a dash: -Eu takes the next word, and -uroot has its value.
func takesNext(valued []string, word string) bool {
	if !strings.HasPrefix(word, "-") || strings.HasPrefix(word, "--") {
		return slices.Contains(valued, word)
	}
	for i := 1; i < len(word); i++ {
		if slices.Contains(valued, "-"+word[i:i+1]) {
			return i == len(word)-1
		}
	}
	return false
}

func (r *reader) script(script string, arguments []string, depth int) {
	if len(script) > maxScript {
		r.unread = fmt.Sprintf("its script is longer than the limit of %d KiB", maxScript>>10)
		return
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(script), "")
	if err != nil {
		r.unread = "its script is not valid bash"
		if fault, ok := errors.AsType[syntax.ParseError](err); ok { // its text may quote a secret
			r.unread += fmt.Sprintf(" at line %d, column %d", fault.Pos.Line(), fault.Pos.Col())
		}
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok {
			var words []string
			for _, word := range call.Args {
				words = append(words, r.expand(word.Parts, arguments, false)...)
			}
			r.words(words, depth)
		}
		return r.unread == ""
	})
}

// expand removes quotes, and fills in the script's arguments. Only "$@" gives other than one word.
func (r *reader) expand(parts []syntax.WordPart, arguments []string, quoted bool) []string {
	var text strings.Builder
	for _, part := range parts {
		words := []string{unknown}
		switch part := part.(type) {
		case *syntax.Lit:
			words[0] = unescape(part.Value, quoted)
		case *syntax.SglQuoted:
			words[0] = part.Value
		case *syntax.DblQuoted:
			words = r.expand(part.Parts, arguments, true)
		case *syntax.ParamExp:
			if part.Param != nil {
				words = parameter(part.Param.Value, arguments)
			}
		}
		joined := strings.Join(words, " ")
		if !r.spend(len(joined)) {
			return nil
		} else if len(parts) == 1 {
			return words
		}
		text.WriteString(joined)
	}
	return []string{text.String()}
}

func parameter(name string, arguments []string) []string {
	switch at, err := strconv.Atoi(name); {
	case name == "SHELL":
		return []string{"sh"}
	case (name == "@" || name == "*") && len(arguments) > 0:
		return arguments[1:]
	case err == nil && at >= 0 && at < len(arguments):
		return arguments[at : at+1]
	}
	return []string{"$" + name}
}

func unescape(text string, quoted bool) string {
	var plain strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && (!quoted || strings.IndexByte("$`\"\\", text[i+1]) >= 0) {
			i++
		}
		plain.WriteByte(text[i])
	}
	return plain.String()
}
