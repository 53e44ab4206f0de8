package api

import "time"

const (
	// ConsoleHeader marks the requests that `sbx console` passes on.
	ConsoleHeader = "Sbx-Console"
	// TerminalProtocol is the WebSocket subprotocol of a terminal.
	TerminalProtocol = "sbx-terminal"
	// KeyProtocol begins a second one, whose rest is the API key in unpadded base64url.
	KeyProtocol = "sbx-key."
)

// SecretName is all that a key or the console learns of a secret.
type SecretName struct {
	Name string `json:"name"`
	// Kind is api-key, oauth, custom, registry or proxy.
	Kind string `json:"kind"`
	// Sandbox is empty for a global secret.
	Sandbox   string    `json:"sandbox,omitempty"`
	UpdatedAt time.Time `json:"updated_at"`
}
