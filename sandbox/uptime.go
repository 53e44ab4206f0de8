package sandbox

import "time"

// StartedAt returns when the sandbox says that it started, or zero unless it is running.
func (s *Sandbox) StartedAt() time.Time {
	if guest, _ := s.link.current(); guest != nil {
		return guest.Hello().StartedAt
	}
	return time.Time{}
}
