package daemon

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/guestbin"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
)

// recentEnough lets a creation reuse the connection of its review.
const recentEnough = 2 * time.Second

// backends shares one connection to each engine.
type backends struct {
	homeID, cacheFolder string

	mu        sync.Mutex
	connected map[docker.Endpoint]connection
}

type connection struct {
	backend sandbox.Backend
	at      time.Time
}

func newBackends(homeID, cacheFolder string) *backends {
	return &backends{homeID: homeID, cacheFolder: cacheFolder, connected: map[docker.Endpoint]connection{}}
}

func (b *backends) cached(endpoint docker.Endpoint) connection {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.connected[endpoint]
}

// live returns an engine that has just answered.
func (b *backends) live(ctx context.Context, endpoint docker.Endpoint) (sandbox.Backend, error) {
	if known := b.cached(endpoint); time.Since(known.at) < recentEnough {
		return known.backend, nil
	}
	backend, err := docker.Connect(ctx, docker.Options{
		Endpoint: endpoint, HomeID: b.homeID,
		Guest: func(ctx context.Context, arch string) (string, error) { return guestbin.Path(ctx, b.cacheFolder, arch) },
	})
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if old := b.connected[endpoint].backend; old != nil {
		_ = old.Close() // drops only idle connections, so its users carry on
	}
	b.connected[endpoint] = connection{backend, time.Now()}
	return backend, nil
}

// holding returns a way to reach the very engine that a sandbox was made on.
func (b *backends) holding(record store.Sandbox) func(context.Context) (sandbox.Backend, error) {
	endpoint, engineID, name := record.Endpoint, record.EngineID, record.Config.Instance.Name
	return func(ctx context.Context) (sandbox.Backend, error) {
		if known := b.cached(endpoint).backend; known != nil && known.Engine().ID == engineID {
			return known, nil
		}
		backend, err := b.live(ctx, endpoint)
		if err == nil && backend.Engine().ID != engineID {
			return nil, hint.With(fmt.Errorf("the engine at %s is not the one that holds sandbox %s", endpoint.Host, name),
				"start that engine again, or give the sandbox up: sbx rm -f %s", name)
		}
		return backend, err
	}
}

func (b *backends) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, known := range b.connected {
		_ = known.backend.Close()
	}
}
