package managed

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/sbx/sbx/kit"
)

// Agent is one version of an agent.
type Agent struct {
	Object
	Version int `json:"version"`
	AgentSettings
	// Kits holds references: the agent's kit, then the mixins.
	Kits    []string          `json:"kits"`
	KitArgs map[string]string `json:"kit_args"`
	// KitDigests identifies, by reference, the bytes of each kit that is not built in.
	KitDigests map[string]string `json:"kit_digests"`
}

// AgentRequest creates or updates an agent. An update keeps what it leaves out.
type AgentRequest struct {
	Name              json.RawMessage `json:"name,omitempty"`
	Description       json.RawMessage `json:"description,omitempty"`
	ExecutionIdentity json.RawMessage `json:"execution_identity,omitempty"`
	Multiagent        json.RawMessage `json:"multiagent,omitempty"`
	AgentOverrides
	Metadata map[string]*string `json:"metadata,omitempty"`
	// Version, in an update, must be the latest one.
	Version *int            `json:"version,omitempty"`
	Kits    json.RawMessage `json:"kits,omitempty"`
	KitArgs json.RawMessage `json:"kit_args,omitempty"`
	// KitSources gives the bytes of references in Kits, which are then not loaded.
	KitSources map[string]kit.Source `json:"kit_sources,omitempty"`
}

type agentRecord struct {
	Agent
	// Stored gives the key of each reference's bytes. A built-in kit has none.
	Stored map[string]string `json:"stored"`
}

// agents has each agent's latest version, and agentVersions all of them.
func (s *Service) agents() table[agentRecord]        { return table[agentRecord]{s, "agent"} }
func (s *Service) agentVersions() table[agentRecord] { return table[agentRecord]{s, "agent version"} }

func versionID(id string, version int) string { return id + "@" + strconv.Itoa(version) }

func agentRoutes() []Route {
	return []Route{
		answerBody("POST /v1/agents", "Create an agent from kits; with ?dry_run=true, only check it", (*Service).createAgent),
		answer("GET /v1/agents", "List agents", (*Service).listAgents),
		answer("GET /v1/agents/{id}", "Get an agent, or one of its versions", (*Service).getAgent),
		answerBody("POST /v1/agents/{id}", "Update an agent, as a new version if anything changes; takes ?dry_run=true", (*Service).updateAgent),
		answer("POST /v1/agents/{id}/archive", "Archive an agent; its sessions go on", (*Service).archiveAgent),
		answer("GET /v1/agents/{id}/versions", "List an agent's versions", (*Service).listAgentVersions),
		deploymentCheckRoute(),
	}
}

func (s *Service) createAgent(r *http.Request, body AgentRequest) (Agent, error) {
	dryRun, err := readFlag(r, "dry_run")
	if err != nil {
		return Agent{}, err
	}
	if body.Version != nil {
		return Agent{}, invalid("version", "only an update has one")
	}
	object, _ := newObject("agent", "agent", nil)
	record, sources, err := s.revise(r.Context(), agentRecord{Agent: Agent{Object: object, Version: 1}}, body)
	if err != nil || dryRun {
		return record.Agent, err
	}
	if err := s.addAgentVersion(r.Context(), record, sources); err != nil {
		return Agent{}, err
	}
	return record.Agent, s.agents().add(r.Context(), "", record.ID, record.CreatedAt, record)
}

