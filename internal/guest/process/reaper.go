//go:build linux

package process

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// reaper is the only caller of wait, so no exit status is lost to a race.
type reaper struct {
	// orphans says that every child is ours to collect, as it is for PID 1.
	orphans bool
	signals chan os.Signal

	mu      sync.Mutex
	waiting map[int]chan int
}

func newReaper(orphans bool) *reaper {
	r := &reaper{orphans: orphans, signals: make(chan os.Signal, 1), waiting: map[int]chan int{}}
	signal.Notify(r.signals, unix.SIGCHLD)
	go func() {
		for range r.signals {
			r.collect()
		}
	}()
	return r
}

func (r *reaper) stop() {
	signal.Stop(r.signals)
	close(r.signals)
}

// start returns the child's PID, and a channel for its exit code.
func (r *reaper) start(tag uint64, path string, arguments []string, attributes *syscall.ProcAttr) (int, <-chan int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer lendTag(tag)()
	pid, err := syscall.ForkExec(path, arguments, attributes)
	if err != nil {
		return 0, nil, err
	}
	exit := make(chan int, 1)
	r.waiting[pid] = exit
	return pid, exit, nil
}

// collect reaps the children that have exited, and reports whether any remain.
func (r *reaper) collect() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.orphans {
		for pid := range r.waiting {
			_, _ = r.reap(pid)
		}
		return len(r.waiting) > 0
	}
	for {
		if pid, err := r.reap(-1); pid <= 0 {
			return !errors.Is(err, unix.ECHILD)
		}
	}
}

func (r *reaper) reap(target int) (int, error) {
	var status unix.WaitStatus
	pid, err := unix.Wait4(target, &status, unix.WNOHANG, nil)
	if exit, known := r.waiting[pid]; known {
		delete(r.waiting, pid)
		if status.Signaled() {
			exit <- 128 + int(status.Signal())
		} else {
			exit <- status.ExitStatus()
		}
	}
	return pid, err
}
