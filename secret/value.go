package secret

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/textfile"
)

// MaxValueSize is the length of the longest value, in bytes.
const MaxValueSize = 16 << 10

// MaxLoginSize is the length of the longest value of [KindLogin], in bytes.
const MaxLoginSize = 64 << 10

const maxServiceLength = 64

// CheckService reports whether name can name a service. The error does not
// repeat the name, which may be a key typed in the wrong place.
func CheckService(name string) error {
	if !isWord(name) || len(name) > maxServiceLength {
		return hint.With(
			fmt.Errorf("a service's name is 1 to %d letters, digits, dots, hyphens or underscores, and starts with a letter or digit", maxServiceLength),
			"use the name that the kit declares, such as anthropic; give the value at the prompt or on standard input")
	}
	return nil
}

func isWord(text string) bool {
	return text != "" && strings.Contains(lettersAndDigits, text[:1]) && strings.Trim(text, lettersAndDigits+"._-") == ""
}

// CleanValue turns what came from a prompt, a pipe or a file into a value. It
// decodes UTF-16, and drops a byte order mark and surrounding white space. It
// refuses what is empty, has several lines or control characters, or is longer
// than [MaxValueSize]. Errors never hold any of the input.
func CleanValue(raw []byte) (string, error) {
	if len(raw) > 4*MaxValueSize {
		return "", errTooLong()
	}
	text, err := textfile.Decode(raw)
	if err != nil {
		return "", errNotText()
	}
	value := strings.TrimFunc(string(text), func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
	if err := checkValue(value); err != nil {
		return "", err
	}
	return value, nil
}

func checkValue(value string) error {
	switch {
	case strings.TrimSpace(value) == "":
		return hint.With(errors.New("the secret is empty"), "check that the variable or command that supplies it has a value")
	case len(value) > MaxValueSize:
		return errTooLong()
	case strings.ContainsAny(value, "\r\n"):
		return hint.With(errors.New("the secret has more than one line"), "give the key alone, on one line")
	case strings.ContainsRune(value, utf8.RuneError):
		return errNotText()
	case strings.ContainsFunc(value, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }):
		return hint.With(errors.New("the secret holds a control or invisible character"), "copy the key again, as plain text")
	}
	return nil
}

func checkLogin(value string) error {
	if value == "" || len(value) > MaxLoginSize || !utf8.ValidString(value) {
		return fmt.Errorf("a login must be UTF-8 text of 1 byte to %d KiB", MaxLoginSize>>10)
	}
	return nil
}

func errTooLong() error {
	return hint.With(fmt.Errorf("the secret is longer than %d KiB", MaxValueSize>>10), "give the key alone, not a file that holds it")
}

func errNotText() error {
	return hint.With(errors.New("the secret is not UTF-8 or UTF-16 text"), "give the key as plain text")
}