func (s *Service) updateAgent(r *http.Request, body AgentRequest) (Agent, error) {
	dryRun, err := readFlag(r, "dry_run")
	if err != nil {
		return Agent{}, err
	}
	if body.Version != nil && *body.Version < 1 {
		return Agent{}, invalid("version", "it is at least 1")
	}
	// Kits load outside the lock, so another update may win; this one then starts over.
	for ctx := r.Context(); ; {
		old, err := s.agents().get(ctx, r.PathValue("id"))
		if err == nil {
			err = old.checkLive()
		}
		if err != nil {
			return Agent{}, err
		}
		if body.Version != nil && *body.Version != old.Version {
			return Agent{}, conflict("version: the agent is at version %d, not %d; get it again and repeat the update", old.Version, *body.Version)
		}
		next, sources, err := s.revise(ctx, old, body)
		if err != nil || sameJSON(old, next) {
			return old.Agent, err
		}
		if next.Version, next.UpdatedAt = old.Version+1, now(); dryRun {
			return next.Agent, nil
		}
		overtaken := false
		_, err = s.agents().change(ctx, old.ID, func(latest *agentRecord) error {
			if overtaken = latest.Version != old.Version || latest.isArchived(); overtaken {
				return nil
			}
			*latest = next
			return s.addAgentVersion(ctx, next, sources)
		})
		if err != nil || !overtaken {
			return next.Agent, err
		}
	}
}

func sameJSON(a, b any) bool {
	first, _ := json.Marshal(a) // both were decoded from JSON
	second, _ := json.Marshal(b)
	return string(first) == string(second)
}

// revise returns what a request makes of an agent, checked, with its kits' bytes.
func (s *Service) revise(ctx context.Context, a agentRecord, body AgentRequest) (_ agentRecord, sources []kit.Source, err error) {
	if a.Metadata, err = a.Metadata.patched(body.Metadata); err != nil {
		return a, nil, err
	}
	if err := a.describe(body); err != nil {
		return a, nil, err
	}
	if err := s.override("", &a.AgentSettings, body.AgentOverrides); err != nil {
		return a, nil, err
	}
	if sources, err = s.reviseKits(ctx, &a, body); err != nil {
		return a, nil, err
	}
	return a, sources, s.checkRunnable(ctx, "", a.AgentSettings, sources, a.KitArgs)
}

// addAgentVersion comes before the agent's own row changes, which is what makes it count.
func (s *Service) addAgentVersion(ctx context.Context, a agentRecord, sources []kit.Source) error {
	if err := s.storeKits(ctx, a, sources); err != nil {
		return err
	}
	id := versionID(a.ID, a.Version)
	if err := s.agentVersions().remove(ctx, id); err != nil { // left by an update that did not finish
		return err
	}
	return s.agentVersions().add(ctx, a.ID, id, a.UpdatedAt, a)
}

// agentAt takes 0 for the latest version. Being archived goes for all of them.
func (s *Service) agentAt(ctx context.Context, id string, version int) (agentRecord, error) {
	latest, err := s.agents().get(ctx, id)
	if err != nil || version == 0 || version == latest.Version {
		return latest, err
	}
	if version > latest.Version {
		return latest, notFound("agent version", versionID(id, version))
	}
	record, err := s.agentVersions().get(ctx, versionID(id, version))
	record.ArchivedAt = latest.ArchivedAt
	return record, err
}

func (s *Service) getAgent(r *http.Request) (_ Agent, err error) {
	version := 0
	if text := r.URL.Query().Get("version"); text != "" {
		if version, err = strconv.Atoi(text); err != nil || version < 1 {
			return Agent{}, invalid("version", "it is a number, at least 1")
		}
	}
	record, err := s.agentAt(r.Context(), r.PathValue("id"), version)
	return record.Agent, err
}

func (s *Service) listAgents(r *http.Request) (Page[Agent], error) {
	return list(r, s.agents(), "", func(a agentRecord) (Agent, bool) { return a.Agent, true })
}

func (s *Service) listAgentVersions(r *http.Request) (Page[Agent], error) {
	latest, err := s.agents().get(r.Context(), r.PathValue("id"))
	if err != nil {
		return Page[Agent]{}, err
	}
	return list(r, s.agentVersions(), latest.ID, func(a agentRecord) (Agent, bool) {
		a.ArchivedAt = latest.ArchivedAt
		return a.Agent, a.Version <= latest.Version
	})
}

func (s *Service) archiveAgent(r *http.Request) (Agent, error) {
	record, err := s.agents().change(r.Context(), r.PathValue("id"), func(a *agentRecord) error {
		a.archive()
		return nil
	})
	return record.Agent, err
}
