package sandbox

import "context"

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

// Keeper is a [Backend] whose instances' own files last only as they were last kept.
// A stop keeps them. If it cannot, its error wraps [ErrStopped].
type Keeper interface {
	Keep(ctx context.Context, key string) error
}

type reporterInContext struct{}

// WithReport returns a context in which [Report] calls report.
func WithReport(ctx context.Context, report func(Progress)) context.Context {
	return context.WithValue(ctx, reporterInContext{}, report)
}

// Report lets a [Backend] tell whoever waits for it how things stand.
func Report(ctx context.Context, progress Progress) {
	if report, ok := ctx.Value(reporterInContext{}).(func(Progress)); ok {
		report(progress)
	}
}
