package settings

import "github.com/sbx/sbx/internal/detachkeys"

// TerminalDetachKeys names the keys that leave an agent running.
const TerminalDetachKeys = "terminal.detachKeys"

func terminalDefinitions() []definition {
	return []definition{{
		key: TerminalDetachKeys, kind: kindString, fallback: detachkeys.Default,
		description: "Keys that leave an agent running and return to your shell, or none",
		check: func(value any) (any, error) {
			text, _ := value.(string)
			_, err := detachkeys.Parse(text)
			return text, err
		},
	}}
}
