package sandbox

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/sbx/sbx/internal/hint"
)

const maxNameLength = 63

// CheckName reports why name cannot name a sandbox. A name is also a host name.
func CheckName(name string) error {
	if err := nameProblem(name); err != nil {
		return hint.With(fmt.Errorf("invalid sandbox name %q: %w", name, err),
			"choose a name such as --name my-project")
	}
	return nil
}

func nameProblem(name string) error {
	switch {
	case strings.EqualFold(name, "default"):
		return errors.New("it is reserved")
	case strings.ContainsFunc(name, func(r rune) bool { return !alphanumeric(r) && r != '-' && r != '.' }):
		return errors.New("use only ASCII letters, digits, '-' and '.'")
	case len(name) < 2 || len(name) > maxNameLength:
		return fmt.Errorf("use 2 to %d characters", maxNameLength)
	}
	for part := range strings.SplitSeq(name, ".") {
		if part == "" || strings.Trim(part, "-") != part {
			return errors.New("each part between dots must start and end with a letter or digit")
		}
	}
	return nil
}

// DefaultName returns a valid name made of the agent's and the workspace
// folder's. Attempts after the first add their number, for when a name is taken.
func DefaultName(agent, workspace string, attempt int) string {
	folder := ""
	if workspace != "" {
		folder = tidyName(filepath.Base(workspace))
	}
	if folder == "" {
		folder = "sandbox"
	}
	suffix := ""
	if attempt > 1 {
		suffix = "-" + strconv.Itoa(attempt)
	}
	name := tidyName(agent + "-" + folder)
	return tidyName(name[:min(len(name), maxNameLength-len(suffix))]) + suffix
}

// tidyName drops accents and turns each run of other characters into a dash.
func tidyName(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return r
	}, norm.NFD.String(text))
	var parts []string
	for part := range strings.SplitSeq(text, ".") {
		words := strings.FieldsFunc(part, func(r rune) bool { return !alphanumeric(r) && r != '-' })
		if part = strings.Trim(strings.Join(words, "-"), "-"); part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ".")
}

func alphanumeric(r rune) bool {
	return r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
}
