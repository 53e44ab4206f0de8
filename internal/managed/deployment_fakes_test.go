package managed

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"
)

// deploymentRig has a clock that a test sets, and sessions whose turns it ends.
type deploymentRig struct {
	*rig
	mu sync.Mutex
	at time.Time
	// sleepers are the times that are waited for, and outcomes the failures of the turns that have ended.
	sleepers          map[*time.Time]bool
	outcomes          map[string]string
	started, archived map[string]int
	refusal           error
}

func newDeploymentRig(t *testing.T) *deploymentRig {
	r := &deploymentRig{
		at: time.Date(2030, 1, 1, 8, 0, 30, 0, time.UTC), sleepers: map[*time.Time]bool{},
		outcomes: map[string]string{}, started: map[string]int{}, archived: map[string]int{},
	}
	r.rig = &rig{t: t, adjust: func(s *Service) { s.scheduler = &scheduler{Service: s, clock: r, sessions: r, opened: r.Now()} }}
	r.serve()
	return r
}

func (r *deploymentRig) locked(work func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	work()
}

// poll reports false if ctx ends before done, which is called under the lock, is true.
func (r *deploymentRig) poll(ctx context.Context, done func() bool) (ok bool) {
	for ctx.Err() == nil {
		if r.locked(func() { ok = done() }); ok {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return ok
}

func (r *deploymentRig) Now() (at time.Time) {
	r.locked(func() { at = r.at })
	return at
}

func (r *deploymentRig) SleepUntil(ctx context.Context, at time.Time) bool {
	r.locked(func() { r.sleepers[&at] = true })
	defer r.locked(func() { delete(r.sleepers, &at) })
	return r.poll(ctx, func() bool { return !r.at.Before(at) })
}

// advance returns once the schedules have been looked at.
func (r *deploymentRig) advance(by time.Duration) {
	r.t.Helper()
	r.locked(func() { r.at = r.at.Add(by) })
	ctx, cancel := context.WithTimeout(r.t.Context(), 10*time.Second)
	defer cancel()
	if !r.poll(ctx, func() bool {
		for at := range r.sleepers {
			if at.Second() == 0 && at.After(r.at) {
				return true
			}
		}
		return false
	}) {
		r.t.Fatal("the scheduler did not go back to sleep")
	}
}

// down lets time pass between two daemons.
func (r *deploymentRig) down(by time.Duration) {
	check(r.t, r.Close())
	r.locked(func() { r.at = r.at.Add(by) })
	r.restart()
	r.advance(0)
}

func (r *deploymentRig) planSession(ctx context.Context, owner string, request SessionRequest) (SessionPlan, error) {
	return r.replanSession(ctx, owner, SessionPlan{}, request)
}

func (r *deploymentRig) replanSession(_ context.Context, _ string, plan SessionPlan, request SessionRequest) (SessionPlan, error) {
	_ = json.Unmarshal(request.Agent, &plan.Agent.ID)
	plan.Agent.Version, plan.EnvironmentID = 1, cmp.Or(request.EnvironmentID, plan.EnvironmentID)
	if request.VaultIDs != nil {
		plan.VaultIDs = request.VaultIDs
	}
	if request.InitialEvents != nil {
		plan.InitialEvents = request.InitialEvents
	}
	return plan, nil
}

func (r *deploymentRig) startSession(_ context.Context, id string, _ SessionPlan, _ string) (_ Session, err error) {
	r.locked(func() {
		if err = r.refusal; err == nil {
			r.started[id]++
		}
	})
	return Session{}, err
}

func (r *deploymentRig) awaitSession(ctx context.Context, id string) (failure string, err error) {
	r.poll(ctx, func() (ended bool) {
		if failure, ended = r.outcomes[id]; r.started[id] == 0 {
			err = notFound("session", id)
		}
		return ended || err != nil
	})
	return failure, cmp.Or(err, ctx.Err())
}

func (r *deploymentRig) archiveSession(_ context.Context, id string) (Session, error) {
	r.locked(func() { r.archived[id]++ })
	return Session{}, nil
}

func deploymentBody(changes object) object {
	body := object{"name": "nightly", "agent": "agent_a", "environment_id": "env_a", "initial_events": []object{{"type": "user.message", "content": []object{{"type": "text", "text": "go"}}}}}
	maps.Copy(body, changes)
	return body
}

func cronSchedule(expression string) object {
	return object{"type": "cron", "expression": expression, "timezone": "UTC"}
}

func (r *deploymentRig) deploy(changes object) (path string) {
	return fmt.Sprint(" /v1/deployments/", r.must("POST /v1/deployments", deploymentBody(changes))["id"])
}

// wantRuns waits until the runs, oldest first, have these statuses with those of their attempts. It returns the last.
func (r *deploymentRig) wantRuns(want string) (last storedRun) {
	r.t.Helper()
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(time.Millisecond) {
		runs, err := r.runs().all(r.t.Context(), "")
		check(r.t, err)
		got := ""
		for _, last = range runs {
			var attempts []string
			for _, attempt := range last.Attempts {
				attempts = append(attempts, attempt.Status)
			}
			got += fmt.Sprint(last.Status, attempts)
		}
		if got == want && (last.SessionID == nil || last.Started) {
			return last
		} else if time.Now().After(deadline) {
			r.t.Fatalf("the runs are %s, want %s", got, want)
		}
	}
}

func (r *deploymentRig) endTurn(run storedRun, failure string) {
	r.locked(func() { r.outcomes[*run.SessionID] = failure })
}
