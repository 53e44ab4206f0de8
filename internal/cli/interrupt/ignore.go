package interrupt

import (
	"slices"
	"syscall"
)

// Ignore drops these signals until restore is called. The others go where they did.
func (r *Router) Ignore(signals ...syscall.Signal) (restore func()) {
	r.mu.Lock()
	outer := r.handler
	r.mu.Unlock()
	return r.Handle(func(received syscall.Signal) {
		if outer != nil && !slices.Contains(signals, received) {
			outer(received)
		}
	})
}
