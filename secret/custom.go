package secret

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
)

const (
	randomMark      = "{rand}"
	randomLength    = 26 // of rand.Text
	defaultTemplate = "sbx-cs-" + randomMark

	minPlaceholder = 16
	maxPlaceholder = 512
	maxHosts       = 256
	maxVariable    = 128

	lettersAndDigits = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
)

// Custom describes a secret that no kit declares. A sandbox holds the
// placeholder, which is swapped for the value in requests to the hosts.
type Custom struct {
	// Hosts are network patterns. The store does not parse them.
	Hosts []string `json:"hosts"`
	// Variable, if set, holds the placeholder inside sandboxes.
	Variable    string `json:"variable,omitempty"`
	Placeholder string `json:"placeholder"`
}

// Check reports whether c can be stored. Errors repeat none of it, since any
// field may be a key typed in the wrong place.
func (c Custom) Check() error {
	switch {
	case len(c.Hosts) == 0 || len(c.Hosts) > maxHosts:
		return hint.With(fmt.Errorf("a custom secret needs 1 to %d hosts", maxHosts), "name each with --host")
	case c.Variable != "" && !isVariable(c.Variable):
		return hint.With(fmt.Errorf("a variable's name is up to %d letters, digits or underscores, and does not start with a digit", maxVariable),
			"give --env the name alone, such as ACME_TOKEN")
	case len(c.Placeholder) < minPlaceholder || len(c.Placeholder) > maxPlaceholder:
		return hint.With(fmt.Errorf("a placeholder is %d to %d characters long, so that it does not occur by chance", minPlaceholder, maxPlaceholder),
			"let sbx fill it out, as in --placeholder 'sk-{rand}'")
	case strings.Trim(c.Placeholder, lettersAndDigits+"-._~") != "":
		// Clients escape other characters, after which the placeholder is no longer found.
		return hint.With(errors.New("a placeholder holds only letters, digits, {rand} and the characters - . _ ~"), "write it like 'sk-{rand}'")
	}
	return nil
}

func isVariable(name string) bool {
	return len(name) <= maxVariable && strings.Trim(name, lettersAndDigits+"_") == "" && (name[0] < '0' || name[0] > '9')
}

// Placeholder fills each {rand} in a template with 26 random letters and
// digits; "" means "sbx-cs-{rand}". It keeps current instead, which running
// processes may hold, if that fits the template or there is no template.
func Placeholder(template, current string) string {
	if current != "" && (template == "" || fitsTemplate(template, current)) {
		return current
	}
	filled := cmp.Or(template, defaultTemplate)
	for range strings.Count(filled, randomMark) {
		filled = strings.Replace(filled, randomMark, strings.ToLower(rand.Text()[:randomLength]), 1)
	}
	return filled
}

func fitsTemplate(template, text string) bool {
	for i, fixed := range strings.Split(template, randomMark) {
		if i > 0 {
			if len(text) < randomLength || strings.Trim(text[:randomLength], lettersAndDigits) != "" {
				return false
			}
			text = text[randomLength:]
		}
		var found bool
		if text, found = strings.CutPrefix(text, fixed); !found {
			return false
		}
	}
	return text == ""
}

// CustomFor lists the custom secrets in force in a sandbox: its own, those of
// the shared scopes, and the global ones. Of two that share a variable or a
// placeholder, it has the first.
func (s *Store) CustomFor(sandboxID string, shared ...string) ([]Entry, error) {
	x, err := s.index.Current()
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, scope := range slices.Compact(slices.Concat([]string{sandboxID}, shared, []string{""})) {
		for _, entry := range x.Secrets {
			beats := func(own Entry) bool {
				return own.Custom.Placeholder == entry.Custom.Placeholder || own.Custom.Variable != "" && own.Custom.Variable == entry.Custom.Variable
			}
			if entry.Kind == KindCustom && entry.Scope == scope && !slices.ContainsFunc(entries, beats) {
				entries = append(entries, entry.describe())
			}
		}
	}
	return entries, nil
}
