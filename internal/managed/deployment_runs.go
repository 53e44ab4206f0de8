package managed

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"
)

// keptRuns bounds each deployment's history.
const keptRuns = 1000

// The statuses of a run and of an attempt.
const (
	RunRunning   = "running"
	RunSucceeded = "succeeded"
	RunFailed    = "failed"
	RunTimedOut  = "timed_out"
	RunSkipped   = "skipped"
)

// DeploymentRun is one time that a deployment was due, or was run by hand.
type DeploymentRun struct {
	ID             string         `json:"id"`
	Type           string         `json:"type"`
	DeploymentID   string         `json:"deployment_id"`
	Agent          DeployedAgent  `json:"agent"`
	TriggerContext TriggerContext `json:"trigger_context"`
	CreatedAt      time.Time      `json:"created_at"`
	// SessionID is the latest attempt's, or else Error says why that has none.
	SessionID *string   `json:"session_id"`
	Error     *RunError `json:"error"`

	Status     string       `json:"status"`
	Attempts   []RunAttempt `json:"attempts"`
	FinishedAt *time.Time   `json:"finished_at"`
}

// TriggerContext has the Type manual, or schedule with the time that was due.
type TriggerContext struct {
	Type        string     `json:"type"`
	ScheduledAt *time.Time `json:"scheduled_at,omitempty"`
}

// RunError says why no session was started.
type RunError struct {
	Type    string `json:"type"`
	Message string `json:"message"`
}

// RunAttempt is one session of a run, or one failure to start it.
type RunAttempt struct {
	SessionID  *string    `json:"session_id"`
	Status     string     `json:"status"`
	Failure    string     `json:"failure,omitempty"`
	StartedAt  time.Time  `json:"started_at"`
	FinishedAt *time.Time `json:"finished_at"`
}

type storedRun struct {
	DeploymentRun
	// Timeout and Retries are the deployment's when the run began.
	Timeout time.Duration `json:"timeout_ns"`
	Retries int           `json:"retries"`
	// Started says that the latest attempt's session is known to have been made.
	Started bool `json:"started"`
}

func runRoutes() []Route {
	return []Route{
		answer("POST /v1/deployments/{deployment_id}/run", "Run a deployment now, even if it is paused", func(s *Service, r *http.Request) (DeploymentRun, error) {
			return s.scheduler.runByHand(r.PathValue("deployment_id"))
		}),
		answer("GET /v1/deployment_runs", "List runs; sbx adds status, attempts and finished_at", (*Service).listRuns),
		answer("GET /v1/deployment_runs/{deployment_run_id}", "Describe a run", func(s *Service, r *http.Request) (DeploymentRun, error) {
			run, err := s.runs().get(r.Context(), r.PathValue("deployment_run_id"))
			return run.DeploymentRun, err
		}),
	}
}

func (s *Service) runs() table[storedRun] { return table[storedRun]{s, "deployment run"} }

func (s *Service) listRuns(r *http.Request) (page Page[DeploymentRun], err error) {
	query := r.URL.Query()
	hasError, err := readFlag(r, "has_error")
	if err != nil {
		return page, err
	}
	trigger := query.Get("trigger_type")
	if trigger != "" && trigger != "schedule" && trigger != "manual" {
		return page, invalid("trigger_type", "it is schedule or manual")
	}
	return list(r, s.runs(), query.Get("deployment_id"), func(run storedRun) (DeploymentRun, bool) {
		return run.DeploymentRun, (trigger == "" || trigger == run.TriggerContext.Type) && (query.Get("has_error") == "" || hasError == (run.Error != nil))
	})
}

// runsUnderWay returns the IDs for one deployment, or with "" for all.
func (s *Service) runsUnderWay(ctx context.Context, deploymentID string) (ids []string, err error) {
	query, args := `SELECT id FROM objects WHERE kind = ? AND body ->> 'status' = ?`, []any{s.runs().kind, RunRunning}
	if deploymentID != "" {
		query, args = query+` AND parent = ?`, append(args, deploymentID)
	}
	rows, err := s.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var id string
		if err := rows.Scan(&id); err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, rows.Err()
}

// addRun drops the oldest runs that have ended.
func (s *Service) addRun(ctx context.Context, run storedRun) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM objects WHERE position IN (
			SELECT position FROM objects WHERE kind = ? AND parent = ? ORDER BY position DESC LIMIT -1 OFFSET ?
		) AND body ->> 'status' != ?`, s.runs().kind, run.DeploymentID, keptRuns-1, RunRunning)
	if err != nil {
		return err
	}
	return s.runs().add(ctx, run.DeploymentID, run.ID, run.CreatedAt, run)
}

func (run *storedRun) latest() *RunAttempt { return &run.Attempts[len(run.Attempts)-1] }

// addAttempt chooses the session's ID, to be stored first: a restart then makes no second session.
func (run *storedRun) addAttempt(d storedDeployment, at time.Time) {
	run.Agent, run.SessionID, run.Error, run.Started = d.agent(), new(newID("sesn")), nil, false
	run.Attempts = append(run.Attempts, RunAttempt{SessionID: run.SessionID, Status: RunRunning, StartedAt: at})
}

func (run *storedRun) endAttempt(status, failure string, at time.Time) {
	attempt := run.latest()
	attempt.Status, attempt.Failure, attempt.FinishedAt = status, failure, &at
}

func (run *storedRun) mayRetry() bool {
	return run.latest().Status != RunSucceeded && len(run.Attempts) <= run.Retries
}

func (run *storedRun) finish(at time.Time) { run.Status, run.FinishedAt = run.latest().Status, &at }

// describeRefusal also says whether another attempt could succeed, and whether
// no run can until the deployment is changed.
func describeRefusal(err error) (described RunError, passing, pauses bool) {
	described = RunError{Type: "unknown_error", Message: withHint(err)}
	refusal, ok := errors.AsType[*Error](err)
	switch {
	case !ok || refusal.Status >= http.StatusInternalServerError:
		return described, true, false
	case refusal.Code == "session_rate_limited" || refusal.Status == http.StatusTooManyRequests:
		described.Type = "session_rate_limited_error"
		return described, true, false
	}
	kind, pauses := map[string]string{
		"agent_archived": "", "agent_not_found": "agent_archived", "environment_archived": "", "environment_not_found": "",
		"vault_archived": "", "vault_not_found": "", "file_not_found": "", "skill_not_found": "", "mcp_egress_blocked": "",
		"memory_store_archived": "", "memory_store_not_found": "session_resource_not_found",
	}[refusal.Code]
	if described.Type = cmp.Or(kind, refusal.Code) + "_error"; !pauses {
		described.Type = "session_creation_rejected_error"
	}
	return described, false, pauses
}
