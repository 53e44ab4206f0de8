package managed

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// maxLateness is how long after its time a run may still start. A longer
// delay means that the machine slept, and the run is left out.
const maxLateness = 2 * time.Minute

// deployedSessions is what deployments need of sessions.
type deployedSessions interface {
	planSession(ctx context.Context, owner string, request SessionRequest) (SessionPlan, error)
	replanSession(ctx context.Context, owner string, old SessionPlan, request SessionRequest) (SessionPlan, error)
	startSession(ctx context.Context, id string, plan SessionPlan, deploymentID string) (Session, error)
	awaitSession(ctx context.Context, id string) (failure string, err error)
	archiveSession(ctx context.Context, id string) (Session, error)
}

// clock is the time on the wall.
type clock interface {
	Now() time.Time
	// SleepUntil reports false if ctx ended first.
	SleepUntil(ctx context.Context, at time.Time) bool
}

type wallClock struct{}

func (wallClock) Now() time.Time { return now() }

// SleepUntil looks at the time each minute, because timers stand still while the machine sleeps.
func (wallClock) SleepUntil(ctx context.Context, at time.Time) bool {
	for ctx.Err() == nil && now().Before(at) {
		select {
		case <-ctx.Done():
		case <-time.After(min(at.Sub(now()), time.Minute)):
		}
	}
	return ctx.Err() == nil
}

// scheduler starts runs, and follows each to its end.
type scheduler struct {
	*Service
	clock    clock
	sessions deployedSessions
	// opened is when this daemon took over. No earlier time is due.
	opened time.Time
	// resume takes up the runs of the last daemon, before any of this one's is stored.
	resume sync.Once
}

// keepSchedules wakes each minute, which is as fine as a schedule can be, until ctx ends.
func (s *Service) keepSchedules(ctx context.Context) {
	sc := s.scheduler
	sc.resume.Do(sc.resumeRuns)
	for at := sc.opened; sc.clock.SleepUntil(ctx, at.Truncate(time.Minute).Add(time.Minute)); {
		at = sc.clock.Now()
		deployments, err := s.deployments().all(ctx, "")
		for _, d := range deployments {
			err = errors.Join(err, sc.runIfDue(ctx, d, later(sc.opened, at.Add(-maxLateness)), at))
		}
		sc.report(err)
	}
}

func (sc *scheduler) report(err error) {
	if err != nil && sc.lifetime.Err() == nil {
		sc.host.Log.Error("run a deployment", "error", err)
	}
}

func (sc *scheduler) resumeRuns() {
	ids, err := sc.runsUnderWay(sc.lifetime, "")
	sc.report(err)
	for _, id := range ids {
		sc.spawn(func() { sc.report(sc.takeUp(id)) })
	}
}

// due returns the latest time to run that is after from and not after until, or zero.
func (d storedDeployment) due(from, until time.Time) (latest time.Time, err error) {
	if d.Schedule == nil || d.PausedReason != nil || d.isArchived() {
		return latest, nil
	}
	times, err := d.Schedule.parse()
	if err != nil {
		return latest, err
	}
	for at := times.next(later(from, d.Settled)); !at.IsZero() && !at.After(until); at = times.next(at) {
		latest = at
	}
	return latest, nil
}

// runIfDue settles a time before it stores the run: a crash between them loses the run, and never repeats it.
func (sc *scheduler) runIfDue(ctx context.Context, d storedDeployment, from, until time.Time) error {
	due, err := d.due(from, until)
	if due.IsZero() {
		return err
	}
	d, err = sc.deployments().change(ctx, d.ID, func(d *storedDeployment) (err error) {
		due, err = d.due(from, until) // it may have been paused or changed meanwhile
		d.Settled = later(d.Settled, due)
		return err
	})
	if err != nil || due.IsZero() {
		return err
	}
	earlier, err := sc.runsUnderWay(ctx, d.ID)
	if err != nil {
		return err
	}
	run := sc.newRun(d, TriggerContext{Type: "schedule", ScheduledAt: &due})
	if len(earlier) > 0 {
		run.Status, run.FinishedAt, run.SessionID, run.Attempts = RunSkipped, &run.CreatedAt, nil, []RunAttempt{}
		run.Error = &RunError{Type: "session_rate_limited_error", Message: "run " + earlier[0] + " was still going"}
	}
	if err := sc.addRun(ctx, run); err != nil || run.Status == RunSkipped {
		return err
	}
	sc.spawn(func() { sc.report(sc.startAndFollow(&run)) })
	return nil
}

func (sc *scheduler) newRun(d storedDeployment, trigger TriggerContext) storedRun {
	run := storedRun{
		DeploymentRun: DeploymentRun{ID: newID("drun"), Type: "deployment_run", DeploymentID: d.ID, TriggerContext: trigger, CreatedAt: sc.clock.Now(), Status: RunRunning},
		Timeout:       time.Duration(d.TimeoutSeconds) * time.Second, Retries: d.Retries,
	}
	run.addAttempt(d, run.CreatedAt)
	return run
}

// runByHand answers once the session has been made or refused. The run does not end with its request.
func (sc *scheduler) runByHand(deploymentID string) (DeploymentRun, error) {
	sc.resume.Do(sc.resumeRuns)
	d, err := sc.deployments().get(sc.lifetime, deploymentID)
	if err := cmp.Or(err, d.checkLive()); err != nil {
		return DeploymentRun{}, err
	}
	run := sc.newRun(d, TriggerContext{Type: "manual"})
	if err := sc.addRun(sc.lifetime, run); err != nil {
		return DeploymentRun{}, err
	}
	err = sc.start(&run)
	if sc.lifetime.Err() == nil {
		sc.spawn(func() { sc.report(sc.takeUp(run.ID)) })
	}
	return run.DeploymentRun, err
}
