// Package detachkeys finds, in what the user types, the keys that leave an agent running.
package detachkeys

import (
	"fmt"
	"strings"

	"github.com/sbx/sbx/internal/hint"
)

// Default takes no key away from an agent: Ctrl-] reaches it unless d follows.
const Default = "ctrl-],d"

const controllable = `@abcdefghijklmnopqrstuvwxyz[\]^_`

// Keys are typed one after the other. Each is the byte that a plain terminal sends.
type Keys []byte

// Parse reads Docker's notation, such as "ctrl-p,ctrl-q", or "none".
func Parse(text string) (Keys, error) {
	if strings.EqualFold(text, "none") {
		return nil, nil
	}
	var keys Keys
	for name := range strings.SplitSeq(text, ",") {
		name = strings.TrimSpace(name)
		held, isControl := strings.CutPrefix(strings.ToLower(name), "ctrl-")
		switch {
		case isControl && len(held) == 1 && strings.Contains(controllable, held):
			keys = append(keys, held[0]&0x1f)
		case len(name) == 1 && ' ' < name[0] && name[0] <= '~':
			keys = append(keys, name[0])
		default:
			return nil, hint.With(fmt.Errorf("%.40q is not a key", name),
				`give keys with commas between, as in ctrl-p,ctrl-q, or none; a key is one character, or ctrl- and one of a-z @ [ \ ] ^ _`)
		}
	}
	return keys, nil
}

// String names the keys for people.
func (k Keys) String() string {
	names := make([]string, len(k))
	for i, key := range k {
		if names[i] = string(rune(key)); key < ' ' {
			names[i] = "Ctrl-" + string(rune(key|0x40))
		}
	}
	return strings.Join(names, " then ")
}
