package daemon

import (
	"runtime/debug"
	"sync"
	"time"
)

// quietAfter is how long after the last request the daemon gives memory back.
const quietAfter = time.Second

// shrinker returns the garbage of a burst of work to the system. Left alone, an
// idle Go program keeps it for minutes.
type shrinker struct {
	mu    sync.Mutex
	timer *time.Timer
}

func (s *shrinker) whenQuiet() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer == nil {
		s.timer = time.AfterFunc(quietAfter, debug.FreeOSMemory)
	} else {
		s.timer.Reset(quietAfter)
	}
}
