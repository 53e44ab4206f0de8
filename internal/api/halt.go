package api

// Halted says what the stop button did.
type Halted struct {
	// Stopped names the sandboxes that were running.
	Stopped []string `json:"stopped"`
	// Failed holds, by name, why a sandbox could not be stopped. Its egress stays cut.
	Failed map[string]string `json:"failed"`
	// PausedDeployments holds the IDs of the schedules that would have started more.
	PausedDeployments []string `json:"paused_deployments"`
}
