package secret

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sbx/sbx/internal/hint"
)

// Kind is what a secret is for. Secrets of different kinds may share a name.
type Kind string

const (
	// KindAPIKey is a key for a service that a kit declares.
	KindAPIKey Kind = ""
	// KindLogin is what signing in to a service gave. The store does not read it.
	KindLogin Kind = "login"
	// KindCustom is a value that stands behind a placeholder; see [Custom].
	KindCustom Kind = "custom"
	// KindProxy is the password of an upstream proxy.
	KindProxy Kind = "proxy"
	// KindRegistry is the password for an OCI registry; see [Registry].
	KindRegistry Kind = "registry"
	// KindMCP is all the credentials of an MCP server, as a text like that of [KindLogin].
	KindMCP Kind = "mcp"
)

// Key names a secret.
type Key struct {
	// Scope is a sandbox's ID, or "" for a secret that all sandboxes share.
	Scope string
	// Service is any name that [CheckService] accepts.
	Service string
	Kind    Kind
}

// Entry describes a secret without its value.
type Entry struct {
	Key
	UpdatedAt time.Time
	// Source is "command" or "ref" for a secret that has a [Source], else "".
	Source string
	// Refresh is that of the source.
	Refresh time.Duration
	// Custom is set for [KindCustom].
	Custom Custom
	// Registry is set for [KindRegistry].
	Registry Registry
}

// Name is how messages refer to the secret.
func (e Entry) Name() string { return cmp.Or(e.Custom.Variable, e.Registry.Host, e.Service) }

func (e Entry) nextStep() string {
	switch e.Kind {
	case KindLogin:
		return "run `sbx secret rm " + e.Service + "` and sign in again"
	case KindCustom:
		return "store it again with: sbx secret set-custom"
	case KindMCP:
		return "remove the server, and register it again with: sbx mcp add " + e.Service
	case KindProxy:
		return "store it again with: sbx secret set --proxy URL"
	case KindRegistry:
		return "store it again with: sbx secret set --registry " + e.Registry.Host
	default:
		return "store it again with: sbx secret set " + e.Service
	}
}

// readError means that a stored value cannot be read.
type readError struct {
	entry Entry
	store string
	cause error
}

func (e *readError) Error() string {
	return fmt.Sprintf("read the secret for %s from the %s store: %v", e.entry.Name(), e.store, e.cause)
}

func (e *readError) Unwrap() error { return e.cause }

func (e *readError) Hint() string { return cmp.Or(hint.Of(e.cause), e.entry.nextStep()) }

// Public is what a sandbox may be told.
func (e *readError) Public() string {
	return fmt.Sprintf("the secret for %s cannot be read; on the host, unlock the keyring or %s", e.entry.Name(), e.entry.nextStep())
}
