package vault

import (
	"errors"
	"fmt"
	"strings"
)

// Split spreads a long value over several entries of a vault that takes only
// short ones. An entry longer than Size ends in a mark, and says that another
// follows; so a short value is stored as it is.
type Split struct {
	Vault Vault
	Size  int
}

const continued = "+"

func partName(name string, part int) string {
	if part == 0 {
		return name
	}
	return fmt.Sprint(name, ".", part)
}

// Put implements [Vault].
func (s Split) Put(name, value string) error {
	for part := 0; ; part++ {
		if len(value) <= s.Size {
			return s.Vault.Put(partName(name, part), value)
		}
		if err := s.Vault.Put(partName(name, part), value[:s.Size]+continued); err != nil {
			return err
		}
		value = value[s.Size:]
	}
}

// Get implements [Vault].
func (s Split) Get(name string) (string, error) {
	parts, err := s.parts(name)
	if err != nil {
		return "", err
	}
	return strings.Join(parts, ""), nil
}

// Remove implements [Vault]. It goes backwards, so that what an interruption
// leaves can still be found.
func (s Split) Remove(name string) error {
	parts, err := s.parts(name)
	if err != nil && !errors.Is(err, ErrMissing) {
		return err
	}
	for part := len(parts) - 1; part >= 0; part-- {
		if err := s.Vault.Remove(partName(name, part)); err != nil {
			return err
		}
	}
	return nil
}

// parts returns, with any error, the parts before it.
func (s Split) parts(name string) ([]string, error) {
	var parts []string
	for {
		text, err := s.Vault.Get(partName(name, len(parts)))
		if err != nil {
			return parts, err
		}
		if len(text) <= s.Size {
			return append(parts, text), nil
		}
		parts = append(parts, text[:s.Size])
	}
}
