package managed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/sbx/sbx/internal/session"
)

const maxSessionVaults, maxTitle = 50, 500

// SessionRequest creates a session.
type SessionRequest struct {
	// Agent is an ID, a reference to a version, or that with overrides.
	Agent         json.RawMessage    `json:"agent"`
	EnvironmentID string             `json:"environment_id"`
	InitialEvents []json.RawMessage  `json:"initial_events,omitempty"`
	Resources     []json.RawMessage  `json:"resources,omitempty"`
	VaultIDs      []string           `json:"vault_ids,omitempty"`
	Title         *string            `json:"title,omitempty"`
	Metadata      map[string]*string `json:"metadata,omitempty"`
	// AsyncTools may only be disabled, and Budget only null.
	AsyncTools json.RawMessage `json:"async_tools,omitempty"`
	Budget     json.RawMessage `json:"budget,omitempty"`
}

// SessionPlan is a checked request, from which any number of sessions can start. It holds no secret.
type SessionPlan struct {
	// Owner is the scope that holds its repositories' tokens.
	Owner         string            `json:"owner"`
	Agent         SessionAgent      `json:"agent"`
	EnvironmentID string            `json:"environment_id"`
	InitialEvents []json.RawMessage `json:"initial_events"`
	Resources     []storedResource  `json:"resources"`
	VaultIDs      []string          `json:"vault_ids"`
	Title         *string           `json:"title"`
	Metadata      Metadata          `json:"metadata"`
}

func (p SessionPlan) resourceConfigs() (configs []Resource) {
	for _, stored := range p.Resources {
		configs = append(configs, stored.Resource)
	}
	return configs
}

// planSession stores the repositories' tokens in the owner's scope, which its caller deletes.
func (s *Service) planSession(ctx context.Context, owner string, request SessionRequest) (SessionPlan, error) {
	if isNull(request.Agent) {
		return SessionPlan{}, invalid("agent", "it is required")
	}
	return s.replanSession(ctx, owner, SessionPlan{}, request)
}

// replanSession replaces what the request gives. After a refusal, the old plan's tokens are as they were.
func (s *Service) replanSession(ctx context.Context, owner string, p SessionPlan, request SessionRequest) (_ SessionPlan, err error) {
	p.Owner, p.EnvironmentID, p.Title = owner, cmp.Or(request.EnvironmentID, p.EnvironmentID), cmp.Or(request.Title, p.Title)
	p.Metadata, err = p.Metadata.patched(request.Metadata)
	err = cmp.Or(err, checkUnsupported(request.AsyncTools, request.Budget), checkText("environment_id", p.EnvironmentID, 1, 100),
		checkText("title", *cmp.Or(p.Title, new("")), 0, maxTitle))
	if err == nil && !isNull(request.Agent) {
		p.Agent, err = s.resolveAgent(ctx, "agent", request.Agent)
	}
	if err != nil {
		return p, withCode(err, "agent_not_found")
	}
	if request.VaultIDs != nil {
		if p.VaultIDs = request.VaultIDs; len(p.VaultIDs) > maxSessionVaults {
			return p, invalid("vault_ids", "it has more than the limit of %d vaults", maxSessionVaults)
		}
	}
	if request.InitialEvents != nil {
		p.InitialEvents = request.InitialEvents
	}
	oldResources := p.Resources
	if request.Resources != nil {
		if p.Resources, err = readResources(request.Resources); err != nil {
			return p, err
		}
	}
	if _, _, err := s.checkPlan(ctx, p); err != nil || request.Resources == nil {
		return p, err
	}
	return p, s.replaceTokens(owner, oldResources, p.Resources)
}

func checkUnsupported(asyncTools, budget json.RawMessage) error {
	var async session.Tag
	if err := patch("async_tools", asyncTools, &async); err != nil {
		return err
	} else if !isNull(asyncTools) && async.Type != "disabled" {
		return invalid("async_tools", "the kits' agents wait for each tool, so it can only be disabled")
	} else if !isNull(budget) {
		return invalid("budget", "sbx knows no prices, so it cannot keep to one; bound a deployment with timeout_seconds")
	}
	return nil
}

// withCode says which thing was not found.
func withCode(err error, code string) error {
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Status == http.StatusNotFound && refusal.Code == "" {
		return &Error{Status: refusal.Status, Message: refusal.Message, Code: code}
	}
	return err
}

// checkPlan looks at all that may have changed since the plan was made, and returns the session that would start.
func (s *Service) checkPlan(ctx context.Context, p SessionPlan) (record storedSession, first []session.Input, err error) {
	agent, err := s.agentAt(ctx, p.Agent.ID, 0)
	if err = cmp.Or(withCode(err, "agent_not_found"), agent.checkLive()); err != nil {
		return record, nil, err
	}
	record = storedSession{Agent: p.Agent, Title: p.Title, VaultIDs: append([]string{}, p.VaultIDs...), Resources: slices.Clone(p.Resources)}
	if record.Environment, err = s.liveEnvironment(ctx, p.EnvironmentID); err != nil {
		return record, nil, withCode(err, "environment_not_found")
	}
	if err := cmp.Or(s.checkVaults(ctx, "vault_ids", p.VaultIDs), s.resolveResources(ctx, record.Resources)); err != nil {
		return record, nil, err
	}
	spec, err := s.sandboxSpec(ctx, record)
	if err != nil {
		return record, nil, err
	}
	composed, err := s.host.CheckKits(ctx, spec.Kits, spec.KitArgs)
	if err != nil {
		return record, nil, invalidBecause("environment_id", err)
	}
	record.Adapter = session.AdapterFor(composed.Command(false, nil))
	first, err = s.readEvents(ctx, "initial_events", record.Adapter, p.InitialEvents)
	if at := slices.IndexFunc(first, func(in session.Input) bool { return in.Type != session.UserMessage }); err == nil && at >= 0 {
		err = invalid(item("initial_events", at)+".type", "a session can only begin with %s", session.UserMessage)
	}
	return record, first, err
}
