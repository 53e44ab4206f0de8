package managed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"time"
)

// Deployment starts sessions of one agent, on a schedule or when asked.
type Deployment struct {
	Object
	Name          string            `json:"name"`
	Description   *string           `json:"description"`
	Agent         DeployedAgent     `json:"agent"`
	EnvironmentID string            `json:"environment_id"`
	InitialEvents []json.RawMessage `json:"initial_events"`
	Resources     []Resource        `json:"resources"`
	VaultIDs      []string          `json:"vault_ids"`
	AsyncTools    json.RawMessage   `json:"async_tools"`
	Schedule      *Schedule         `json:"schedule"`
	Status        string            `json:"status"`
	PausedReason  *PausedReason     `json:"paused_reason"`
	// TimeoutSeconds bounds each attempt of a run. Retries is how many may follow the first.
	TimeoutSeconds int `json:"timeout_seconds"`
	Retries        int `json:"retries"`
}

// DeployedAgent names one version of an agent.
type DeployedAgent struct {
	ID      string `json:"id"`
	Type    string `json:"type"`
	Version int    `json:"version"`
}

// PausedReason has the Type manual, or error with what a run met.
type PausedReason struct {
	Type  string    `json:"type"`
	Error *RunError `json:"error,omitempty"`
}

// storedDeployment leaves empty what [scheduler.show] derives.
type storedDeployment struct {
	Deployment
	Plan      SessionPlan `json:"plan"`
	LastRunAt *time.Time  `json:"last_run_at"`
	// Settled is the time up to which the schedule has been dealt with.
	Settled time.Time `json:"settled"`
	// HaltedAt is when the stop button was last pressed.
	HaltedAt time.Time `json:"halted_at,omitzero"`
}

func deploymentRoutes() []Route {
	const one = " /v1/deployments/{deployment_id}"
	return append([]Route{
		answerBody("POST /v1/deployments", "Create a deployment; sbx adds timeout_seconds, retries and paused", (*Service).createDeployment),
		answer("GET /v1/deployments", "List deployments", (*Service).listDeployments),
		answer("GET"+one, "Describe a deployment", func(s *Service, r *http.Request) (Deployment, error) {
			d, err := s.deployments().get(r.Context(), r.PathValue("deployment_id"))
			return s.scheduler.show(d), err
		}),
		answerBody("POST"+one, "Change a deployment, from its next session on", (*Service).updateDeployment),
		answer("POST"+one+"/pause", "Stop a deployment's schedule", (*Service).pauseDeployment),
		answer("POST"+one+"/unpause", "Resume a deployment's schedule, from now on", (*Service).unpauseDeployment),
		answer("POST"+one+"/archive", "End a deployment for good, and keep its history", (*Service).archiveDeployment),
	}, runRoutes()...)
}

func (s *Service) deployments() table[storedDeployment] {
	return table[storedDeployment]{s, "deployment"}
}

// lockPlans keeps a deployment's plan in step with its secrets. Planning is too slow for [table.change].
func (s *Service) lockPlans() (unlock func()) { return s.lock("deployment plans") }

func (d storedDeployment) agent() DeployedAgent {
	return DeployedAgent{ID: d.Plan.Agent.ID, Type: "agent", Version: d.Plan.Agent.Version}
}

func (d storedDeployment) status() string {
	if d.PausedReason != nil {
		return "paused"
	}
	return "active"
}

func (sc *scheduler) show(d storedDeployment) Deployment {
	shown := d.Deployment
	shown.Agent, shown.EnvironmentID, shown.Status = d.agent(), d.Plan.EnvironmentID, d.status()
	shown.InitialEvents = d.Plan.InitialEvents
	shown.Resources, shown.VaultIDs = append([]Resource{}, d.Plan.resourceConfigs()...), append([]string{}, d.Plan.VaultIDs...)
	if d.Schedule != nil {
		shown.Schedule = &Schedule{d.Schedule.ScheduleRequest, d.LastRunAt, []time.Time{}}
		if times, err := d.Schedule.parse(); err == nil && !d.isArchived() {
			shown.Schedule.UpcomingRunsAt = append(shown.Schedule.UpcomingRunsAt, times.upcoming(later(sc.clock.Now(), d.Settled))...)
		}
	}
	return shown
}

