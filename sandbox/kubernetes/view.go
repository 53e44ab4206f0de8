package kubernetes

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// view is what the watches have shown of a home's instances, by key.
type view struct {
	close context.CancelFunc
	ctx   context.Context

	mu       sync.Mutex
	pods     map[string]*corev1.Pod
	policies map[string]*networkingv1.NetworkPolicy
	// ended holds the last that was seen of each pod that is gone.
	ended map[string]*corev1.Pod
	// broken holds, by resource, why its watch is down.
	broken map[string]error
	// waiters are woken by a change to their key.
	waiters map[chan struct{}]string
	checks  []cache.InformerSynced
	failed  chan struct{}
}

func (b *Backend) watch() *view {
	v := &view{
		pods: map[string]*corev1.Pod{}, policies: map[string]*networkingv1.NetworkPolicy{}, ended: map[string]*corev1.Pod{},
		broken: map[string]error{}, waiters: map[chan struct{}]string{}, failed: make(chan struct{}, 1),
	}
	v.ctx, v.close = context.WithCancel(context.Background())
	ours := labelHome + "=" + b.options.HomeID
	follow(v, "pods", ours, b.api.Pods(b.namespace), &corev1.Pod{}, func(key string, pod *corev1.Pod, gone bool) {
		if v.pods[key] = pod; gone {
			delete(v.pods, key)
			if v.policies[key] != nil {
				v.ended[key] = pod
			}
		}
	})
	follow(v, "policies", ours, b.api.Policies(b.namespace), &networkingv1.NetworkPolicy{}, func(key string, policy *networkingv1.NetworkPolicy, gone bool) {
		if v.policies[key] = policy; gone {
			delete(v.policies, key)
			delete(v.ended, key)
		}
	})
	return v
}

type watchable[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

type object interface {
	runtime.Object
	metav1.Object
}

// follow calls note, under the lock, with each change to a resource.
func follow[T object, L runtime.Object](v *view, resource, selector string, client watchable[L], example T, note func(key string, changed T, gone bool)) {
	changed := func(item any, gone bool) {
		if tombstone, missed := item.(cache.DeletedFinalStateUnknown); missed {
			item = tombstone.Obj
		}
		found := item.(T)
		v.mu.Lock()
		defer v.mu.Unlock()
		note(keyOf(found), found, gone)
		v.wake(keyOf(found))
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: example,
		ListerWatcher: cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.LabelSelector = selector
				list, err := client.List(ctx, options)
				return list, v.noteHealth(resource, err)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.LabelSelector = selector
				watching, err := client.Watch(ctx, options)
				return watching, v.noteHealth(resource, err)
			},
		}, listsFirst{}),
		Transform: func(item any) (any, error) {
			item.(T).SetManagedFields(nil) // most of an object's size
			return item, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(item any) { changed(item, false) }, UpdateFunc: func(_, item any) { changed(item, false) },
			DeleteFunc: func(item any) { changed(item, true) },
		},
	})
	v.checks = append(v.checks, informer.HasSynced)
	go informer.RunWithContext(v.ctx)
}

// listsFirst does without streamed lists, whose refusal by an older server would look like a fault.
type listsFirst struct{}

func (listsFirst) IsWatchListSemanticsUnSupported() bool { return true }

// noteHealth returns err.
func (v *view) noteHealth(resource string, err error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err == nil || apierrors.IsResourceExpired(err) || apierrors.IsGone(err) { // after those, it lists again
		delete(v.broken, resource)
		return err
	}
	v.broken[resource] = err
	select {
	case v.failed <- struct{}{}:
	default:
	}
	return err
}

// fault says why the view may be out of date, if it may.
func (v *view) fault() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, err := range v.broken {
		return err
	}
	return nil
}

func (v *view) synced(ctx context.Context) error {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-v.failed:
			cancel()
		case <-waiting.Done():
		}
	}()
	if cache.WaitForCacheSync(waiting.Done(), v.checks...) {
		return nil
	} else if err := v.fault(); err != nil {
		return err
	}
	return waiting.Err()
}

func (v *view) wake(key string) {
	for waiter, wanted := range v.waiters {
		if wanted == key {
			select {
			case waiter <- struct{}{}:
			default:
			}
		}
	}
}

// seen is one instance. Each field may be nil, and none may be changed.
type seen struct {
	policy     *networkingv1.NetworkPolicy
	pod, ended *corev1.Pod
}

func (v *view) get(key string) seen {
	v.mu.Lock()
	defer v.mu.Unlock()
	return seen{v.policies[key], v.pods[key], v.ended[key]}
}

func (v *view) all() map[string]seen {
	v.mu.Lock()
	defer v.mu.Unlock()
	instances := make(map[string]seen, len(v.policies))
	for key, policy := range v.policies {
		instances[key] = seen{policy, v.pods[key], v.ended[key]}
	}
	for key, pod := range v.pods {
		instances[key] = seen{v.policies[key], pod, v.ended[key]}
	}
	return instances
}

// subscribe returns a channel that is sent to after each change to an instance.
func (v *view) subscribe(key string) (changes chan struct{}, end func()) {
	changes = make(chan struct{}, 1)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.waiters[changes] = key
	return changes, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.waiters, changes)
	}
}

// await returns once an instance is as done wants it.
func (v *view) await(ctx context.Context, key string, done func(seen) bool) (seen, error) {
	changes, end := v.subscribe(key)
	defer end()
	for {
		now := v.get(key)
		if done(now) {
			return now, nil
		}
		select {
		case <-changes:
		case <-ctx.Done():
			return now, context.Cause(ctx)
		case <-v.ctx.Done():
			return now, v.ctx.Err()
		}
	}
}
