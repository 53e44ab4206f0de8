// Package interrupt hands each signal that would end sbx to the innermost
// piece of work, so that the terminal is restored and nothing is left half done.
package interrupt

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// Insistent is how many signals mean "stop waiting, whatever it leaves". Two
// would not do: tools such as timeout send each signal twice.
const Insistent = 3

// Error is the cause of a context that a signal ended.
type Error struct{ Signal syscall.Signal }

func (Error) Error() string { return "interrupted" }

// ExitCode is what a shell reports for a program that the signal ended.
func (e Error) ExitCode() int { return 128 + int(e.Signal) }

// Router delivers signals to the newest handler.
type Router struct {
	mu      sync.Mutex
	handler func(syscall.Signal)
}

// Listen routes the process's signals until stop is called. Meanwhile, writing
// to a closed pipe is an error like any other instead of a sudden end.
func (r *Router) Listen() (stop func()) {
	signals, pipes := make(chan os.Signal, 8), make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	signal.Notify(pipes, syscall.SIGPIPE)
	go func() {
		for received := range signals {
			r.Deliver(received.(syscall.Signal))
		}
	}()
	return func() {
		signal.Stop(pipes)
		signal.Stop(signals)
		close(signals)
	}
}

// Deliver calls the newest handler, if there is one.
func (r *Router) Deliver(received syscall.Signal) {
	r.mu.Lock()
	handler := r.handler
	r.mu.Unlock()
	if handler != nil {
		handler(received)
	}
}

// Handle sends signals to handler, which must not block, until restore is called.
func (r *Router) Handle(handler func(syscall.Signal)) (restore func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	previous := r.handler
	r.handler = handler
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.handler = previous
	}
}
