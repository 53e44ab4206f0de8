// Package clusters keeps the helper's connections, one for each namespace.
package clusters

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/kubehelper"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/sandbox/kubernetes"
)

// Pool is safe for concurrent use.
type Pool struct {
	HomeID string
	// slots maps a resolved kubernetes.Cluster to its *slot.
	slots sync.Map
}

type slot struct {
	mu      sync.Mutex
	current *connection
	// The last try answers for the hundreds of sandboxes that ask at a daemon's start.
	triedFiles string
	triedAt    time.Time
	failure    error
}

const recentEnough = time.Second

type connection struct {
	backend *kubernetes.Backend
	// files describes the kubeconfig as it was read.
	files string
	calls sync.WaitGroup
}

// Open is a [kubehelper.Opener]. It connects anew when the kubeconfig has changed, as after a sign-in.
func (p *Pool) Open(ctx context.Context, target placement.Target, fresh bool) (_ kubehelper.Backend, _ placement.Cluster, release func(), err error) {
	cluster := kubernetes.Cluster(target.Cluster)
	if fresh {
		if cluster, err = cluster.Resolve(); err != nil {
			return nil, target.Cluster, nil, err
		}
	}
	found, _ := p.slots.LoadOrStore(cluster, new(slot))
	s, files := found.(*slot), describe(cluster.Kubeconfig)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.ensure(ctx, kubernetes.Options{Cluster: cluster, HomeID: p.HomeID, Guest: kubehelper.Guest}, files, fresh); err != nil {
		return nil, target.Cluster, nil, err
	}
	s.current.calls.Add(1)
	return s.current.backend.With(kubernetes.Pods(target.Pods)), placement.Cluster(cluster), s.current.calls.Done, nil
}

func (s *slot) ensure(ctx context.Context, options kubernetes.Options, files string, fresh bool) error {
	old := s.current
	switch known := old != nil && old.files == files; {
	case known && !fresh:
		return nil
	case s.triedFiles == files && time.Since(s.triedAt) < recentEnough:
		return s.failure
	case known && old.backend.Check(ctx) == nil:
		s.triedFiles, s.triedAt, s.failure = files, time.Now(), nil
		return nil
	}
	backend, err := kubernetes.Connect(ctx, options)
	if ctx.Err() == nil {
		s.triedFiles, s.triedAt, s.failure = files, time.Now(), err
	}
	if err != nil {
		return err
	}
	if s.current = (&connection{backend: backend, files: files}); old != nil {
		go func() {
			old.calls.Wait()
			_ = old.backend.Close()
		}()
	}
	return nil
}

func describe(kubeconfig string) (state string) {
	for _, path := range filepath.SplitList(kubeconfig) {
		if info, err := os.Stat(path); err == nil {
			state += fmt.Sprintln(path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return state
}
