// Package clusters keeps the helper's connections, one for each namespace.
package clusters

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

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
}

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
	if old := s.current; old == nil || old.files != files || fresh && old.backend.Check(ctx) != nil {
		backend, err := kubernetes.Connect(ctx, kubernetes.Options{Cluster: cluster, HomeID: p.HomeID, Guest: kubehelper.Guest})
		if err != nil {
			return nil, target.Cluster, nil, err
		}
		if s.current = (&connection{backend: backend, files: files}); old != nil {
			go func() {
				old.calls.Wait()
				_ = old.backend.Close()
			}()
		}
	}
	s.current.calls.Add(1)
	return s.current.backend.With(kubernetes.Pods(target.Pods)), placement.Cluster(cluster), s.current.calls.Done, nil
}

func describe(kubeconfig string) (state string) {
	for _, path := range filepath.SplitList(kubeconfig) {
		if info, err := os.Stat(path); err == nil {
			state += fmt.Sprintln(path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return state
}
