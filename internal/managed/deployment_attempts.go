package managed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

const (
	retryPause = 30 * time.Second
	// catchUp lets a turn that ended while the daemon was down be noticed before an overdue limit applies.
	catchUp = 30 * time.Second
)

// save follows each step of a run, so that takeUp can go on from any.
func (sc *scheduler) save(run *storedRun) error {
	_, err := sc.runs().change(context.WithoutCancel(sc.lifetime), run.ID, func(stored *storedRun) error { *stored = *run; return nil })
	return err
}

func (sc *scheduler) takeUp(id string) error {
	run, err := sc.runs().get(sc.lifetime, id)
	if err != nil {
		return err
	}
	return sc.follow(&run)
}

func (sc *scheduler) startAndFollow(run *storedRun) error {
	if err := sc.start(run); err != nil {
		return err
	}
	return sc.follow(run)
}

// start makes the latest attempt's session, or records why it cannot.
func (sc *scheduler) start(run *storedRun) error {
	d, refusal := sc.deployments().get(sc.lifetime, run.DeploymentID)
	if refusal = cmp.Or(refusal, d.checkLive()); refusal == nil {
		_, refusal = sc.sessions.startSession(sc.lifetime, *run.SessionID, d.Plan, d.ID)
	}
	if refusal != nil && sc.lifetime.Err() != nil {
		return sc.lifetime.Err()
	}
	at := sc.clock.Now()
	if run.Started = refusal == nil; run.Started {
		if run.TriggerContext.ScheduledAt != nil && len(run.Attempts) == 1 {
			sc.noteOnDeployment(run, func(d *storedDeployment) { d.LastRunAt = &at })
		}
		return sc.save(run)
	}
	described, passing, pauses := describeRefusal(refusal)
	run.SessionID, run.latest().SessionID, run.Error = nil, nil, &described
	if run.endAttempt(RunFailed, described.Message, at); !passing || !run.mayRetry() {
		run.finish(at)
	}
	if pauses {
		sc.noteOnDeployment(run, func(d *storedDeployment) { d.pause(PausedReason{Type: "error", Error: &described}) })
	}
	return sc.save(run)
}

func (sc *scheduler) noteOnDeployment(run *storedRun, note func(*storedDeployment)) {
	_, err := sc.deployments().change(sc.lifetime, run.DeploymentID, func(d *storedDeployment) error {
		if !d.isArchived() {
			note(d)
		}
		return nil
	})
	sc.report(err)
}

// follow returns when the run has ended, or the service closes.
func (sc *scheduler) follow(run *storedRun) (err error) {
	for err == nil && run.Status == RunRunning {
		if run.latest().Status == RunRunning {
			err = sc.await(run)
		} else {
			err = sc.retryOrFinish(run)
		}
		err = cmp.Or(err, sc.lifetime.Err())
	}
	return err
}

var errRunTimeout = errors.New("the time limit has passed")

func (sc *scheduler) await(run *storedRun) error {
	ctx, cancel := context.WithCancelCause(sc.lifetime)
	defer cancel(nil)
	deadline := run.latest().StartedAt.Add(run.Timeout)
	if run.latest().StartedAt.Before(sc.opened) {
		deadline = later(deadline, sc.opened.Add(catchUp))
	}
	sc.spawn(func() {
		if sc.clock.SleepUntil(ctx, deadline) {
			cancel(errRunTimeout)
		}
	})
	failure, err := sc.sessions.awaitSession(ctx, *run.SessionID)
	status := RunFailed
	switch {
	case sc.lifetime.Err() != nil:
		return sc.lifetime.Err()
	case sc.wasHalted(run):
		failure = "the stop button was pressed"
	case hasStatus(err, http.StatusNotFound) && !run.Started:
		return sc.start(run)
	case err != nil && errors.Is(context.Cause(ctx), errRunTimeout):
		status, failure = RunTimedOut, fmt.Sprintf("the turn had not ended after %v; raise timeout_seconds, or see whether a tool waited for approval", run.Timeout)
	case err != nil:
		failure = withHint(err)
	case failure == "":
		status = RunSucceeded
	}
	run.endAttempt(status, failure, sc.clock.Now())
	return sc.save(run)
}

// retryOrFinish removes the last attempt's sandbox first, so that two never overlap.
func (sc *scheduler) retryOrFinish(run *storedRun) error {
	if run.SessionID != nil {
		if _, err := sc.sessions.archiveSession(sc.lifetime, *run.SessionID); !hasStatus(err, http.StatusNotFound) {
			sc.report(err)
		}
	}
	if run.mayRetry() {
		sc.clock.SleepUntil(sc.lifetime, run.latest().FinishedAt.Add(retryPause))
	}
	d, err := sc.deployments().get(sc.lifetime, run.DeploymentID)
	if err := cmp.Or(sc.lifetime.Err(), err); err != nil {
		return err
	}
	if !run.mayRetry() || d.isArchived() || sc.wasHalted(run) {
		run.finish(sc.clock.Now())
		return sc.save(run)
	}
	run.addAttempt(d, sc.clock.Now())
	if err := sc.save(run); err != nil {
		return err
	}
	return sc.start(run)
}
