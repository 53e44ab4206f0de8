// Package argument checks the args block that kits and environment files share.
package argument

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sbx/sbx/internal/placeholder"
)

// Limits on a value and on a pattern.
const (
	maxValueBytes   = 64 << 10
	maxPatternBytes = 1024
)

// Declaration says which values an argument takes.
type Declaration struct {
	Default     *string  `json:"default,omitzero"`
	Required    bool     `json:"required,omitzero"`
	Description string   `json:"description,omitzero"`
	Enum        []string `json:"enum,omitzero"`
	Pattern     string   `json:"pattern,omitzero"`
}

// Ask says that the argument has no value, and how the flag gives it one.
func (d Declaration) Ask(flag, name string) string {
	message := "needs a value"
	if description := strings.Join(strings.Fields(d.Description), " "); description != "" {
		message += fmt.Sprintf(" (%.300s)", description)
	}
	message += "; pass " + flag + " " + name + "=VALUE"
	if len(d.Enum) > 0 {
		message += fmt.Sprintf(", with one of %.300s", strings.Join(d.Enum, ", "))
	}
	return message
}

// Check reports each mistake with what to add to the declaration's field, such
// as ".pattern". The result says why a value is not acceptable, or returns "".
func (d Declaration) Check(name string, report func(suffix, message string)) (refusal func(value string) string) {
	if !placeholder.IsName(name) {
		report("", `an argument's name holds letters, digits, "_" and "-", and starts with a letter or "_"`)
	}
	if (d.Default != nil) == d.Required {
		report("", "needs exactly one of default and required: true")
	}
	if d.Pattern != "" && len(d.Enum) > 0 {
		report(".pattern", "cannot be combined with enum; keep one of the two")
	}
	pattern, err := d.compile()
	if err != nil {
		report(".pattern", err.Error())
	}
	return func(value string) string {
		switch {
		case len(value) > maxValueBytes:
			return fmt.Sprintf("is longer than %d KiB", maxValueBytes>>10)
		case !utf8.ValidString(value) || strings.ContainsRune(value, 0):
			return "is not UTF-8 text"
		case len(d.Enum) > 0 && !slices.Contains(d.Enum, value):
			return fmt.Sprintf("is not one of %.300s", strings.Join(d.Enum, ", "))
		case pattern != nil && !slices.Equal(pattern.FindStringIndex(value), []int{0, len(value)}):
			return "does not match the whole pattern " + d.Pattern
		}
		return ""
	}
}

func (d Declaration) compile() (*regexp.Regexp, error) {
	if d.Pattern == "" {
		return nil, nil
	}
	if len(d.Pattern) > maxPatternBytes {
		return nil, fmt.Errorf("is longer than %d bytes", maxPatternBytes)
	}
	pattern, err := regexp.Compile(d.Pattern)
	if err != nil {
		return nil, err
	}
	pattern.Longest()
	return pattern, nil
}
