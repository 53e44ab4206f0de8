package kubetest

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/docker/docker/client"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

const nodeName = "stand-in"

// node does a kubelet's job, and a storage provisioner's.
type node struct {
	cluster *Cluster
	ctx     context.Context // ends when the cluster stops
	engine  *client.Client
	network *network
	busybox string
	work    sync.WaitGroup

	mu        sync.Mutex
	pods      map[types.UID]*pod
	simulated map[string]bool
	streams   map[net.Conn]string // each exec's connection, and its namespace
}

func (c *Cluster) startNode(engineHost string) (err error) {
	ctx, cancel := context.WithCancel(context.Background())
	n := &node{cluster: c, ctx: ctx, pods: map[types.UID]*pod{}, simulated: map[string]bool{}, streams: map[net.Conn]string{}}
	c.node = n
	defer func() { c.undo = append(c.undo, func() { cancel(); n.work.Wait() }) }()
	if n.engine, err = connectEngine(engineHost); err != nil {
		return err
	}
	c.undo = append(c.undo, func() { _ = n.engine.Close() })
	if n.busybox, err = importBusybox(ctx, n.engine); err != nil {
		return err
	}
	if n.network, err = newNetwork(); err != nil {
		return err
	}
	c.undo = append(c.undo, n.network.close)
	port, err := n.serveStreams()
	if err != nil {
		return err
	}
	n.watch("pods", &corev1.Pod{}, fields.OneTermEqualSelector("spec.nodeName", nodeName), n.podChanged, n.podGone)
	return errors.Join(c.servePods(), n.startProvisioner(), c.create("/api/v1/nodes", `{
		"metadata": {"name": %[1]q, "labels": {"kubernetes.io/hostname": %[1]q, "kubernetes.io/os": "linux", "kubernetes.io/arch": %[2]q}},
		"status": {
			"capacity": {"cpu": "4096", "memory": "16Ti", "ephemeral-storage": "64Ti", "pods": "5000", "nvidia.com/gpu": "8"},
			"conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
			"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
			"daemonEndpoints": {"kubeletEndpoint": {"Port": %[3]d}},
			"nodeInfo": {"operatingSystem": "linux", "architecture": %[2]q}}}`, nodeName, runtime.GOARCH, port))
}

func (n *node) watch(resource string, kind kruntime.Object, selector fields.Selector, changed, gone func(any)) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(n.cluster.api.Core, resource, "", selector),
		ObjectType:    kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    changed,
			UpdateFunc: func(_, object any) { changed(object) },
			DeleteFunc: func(object any) {
				if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
					object = missed.Obj
				}
				gone(object)
			},
		},
	})
	n.work.Go(func() { informer.RunWithContext(n.ctx) })
}

func (n *node) podChanged(object any) {
	spec := object.(*corev1.Pod)
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.pods[spec.UID]
	if p == nil {
		p = newPod(n, spec, n.simulated[spec.Namespace])
		n.pods[spec.UID] = p
		n.work.Go(p.live)
	}
	if spec.DeletionGracePeriodSeconds != nil {
		p.halt(time.Duration(*spec.DeletionGracePeriodSeconds) * time.Second)
		p.deleted.fire()
	}
}

func (n *node) podGone(object any) {
	uid := object.(*corev1.Pod).UID
	n.mu.Lock()
	defer n.mu.Unlock()
	if p := n.pods[uid]; p != nil {
		p.halt(0)
		p.deleted.fire()
		p.gone.fire()
	}
}

// find returns the pod that the API server knows by a name, or nil.
func (n *node) find(namespace, name string) *pod {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.pods {
		if p.spec.Name == name && p.spec.Namespace == namespace && p.gone.Err() == nil {
			return p
		}
	}
	return nil
}

// drain kills a namespace's deleted pods, and waits until nothing is left of them.
func (n *node) drain(namespace string) {
	_ = eventually(n.ctx, func() (err error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, p := range n.pods {
			if p.spec.Namespace == namespace {
				p.killed.fire()
				err = errors.New("a pod remains")
			}
		}
		return err
	})
}

// Evict does what a kubelet does under pressure: it stops the pod gracefully
// and leaves it Failed, with the reason Evicted. It returns when that is so.
func (c *Cluster) Evict(t testing.TB, namespace, pod, message string) {
	t.Helper()
	p := c.standIn(t).find(namespace, pod)
	if p == nil {
		t.Fatalf("the node has no pod %s/%s", namespace, pod)
		return
	}
	p.mu.Lock()
	p.eviction = &message
	p.mu.Unlock()
	p.event("Evicted", message)
	p.halt(time.Duration(*p.spec.Spec.TerminationGracePeriodSeconds) * time.Second)
	<-p.ended.Done()
}

// Simulate makes a namespace's later pods run nothing: the node only walks
// their statuses. The first init container runs until its second exec has been
// answered. An exec of `uname -m` prints this machine's; any other reads its
// input and exits 0.
func (c *Cluster) Simulate(namespace string) {
	if c.Real {
		panic("kubetest: a real cluster cannot simulate pods")
	}
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	c.node.simulated[namespace] = true
}

// signal is something that happens once, or when the cluster stops.
type signal struct {
	context.Context
	fire context.CancelFunc
}

func (n *node) signal() signal {
	ctx, fire := context.WithCancel(n.ctx)
	return signal{ctx, fire}
}
