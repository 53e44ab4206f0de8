package sandbox

import (
	"context"
	"time"
)

// Ability is something that not every back end can give a sandbox.
type Ability string

// The abilities. A back end has each that it does not say it lacks.
const (
	AbilityMounts          Ability = "mounts"            // folders of the host's
	AbilityPrivileged      Ability = "privileged"        // privileged mode, and so an engine inside
	AbilityServices        Ability = "services"          // see [ServiceRunner]
	AbilityBuilds          Ability = "builds"            // see [Builder]
	AbilityGPU             Ability = "gpu"               // see [Resources]
	AbilityLimits          Ability = "limits"            // on CPUs and memory
	AbilityRuntime         Ability = "runtime"           // see [Instance.Runtime]
	AbilityInstallCache    Ability = "install-cache"     // see [InstallCache]
	AbilityReadOnlyVolumes Ability = "read-only-volumes" // see [Restorer.Fill]
	AbilityAccounts        Ability = "accounts"          // users beside root and agent
)

// Limited is a [Backend] that lacks some abilities.
type Limited interface {
	// Lacks maps each of them to the reason.
	Lacks() map[Ability]string
}

// Historian is a [Backend] that knows when its instances stopped.
type Historian interface {
	StoppedAt(ctx context.Context, key string) (time.Time, error)
}

// Holder is a [Backend] that can name what it holds for a home.
type Holder interface {
	// Holdings maps the ID of each sandbox of which anything exists to its name.
	Holdings(ctx context.Context) (map[string]string, error)
}

// RuntimeChecker is a [Backend] that can refuse an [Instance.Runtime] beforehand.
type RuntimeChecker interface {
	CheckRuntime(ctx context.Context, name string) error
}
