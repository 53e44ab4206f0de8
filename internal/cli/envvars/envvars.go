// Package envvars gathers the variables of -e and --env-file. Any value may be
// a secret, so no error or warning repeats one.
package envvars

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/sbx/sbx/internal/hint"
)

const (
	maxFileSize = 1 << 20
	nameRule    = "a name has letters, digits and _, and does not start with a digit"
)

// variable is one assignment, or a bare name that takes the host's value.
type variable struct {
	name, value string
	bare        bool
	place       string
}

// Collect returns NAME=value entries, one for each name. A later file beats an
// earlier one, and flags beat files. A bare name that lookup does not know is
// left out with a warning.
func Collect(files, flags []string, lookup func(string) (string, bool)) (entries, warnings []string, err error) {
	var variables []variable
	for _, path := range files {
		read, err := readFile(path)
		if err != nil {
			return nil, nil, err
		}
		variables = append(variables, read...)
	}
	for i, flag := range flags {
		name, value, assigned := strings.Cut(flag, "=")
		place := fmt.Sprintf("-e number %d", i+1)
		if !validName(name) {
			return nil, nil, hint.With(fmt.Errorf("%s is not NAME or NAME=value", place), nameRule)
		}
		variables = append(variables, variable{name, value, !assigned, place})
	}
	position := map[string]int{}
	for _, v := range variables {
		if v.bare {
			var set bool
			if v.value, set = lookup(v.name); !set {
				warnings = append(warnings, unsetWarning(v))
				continue
			}
		}
		if !utf8.ValidString(v.value) || strings.ContainsRune(v.value, 0) {
			return nil, nil, hint.With(fmt.Errorf("%s: the value is not UTF-8 text", v.place), "encode it, for example with base64")
		}
		if _, seen := position[v.name]; !seen {
			position[v.name], entries = len(entries), append(entries, "")
		}
		entries[position[v.name]] = v.name + "=" + v.value
	}
	return entries, warnings, nil
}

func unsetWarning(v variable) string {
	// `-e $TOKEN` puts a secret where the name belongs.
	if v.name != strings.ToUpper(v.name) || strings.ContainsAny(v.name, "0123456789") && !strings.Contains(v.name, "_") {
		return v.place + " names a variable that is not set here, so it is left out"
	}
	return v.name + " is not set here, so it is left out"
}

func readFile(path string) ([]variable, error) {
	const next = "give --env-file a file of NAME=value lines"
	file, err := os.Open(path)
	if err != nil {
		return nil, hint.With(fmt.Errorf("read the env file: %w", err), next)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err == nil && len(data) > maxFileSize {
		err = errors.New(path + " is larger than 1 MiB")
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("read the env file: %w", err), next)
	}
	return parse(path, data)
}

func validName(name string) bool {
	for i, r := range name {
		letter := r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		if !letter && (i == 0 || r < '0' || r > '9') {
			return false
		}
	}
	return name != ""
}
