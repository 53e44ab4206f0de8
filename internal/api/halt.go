package api

import (
	"context"
	"net/http"
)

// Halted says what the stop button did.
type Halted struct {
	// Stopped names the sandboxes that were running.
	Stopped []string `json:"stopped"`
	// Failed holds, by name, why a sandbox could not be stopped. Its egress stays cut.
	Failed map[string]string `json:"failed"`
	// PausedDeployments holds the IDs of the schedules that would have started more.
	PausedDeployments []string `json:"paused_deployments"`
	// MemoryChanges counts those that still wait for review. They have no effect, and a denial would destroy them.
	MemoryChanges int `json:"memory_changes"`
}

// StopAll presses the stop button.
func (c *Client) StopAll(ctx context.Context) (Halted, error) {
	return call[Halted](ctx, c, http.MethodPost, "/v1/stop-all", nil)
}