func (s *Service) listDeployments(r *http.Request) (page Page[Deployment], err error) {
	status, agentID := r.URL.Query().Get("status"), r.URL.Query().Get("agent_id")
	if status != "" && status != "active" && status != "paused" {
		return page, invalid("status", "it is active or paused")
	}
	if archived, _ := readFlag(r, "include_archived"); archived && status != "" {
		return page, invalid("status", "an archived deployment has none; leave out this or include_archived")
	}
	return list(r, s.deployments(), "", func(d storedDeployment) (Deployment, bool) {
		return s.scheduler.show(d), (status == "" || status == d.status()) && (agentID == "" || agentID == d.Plan.Agent.ID)
	})
}

func (s *Service) createDeployment(r *http.Request, in DeploymentRequest) (_ Deployment, err error) {
	sc := s.scheduler
	d := storedDeployment{Deployment: Deployment{TimeoutSeconds: defaultRunTimeout, AsyncTools: json.RawMessage(`{"type":"disabled"}`)}}
	if d.Object, err = newObject("deployment", "depl", nil); err != nil {
		return Deployment{}, err
	}
	request, err := in.sessionRequest()
	if err := cmp.Or(d.apply(in, sc.clock.Now()), err); err != nil {
		return Deployment{}, err
	}
	if request.InitialEvents == nil {
		return Deployment{}, invalid("initial_events", "it is required; give the user.message that starts each run")
	}
	if d.UpdatedAt, request.Title = d.CreatedAt, &d.Name; in.Paused != nil && *in.Paused {
		d.PausedReason = &PausedReason{Type: "manual"}
	}
	if d.Plan, err = sc.sessions.planSession(r.Context(), d.ID, request); err == nil {
		err = s.deployments().add(r.Context(), "", d.ID, d.CreatedAt, d)
	}
	if err != nil {
		return Deployment{}, errors.Join(err, s.host.Secrets.DeleteScope(d.ID))
	}
	return sc.show(d), nil
}

func (s *Service) updateDeployment(r *http.Request, in DeploymentRequest) (Deployment, error) {
	defer s.lockPlans()()
	sc := s.scheduler
	draft, err := s.deployments().get(r.Context(), r.PathValue("deployment_id"))
	if err := cmp.Or(err, draft.checkLive()); err != nil {
		return Deployment{}, err
	}
	if in.Paused != nil {
		return Deployment{}, invalid("paused", "it is only for a new deployment; pause or unpause this one")
	}
	request, err := in.sessionRequest()
	if err := cmp.Or(draft.apply(in, sc.clock.Now()), err); err != nil {
		return Deployment{}, err
	}
	if !reflect.ValueOf(request).IsZero() {
		if draft.Plan, err = sc.sessions.replanSession(r.Context(), draft.ID, draft.Plan, request); err != nil {
			return Deployment{}, err
		}
	}
	return s.changeDeployment(r, func(d *storedDeployment) error {
		d.Plan = draft.Plan
		d.Plan.Title = &draft.Name
		return d.apply(in, sc.clock.Now())
	})
}

func (s *Service) changeDeployment(r *http.Request, edit func(*storedDeployment) error) (Deployment, error) {
	d, err := s.deployments().change(context.WithoutCancel(r.Context()), r.PathValue("deployment_id"), edit)
	return s.scheduler.show(d), err
}

func (s *Service) pauseDeployment(r *http.Request) (Deployment, error) {
	return s.changeDeployment(r, func(d *storedDeployment) error {
		d.pause(PausedReason{Type: "manual"})
		return d.checkLive()
	})
}

// pause keeps the first reason.
func (d *storedDeployment) pause(reason PausedReason) {
	if d.PausedReason == nil {
		d.PausedReason, d.UpdatedAt = &reason, now()
	}
}

func (s *Service) unpauseDeployment(r *http.Request) (Deployment, error) {
	return s.changeDeployment(r, func(d *storedDeployment) error {
		if d.PausedReason != nil {
			d.PausedReason, d.UpdatedAt, d.Settled = nil, now(), s.scheduler.clock.Now()
		}
		return d.checkLive()
	})
}

func (s *Service) archiveDeployment(r *http.Request) (Deployment, error) {
	defer s.lockPlans()()
	defer s.host.SecretsChanged()
	return s.changeDeployment(r, func(d *storedDeployment) error {
		d.archive()
		d.PausedReason = nil
		return s.host.Secrets.DeleteScope(d.ID)
	})
}
