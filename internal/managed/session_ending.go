package managed

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/sbx/sbx/internal/session"
)

// hasEnded is also true of a session whose deletion was cut short.
func (s *Service) hasEnded(ctx context.Context, id string) (bool, error) {
	summary, err := s.engine.Summary(ctx, id)
	if errors.Is(err, session.ErrNotFound) {
		return true, nil
	}
	return summary.Status == session.Terminated, err
}

// checkGoing keeps a session that has ended from being given what nothing would take away.
func (s *Service) checkGoing(ctx context.Context, id string) error {
	ended, err := s.hasEnded(ctx, id)
	if ended {
		return &Error{Status: http.StatusBadRequest, Message: "session " + id + " has ended; start another"}
	}
	return err
}

// dismantle stops the making of an ended session's sandbox, and releases it.
func (s *Service) dismantle(ctx context.Context, id string) error {
	if job, found := s.provisions.Load(id); found {
		job.(*provisioning).cancel()
		<-job.(*provisioning).done
	}
	return s.release(ctx, id)
}

// release removes what a session that has ended still holds.
func (s *Service) release(ctx context.Context, id string) error {
	defer s.locks.Delete(id)
	return cmp.Or(s.host.Sandboxes.Remove(ctx, SandboxName(id)), s.host.Secrets.DeleteScope(id))
}

// noticeRemoval drops the tokens of a session that the engine is about to end for want of a sandbox.
func (s *Service) noticeRemoval(id string, cause error) {
	if errors.Is(cause, session.ErrNoSandbox) {
		if err := s.host.Secrets.DeleteScope(id); err != nil {
			s.host.Log.Warn("cannot remove an ended session's tokens", "session", id, "error", err)
		}
	}
}

// finishEndings removes the sandboxes of sessions that ended just as the last daemon did.
func (s *Service) finishEndings(ctx context.Context) {
	for _, name := range s.host.Sandboxes.Names() {
		id, ok := sessionOfSandbox(name)
		if _, unknown := s.sessions().get(ctx, id); !ok || unknown != nil {
			continue
		}
		ended, err := s.hasEnded(ctx, id)
		if ended {
			err = s.dismantle(ctx, id)
		}
		if err != nil && ctx.Err() == nil {
			s.host.Log.Warn("cannot remove an ended session's sandbox", "session", id, "error", err)
		}
	}
}
