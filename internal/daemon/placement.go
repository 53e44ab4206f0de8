package daemon

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/kubehelper"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/sandbox"
)

// chooseTarget returns where a caller's new sandbox goes. asked may be empty.
func chooseTarget(ctx context.Context, caller api.Caller, current *settings.Settings, asked string) (placement.Target, error) {
	usual := current.String(settings.Backend)
	switch name := cmp.Or(asked, usual); {
	case !slices.Contains(placement.Backends(), name):
		return placement.Target{}, refuse(api.CodeInvalid, "use --backend docker, kubernetes or local", "%.80q is not a back end", name)
	case name != usual && current.Fixed(settings.Backend):
		return placement.Target{}, refuse(api.CodeInvalid, "leave out --backend", "your organisation fixes %s at %s", settings.Backend, usual)
	case name != usual && keyOf(ctx) != "":
		return placement.Target{}, ownersAlone("choose a back end other than " + usual)
	case name == placement.Kubernetes:
		return clusterTarget(caller.Cluster, current), nil
	case name == placement.Local:
		return placement.Target{Backend: name, Endpoint: caller.Engine}, nil
	case caller.NoEngine != nil:
		return placement.Target{}, caller.NoEngine
	}
	return placement.OnDocker(caller.Engine), nil
}

func clusterTarget(cluster placement.Cluster, current *settings.Settings) placement.Target {
	cluster.Context, cluster.Namespace = current.String(settings.KubernetesContext), current.String(settings.KubernetesNamespace)
	size, _ := units.RAMInBytes(current.String(settings.KubernetesVolumeSize)) // the settings are checked
	patience, _ := time.ParseDuration(current.String(settings.KubernetesStartTimeout))
	return placement.Target{Backend: placement.Kubernetes, Cluster: cluster, Pods: placement.Pods{
		InitImage: current.String(settings.KubernetesInitImage), RuntimeClass: current.String(settings.KubernetesRuntimeClass),
		StorageClass: current.String(settings.KubernetesStorageClass), VolumeBytes: size, PullSecret: current.String(settings.KubernetesPullSecret),
		GPUResource: current.String(settings.KubernetesGPUResource), StartTimeout: patience,
	}}
}

// usualTarget is where a caller's sandboxes go without --backend.
func (d *daemon) usualTarget(ctx context.Context, caller api.Caller) (placement.Target, error) {
	current, err := d.settingsOf(caller)
	if err != nil {
		return placement.Target{}, err
	}
	return chooseTarget(ctx, caller, current, "")
}

func (d *daemon) usualBackend(ctx context.Context, caller api.Caller) (sandbox.Backend, error) {
	target, err := d.usualTarget(ctx, caller)
	if err != nil {
		return nil, err
	}
	return d.backends.live(ctx, target)
}

// place connects to the back end of a new sandbox. A fork has its source's.
func (d *daemon) place(ctx context.Context, c *checkedRequest) (err error) {
	if c.Fork == "" {
		if c.target, err = chooseTarget(ctx, c.Caller, c.settings, c.Backend); err != nil {
			return err
		}
		c.target.Pods.NeverPull = c.target.Backend == placement.Kubernetes && c.Pull == "never"
	}
	c.backend, err = d.backends.live(ctx, c.target)
	if cluster, ok := c.backend.(*kubehelper.Client); ok { // the user may move on to another context
		c.target = cluster.Target()
	}
	return err
}
