package placement

import (
	"context"
	"time"
)

// The daemon asks these of the back ends that can answer. A sandbox needs none.

// Historian is a back end that knows when its instances stopped.
type Historian interface {
	StoppedAt(ctx context.Context, key string) (time.Time, error)
}

// Holder is a back end that can name what it holds for a home.
type Holder interface {
	// Holdings maps the ID of each sandbox of which anything exists to its name.
	Holdings(ctx context.Context) (map[string]string, error)
}

// Witness is a back end whose instances can be stopped by others.
type Witness interface {
	// Causes says, by key, why each such instance stopped. The texts are untrusted.
	Causes(ctx context.Context) (map[string]string, error)
}

// RuntimeChecker is a back end that can refuse a runtime beforehand.
type RuntimeChecker interface {
	CheckRuntime(ctx context.Context, name string) error
}
