package api

import (
	"context"
	"net/http"
)

// HealthRequest asks the daemon to look itself over.
type HealthRequest struct {
	// Caller, if set, has its back end tried, and searched for leftovers, beside the sandboxes' own engines.
	Caller *Caller `json:"caller,omitempty"`
}

// Health is what only the daemon can tell `sbx diagnose`. It holds no secret.
type Health struct {
	// Address is that of the caller's back end, unless BackendError says why it cannot be used.
	Address      string `json:"address,omitempty"`
	BackendError *Error `json:"backend_error,omitempty"`
	// BackendNote describes a limit that this host puts on it.
	BackendNote string          `json:"backend_note,omitempty"`
	Sandboxes   []SandboxHealth `json:"sandboxes"`
	// Leftovers are on an engine or in the state folder, and not in the database.
	Leftovers []Leftover `json:"leftovers,omitempty"`
	// Unfinished names the sandboxes whose removal is still to be completed.
	Unfinished []string `json:"unfinished,omitempty"`
	// EngineErrors come from engines that could not be searched.
	EngineErrors []*Error     `json:"engine_errors,omitempty"`
	Secrets      SecretHealth `json:"secrets"`
}

// SandboxHealth is a sandbox and, if it is running, its guest.
type SandboxHealth struct {
	Sandbox
	GuestError *Error `json:"guest_error,omitempty"`
	// Uncaptured says why programs that know no proxy have no network. It is untrusted.
	Uncaptured string `json:"uncaptured,omitempty"`
}

// Leftover is what remains of a sandbox that the database does not know.
type Leftover struct {
	ID string `json:"id"`
	// Name, Backend and Engine, which describes the place, are set if a back end has it under this home's label.
	Backend string `json:"backend,omitempty"`
	Name    string `json:"name,omitempty"`
	Engine  string `json:"engine,omitempty"`
	Folder  string `json:"folder,omitempty"`
}

// SecretHealth says whether the stored secrets can be read.
type SecretHealth struct {
	// Store is keyring, file, or "" while it is empty.
	Store string `json:"store"`
	Read  int    `json:"read"`
	// Fetched counts those that come from a command or a reference, which are not tried.
	Fetched int      `json:"fetched"`
	Errors  []*Error `json:"errors,omitempty"`
}

// Health compares the state with the engines, and tries each guest and secret.
func (c *Client) Health(ctx context.Context, request HealthRequest) (Health, error) {
	return call[Health](ctx, c, http.MethodPost, "/v1/health", request)
}
