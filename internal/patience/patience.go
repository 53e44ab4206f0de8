// Package patience bounds the wait for calls that cannot be cancelled.
package patience

import "time"

// Within runs work and reports whether it ended within the limit. If not, it carries on unwatched.
func Within(limit time.Duration, work func()) (ended bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
