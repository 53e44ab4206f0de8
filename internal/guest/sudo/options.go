//go:build linux

package sudo

import (
	"fmt"
	"slices"
	"strings"
)

// options is a command line of sudo's.
type options struct {
	user, group, dir string
	login, shell     bool
	keepAll, setHome bool
	// onlyAsks is for the options that run nothing.
	onlyAsks bool
	// keep names variables, and set has NAME=value.
	keep, set []string
	command   []string
}

func shortNames() map[string]byte {
	return map[string]byte{
		"user": 'u', "group": 'g', "chdir": 'D', "prompt": 'p', "login": 'i', "shell": 's', "preserve-env": 'E', "set-home": 'H', "askpass": 'A',
		"non-interactive": 'n', "stdin": 'S', "reset-timestamp": 'k', "remove-timestamp": 'K', "validate": 'v', "list": 'l', "version": 'V',
	}
}

func parse(arguments []string) (o options, err error) {
	for len(arguments) > 0 && err == nil {
		word := arguments[0]
		if name, _, assigns := strings.Cut(word, "="); !strings.HasPrefix(word, "-") || word == "-" {
			if !assigns || name == "" || strings.Contains(name, "/") {
				break
			}
			o.set, arguments = append(o.set, word), arguments[1:]
			continue
		}
		if arguments = arguments[1:]; word == "--" {
			break
		}
		arguments, err = o.read(word, arguments)
	}
	o.command = arguments
	return o, err
}

// read takes one word of options, and its value from the rest if need be.
func (o *options) read(word string, rest []string) ([]string, error) {
	unknown := fmt.Errorf("this sandbox's sudo is a stand-in, and has no option %.40q; it knows -u, -g, -E, -H, -i, -s, -D, -n and -v", word)
	values := map[byte]*string{'u': &o.user, 'g': &o.group, 'D': &o.dir, 'p': new(string)}
	letters := word[1:]
	if long, isLong := strings.CutPrefix(word, "--"); isLong {
		name, value, hasValue := strings.Cut(long, "=")
		letter, known := shortNames()[name]
		switch {
		case letter == 'E' && hasValue:
			o.keep = append(o.keep, strings.Split(value, ",")...)
			return rest, nil
		case !known, hasValue && (values[letter] == nil || value == ""):
			return nil, unknown
		}
		letters = string(letter) + value
	}
	switches := map[byte]*bool{
		'i': &o.login, 's': &o.shell, 'E': &o.keepAll, 'H': &o.setHome, 'v': &o.onlyAsks, 'l': &o.onlyAsks, 'V': &o.onlyAsks, 'K': &o.onlyAsks,
		'n': new(bool), 'S': new(bool), 'k': new(bool), 'A': new(bool),
	}
	for i := range len(letters) {
		switch value, set := values[letters[i]], switches[letters[i]]; {
		case set != nil:
			*set = true
		case value == nil:
			return nil, unknown
		case i+1 < len(letters):
			*value = letters[i+1:]
			return rest, nil
		case len(rest) == 0:
			return nil, fmt.Errorf("the option %s needs a value", word)
		default:
			*value = rest[0]
			return rest[1:], nil
		}
	}
	return rest, nil
}

// environment returns what the command gets of the caller's variables.
func (o options) environment(callers, alwaysKept []string) (kept []string) {
	for _, variable := range callers {
		switch name, _, _ := strings.Cut(variable, "="); {
		case slices.Contains(o.keep, name):
		case slices.Contains([]string{"USER", "LOGNAME", "SHELL", "PATH"}, name), name == "HOME" && (o.setHome || o.login):
			continue
		case !o.keepAll && !slices.Contains(alwaysKept, name) && !strings.HasPrefix(name, "LC_"):
			continue
		}
		kept = append(kept, variable)
	}
	return append(kept, o.set...)
}

// inShell returns the command for -i and -s. As in sudo, the shell expands variables and nothing else.
func (o options) inShell(shell string) []string {
	command := []string{shell}
	if o.login {
		command = append(command, "-l")
	}
	if len(o.command) == 0 {
		return command
	}
	var script []byte
	for _, word := range o.command {
		if word == "" {
			script = append(script, "''"...)
		}
		for _, c := range []byte(word) {
			if c < 0x80 && !strings.ContainsRune("_-$", rune(c)) && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') {
				script = append(script, '\\')
			}
			script = append(script, c)
		}
		script = append(script, ' ')
	}
	return append(command, "-c", string(script))
}
