package managed

import (
	"cmp"
	"encoding/json"
	"time"
)

const (
	maxDeploymentName, maxDeploymentDescription = 255, 2048
	maxDeploymentEvents                         = 50
	defaultRunTimeout, maxRunTimeout            = 3600, 7 * 24 * 3600
	maxRetries                                  = 10
)

// DeploymentRequest creates or updates a deployment.
type DeploymentRequest struct {
	Name          *string            `json:"name,omitempty"`
	Description   json.RawMessage    `json:"description,omitempty"`
	Metadata      map[string]*string `json:"metadata,omitempty"`
	Agent         json.RawMessage    `json:"agent,omitempty"`
	EnvironmentID json.RawMessage    `json:"environment_id,omitempty"`
	InitialEvents json.RawMessage    `json:"initial_events,omitempty"`
	Resources     json.RawMessage    `json:"resources,omitempty"`
	VaultIDs      json.RawMessage    `json:"vault_ids,omitempty"`
	AsyncTools    json.RawMessage    `json:"async_tools,omitempty"`
	Budget        json.RawMessage    `json:"budget,omitempty"`
	Schedule      json.RawMessage    `json:"schedule,omitempty"`
	// TimeoutSeconds and Retries go back to their defaults with null.
	TimeoutSeconds json.RawMessage `json:"timeout_seconds,omitempty"`
	Retries        json.RawMessage `json:"retries,omitempty"`
	Paused         *bool           `json:"paused,omitempty"`
}

// sessionRequest has what was given of the fields that go into a plan. A cleared list is empty, and not nil.
func (in DeploymentRequest) sessionRequest() (request SessionRequest, err error) {
	request = SessionRequest{Agent: in.Agent, AsyncTools: in.AsyncTools, Budget: in.Budget}
	err = cmp.Or(patch("environment_id", in.EnvironmentID, &request.EnvironmentID), patch("initial_events", in.InitialEvents, &request.InitialEvents),
		patch("resources", in.Resources, &request.Resources), patch("vault_ids", in.VaultIDs, &request.VaultIDs))
	switch events := len(request.InitialEvents); {
	case err != nil:
		return request, err
	case given(in.Agent) && isNull(in.Agent):
		return request, invalid("agent", "it is required")
	case given(in.EnvironmentID) && request.EnvironmentID == "":
		return request, invalid("environment_id", "it is required")
	case given(in.InitialEvents) && (events == 0 || events > maxDeploymentEvents):
		return request, invalid("initial_events", "give 1 to %d events", maxDeploymentEvents)
	}
	if given(in.Resources) && request.Resources == nil {
		request.Resources = []json.RawMessage{}
	}
	if given(in.VaultIDs) && request.VaultIDs == nil {
		request.VaultIDs = []string{}
	}
	return request, nil
}

// apply takes the fields that are the deployment's own.
func (d *storedDeployment) apply(in DeploymentRequest, at time.Time) (err error) {
	d.Name, d.UpdatedAt = *cmp.Or(in.Name, &d.Name), now()
	d.Metadata, err = d.Metadata.patched(in.Metadata)
	timeout := &d.TimeoutSeconds
	if err := cmp.Or(err, patch("description", in.Description, &d.Description), patch("timeout_seconds", in.TimeoutSeconds, &timeout),
		patch("retries", in.Retries, &d.Retries), d.applySchedule(in.Schedule, at)); err != nil {
		return err
	}
	if d.TimeoutSeconds = *cmp.Or(timeout, new(defaultRunTimeout)); d.TimeoutSeconds < 1 || d.TimeoutSeconds > maxRunTimeout {
		return invalid("timeout_seconds", "it is a number from 1 to %d", maxRunTimeout)
	}
	if d.Retries < 0 || d.Retries > maxRetries {
		return invalid("retries", "it is a number from 0 to %d", maxRetries)
	}
	description := *cmp.Or(d.Description, new(""))
	if description == "" {
		d.Description = nil
	}
	return cmp.Or(checkText("name", d.Name, 1, maxDeploymentName), checkText("description", description, 0, maxDeploymentDescription))
}

func (d *storedDeployment) applySchedule(raw json.RawMessage, at time.Time) error {
	var sent ScheduleRequest
	switch err := patch("schedule", raw, &sent); {
	case err != nil || !given(raw):
		return err
	case isNull(raw):
		d.Schedule = nil
		return nil
	case d.Schedule != nil && d.Schedule.ScheduleRequest == sent: // a run that is just due stays so
		return nil
	}
	times, err := sent.parse()
	if err == nil && times.next(at).IsZero() {
		err = invalid("schedule.expression", "no date in the next five years matches it; check the day and the month")
	}
	d.Schedule, d.Settled = &Schedule{ScheduleRequest: sent}, at
	return err
}
