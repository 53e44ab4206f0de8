package daemon

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/guestbin"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/kubehelper"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
)

// recentEnough lets a creation reuse the connection of its review.
const recentEnough = 2 * time.Second

// backends shares one connection to each engine.
type backends struct {
	homeID   string
	home     home.Home
	clusters *kubehelper.Helper

	mu        sync.Mutex
	connected map[placement.Target]connection
}

type connection struct {
	backend sandbox.Backend
	at      time.Time
}

func newBackends(homeID string, h home.Home) *backends {
	b := &backends{homeID: homeID, home: h, connected: map[placement.Target]connection{}}
	b.clusters = &kubehelper.Helper{
		HomeID: homeID, Socket: h.KubernetesSocket(), Guest: b.guest,
		Program: func(ctx context.Context) (string, error) { return guestbin.Kubernetes(ctx, h.CacheFolder()) },
	}
	return b
}

func (b *backends) cached(target placement.Target) connection {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.connected[target]
}

// live returns an engine that has just answered.
func (b *backends) live(ctx context.Context, target placement.Target) (sandbox.Backend, error) {
	if known := b.cached(target); time.Since(known.at) < recentEnough {
		return known.backend, nil
	}
	backend, err := b.connect(ctx, target)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if old := b.connected[target].backend; old != nil {
		_ = old.Close() // drops only idle connections, so its users carry on
	}
	b.connected[target] = connection{backend, time.Now()}
	return backend, nil
}

func (b *backends) connect(ctx context.Context, target placement.Target) (sandbox.Backend, error) {
	switch target.Name() {
	case placement.Kubernetes:
		return b.clusters.Connect(ctx, target)
	case placement.Local:
		return b.connectLocal(target)
	case placement.Docker:
		return docker.Connect(ctx, docker.Options{Endpoint: target.Endpoint, HomeID: b.homeID, Guest: b.guest})
	}
	return nil, fmt.Errorf("this sbx has no back end %q", target.Backend)
}

func (b *backends) guest(ctx context.Context, arch string) (string, error) {
	return guestbin.Path(ctx, b.home.CacheFolder(), arch)
}

// holding returns a way to reach the very engine that a sandbox was made on.
func (b *backends) holding(record store.Sandbox) func(context.Context) (sandbox.Backend, error) {
	target, engineID, name := record.Target, record.EngineID, record.Config.Instance.Name
	return func(ctx context.Context) (sandbox.Backend, error) {
		if known := b.cached(target).backend; known != nil && known.Engine().ID == engineID {
			return known, nil
		}
		backend, err := b.live(ctx, target)
		if err == nil && backend.Engine().ID != engineID {
			return nil, hint.With(fmt.Errorf("%s is not the one that holds sandbox %s", target, name),
				"start that engine again, or give the sandbox up: sbx rm -f %s", name)
		}
		return backend, err
	}
}

func (b *backends) close() {
	b.clusters.Close()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, known := range b.connected {
		_ = known.backend.Close()
	}
}
