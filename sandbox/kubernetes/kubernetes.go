// Package kubernetes runs sandboxes as pods in one namespace of a cluster.
//
// An instance is a deny-all NetworkPolicy, some claims and, while it runs, a
// pod. All carry the labels sbx.home and sbx.sandbox, and a back end touches
// only those of its own home. It learns of them by watches, and never polls.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/kubeapi"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/sandbox"
)

const (
	requestTimeout = 30 * time.Second
	connectTimeout = 15 * time.Second
)

// Options configures [Connect].
type Options struct {
	Cluster Cluster
	Pods    Pods
	// HomeID keeps apart the sandboxes of homes that share a namespace. It must be a label's value.
	HomeID string
	// Guest returns the path of a static guest for a GOARCH.
	Guest func(ctx context.Context, arch string) (path string, err error)
}

// Pods says how pods and claims are made. Every field may be zero.
type Pods struct {
	// InitImage is trusted, since it runs while the pod still has its network. It needs
	// sh, uname, head, sha256sum, chmod, mv and sleep. The default is busybox.
	InitImage string
	// RuntimeClass is for instances that name no runtime.
	RuntimeClass string
	StorageClass string
	// VolumeBytes is the size of a claim that has none. The default is 10 GiB.
	VolumeBytes int64
	// PullSecret names a Secret for the nodes, which no pod mounts.
	PullSecret string
	// NeverPull allows a sandbox only an image that its node has.
	NeverPull bool
	// GPUResource defaults to nvidia.com/gpu.
	GPUResource string
	// StartTimeout defaults to ten minutes.
	StartTimeout time.Duration
}

// Backend is a [sandbox.Backend] in one namespace.
type Backend struct {
	api       *kubeapi.Client
	config    *rest.Config
	options   Options
	namespace string
	engine    sandbox.Engine
	view      *view
}

var (
	_ sandbox.Backend     = (*Backend)(nil)
	_ sandbox.Replacer    = (*Backend)(nil)
	_ sandbox.Restorer    = (*Backend)(nil)
	_ sandbox.Enforcer    = (*Backend)(nil)
	_ sandbox.Limited     = (*Backend)(nil)
	_ sandbox.Keeper      = (*Backend)(nil)
	_ placement.Witness   = (*Backend)(nil)
	_ placement.Historian = (*Backend)(nil)
	_ placement.Holder    = (*Backend)(nil)
)

// Connect checks that the namespace is there, and reads what it holds for the
// home. Errors have a Hint method with the next step. The caller closes the back end.
func Connect(ctx context.Context, options Options) (*Backend, error) {
	if options.HomeID == "" {
		return nil, errors.New("connect to the cluster: no home ID was given")
	}
	cluster, config, err := options.Cluster.load()
	if err != nil {
		return nil, err
	}
	// The server's own fairness limits us, and its warnings have no terminal to go to.
	config.QPS, config.UserAgent, config.WarningHandler = -1, "sbx", rest.NoWarnings{}
	b := &Backend{config: config, options: options, namespace: cluster.Namespace}
	b.engine = sandbox.Engine{Address: config.Host + ", namespace " + b.namespace, Ownership: sandbox.OwnershipDirect}
	if b.api, err = kubeapi.New(config); err != nil {
		return nil, hint.With(fmt.Errorf("load the credentials for %s: %w", config.Host, err), "check them with `kubectl get pods`")
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	namespace, err := b.api.Namespace(ctx, b.namespace)
	if apierrors.IsNotFound(err) {
		return nil, hint.With(fmt.Errorf("the cluster at %s has no namespace %.80q", config.Host, b.namespace),
			"make it with `kubectl create namespace`, or set kubernetes.namespace to another")
	} else if err != nil {
		return nil, b.explain("read the namespace", err)
	}
	b.engine.ID = string(namespace.UID)
	b.view = b.watch()
	if err := b.view.synced(ctx); err != nil {
		b.view.close()
		return nil, b.explain("list the sandboxes", err)
	}
	return b.With(options.Pods), nil
}

// Check fails if the cluster does not answer, or the namespace has been made anew.
func (b *Backend) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	namespace, err := b.api.Namespace(ctx, b.namespace)
	if err == nil && string(namespace.UID) != b.engine.ID {
		return fmt.Errorf("the namespace %s has been made anew", b.namespace)
	}
	return b.explain("read the namespace", cmp.Or(err, b.view.fault()))
}

// With returns a back end that makes other pods. The two share their watches, and one Close.
func (b *Backend) With(pods Pods) *Backend {
	pods.InitImage, pods.GPUResource = cmp.Or(pods.InitImage, placement.InitImage), cmp.Or(pods.GPUResource, placement.GPUResource)
	pods.VolumeBytes, pods.StartTimeout = cmp.Or(pods.VolumeBytes, 10<<30), cmp.Or(pods.StartTimeout, 10*time.Minute)
	other := *b
	other.options.Pods = pods
	return &other
}

// Engine describes the namespace. Its ID is the namespace's UID.
func (b *Backend) Engine() sandbox.Engine { return b.engine }

// Close ends the watches. Pods and relays carry on.
func (b *Backend) Close() error {
	b.view.close()
	b.api.HTTP.CloseIdleConnections()
	return nil
}

// Lacks names what a pod cannot have.
func (b *Backend) Lacks() map[sandbox.Ability]string {
	return map[sandbox.Ability]string{
		sandbox.AbilityMounts:          "a pod runs on another machine",
		sandbox.AbilityPrivileged:      "a privileged pod could take over its node",
		sandbox.AbilityServices:        "a sandbox's pod has one container",
		sandbox.AbilityBuilds:          "a cluster has no builder, and takes its images from a registry",
		sandbox.AbilityInstallCache:    "a cluster stores no images for sbx",
		sandbox.AbilityReadOnlyVolumes: "a claim that a pod only reads cannot be filled",
	}
}

// Unenforced describes what a pod gets in another way than was asked.
func (b *Backend) Unenforced(instance sandbox.Instance) []string {
	if instance.Resources.GPU == "all" {
		return []string{"the sandbox gets one GPU, since a pod cannot ask for all; a kit's resources.gpu can give a number"}
	}
	return nil
}

// request bounds one request. A change goes on when its caller leaves, so that a
// Remove which follows finds all that was made.
func request(ctx context.Context, do func(context.Context) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return do(ctx)
}
