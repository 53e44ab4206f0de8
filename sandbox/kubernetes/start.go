package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// Create makes an instance's policy and claims.
func (b *Backend) Create(ctx context.Context, instance sandbox.Instance) error {
	if instance.ID == "" || len(instance.Mounts)+len(instance.Services) > 0 || instance.Privileged || instance.SocketFolder != "" {
		return errors.New("create a pod: it needs an ID, and can have no mount, service, privilege or socket")
	}
	if err := admitted(ctx, func(ctx context.Context) error {
		_, err := b.api.Policies(b.namespace).Create(ctx, b.policy(instance), metav1.CreateOptions{})
		return b.explain("create the network policy", err)
	}); err != nil {
		return err
	}
	for _, claim := range b.claims(instance) {
		if err := admitted(ctx, func(ctx context.Context) error {
			_, err := b.api.Claims(b.namespace).Create(ctx, claim, metav1.CreateOptions{})
			if apierrors.IsAlreadyExists(err) { // an earlier generation's
				return nil
			}
			return b.explain("create the claim for "+claim.Annotations[noteHolds], err)
		}); err != nil {
			return err
		}
	}
	_, err := b.soon(ctx, instance.Key(), func(now seen) bool { return now.policy != nil })
	return err
}

// admitted is request for a creation. One that loses the race for a quota's counter has made nothing, and is repeated.
func admitted(ctx context.Context, create func(context.Context) error) (err error) {
	for range 10 {
		if err = request(ctx, create); !apierrors.IsConflict(err) {
			break
		}
	}
	return err
}

// soon waits for the watch to show a change that has been made.
func (b *Backend) soon(ctx context.Context, key string, done func(seen) bool) (seen, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	now, err := b.view.await(ctx, key, done)
	return now, b.explain("watch the sandbox", err)
}

func (b *Backend) noInstance() error {
	return fmt.Errorf("%w from the namespace %s", sandbox.ErrNoInstance, b.namespace)
}

// Start makes an instance's pod, and returns once its guest has confirmed that
// there is no way out. It reports why the pod waits with [sandbox.Report]. A pod
// that cannot start is deleted.
func (b *Backend) Start(ctx context.Context, instance sandbox.Instance) error {
	key := instance.Key()
	now := b.view.get(key)
	switch fault := b.view.fault(); {
	case fault != nil:
		return b.explain("watch the sandbox", fault)
	case now.policy == nil:
		return b.noInstance()
	case now.isRunning():
		return nil
	}
	if cause := now.cause(); cause != "" {
		sandbox.Report(ctx, sandbox.Progress{Kind: sandbox.ProgressWarning, Text: "the sandbox had stopped because " + cause})
	}
	if _, err := b.deletePod(ctx, key); err != nil {
		return err
	}
	asked, err := b.pod(instance, now.policy.Annotations)
	if err != nil {
		return err
	}
	var made *corev1.Pod
	if err := admitted(ctx, func(ctx context.Context) (err error) {
		made, err = b.api.Pods(b.namespace).Create(ctx, asked, metav1.CreateOptions{})
		return b.explain("create the pod", err)
	}); err != nil {
		return err
	}
	notes := map[string]any{noteStopped: nil}
	if err = audit(asked, made); err == nil {
		err = b.boot(ctx, made, notes)
	}
	if err != nil {
		b.abandon(ctx, made, now.policy)
		return err
	}
	return b.annotate(ctx, now.policy, notes)
}

// abandon does its best: the next start or removal clears what is left.
func (b *Backend) abandon(ctx context.Context, pod *corev1.Pod, policy *networkingv1.NetworkPolicy) {
	ctx = context.WithoutCancel(ctx)
	_ = request(ctx, func(ctx context.Context) error {
		return b.api.Pods(b.namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{})
	})
	_ = b.markStopped(ctx, policy)
}

// boot takes a pod through its containers, and adds to notes what it learns.
func (b *Backend) boot(ctx context.Context, pod *corev1.Pod, notes map[string]any) error {
	if b.options.Guest == nil {
		return errors.New("start a pod: the back end was given no guest")
	}
	wait := b.follow(pod)
	defer wait.end()
	pod, err := wait.until(ctx, isolateContainer)
	if err != nil {
		return err
	}
	architecture, err := wait.enter(ctx)
	if err != nil {
		return b.explainExec("enter the pod", err)
	}
	guest, err := b.options.Guest(ctx, architecture)
	if err != nil {
		return err
	}
	if err := again(ctx, statusPatience, func() error {
		if wait.hasLeft(isolateContainer) { // which it may before the answer comes
			return nil
		}
		return b.sendGuest(ctx, pod, guest)
	}); err != nil {
		return b.explainExec("send the guest to the pod", err)
	}
	running, err := wait.until(ctx, mainContainer)
	if err != nil {
		return err
	}
	if err := b.confirm(ctx, wait, pod.Name); err != nil {
		return err
	}
	notes[noteArchitecture] = architecture
	if pinned := pinOf(running); pinned != "" {
		notes[notePinned] = pinned
	}
	return nil
}

// enter returns the pod's architecture. A new node runs pods before it serves their
// streams: its certificate, or its tunnel to the API server, comes later.
func (p *pending) enter(ctx context.Context) (architecture string, err error) {
	tries := 0
	err = again(ctx, min(newNodePatience, p.options.Pods.StartTimeout), func() (err error) {
		architecture, err = p.architectureOf(ctx, p.pod.Name)
		if err != nil && (p.hasLeft(isolateContainer) || strings.Contains(err.Error(), "executable file not found")) {
			return complained(err.Error())
		}
		if tries++; err != nil && tries == 5 {
			sandbox.Report(ctx, sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Waiting for the pod's node to let sbx in: " + err.Error()})
		}
		return err
	})
	return architecture, err
}

func (b *Backend) confirm(ctx context.Context, wait *pending, pod string) error {
	ctx, cancel := context.WithTimeout(ctx, b.options.Pods.StartTimeout)
	defer cancel()
	err := again(ctx, streamPatience, func() error {
		return b.exec(ctx, pod, mainContainer, nil, io.Discard, protocol.BinaryPath, protocol.PodConfirm)
	})
	if err == nil {
		return nil
	}
	// If the guest has ended, its own words say more.
	ending, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if now, late := b.view.await(ending, wait.key, func(now seen) bool { return !now.isRunning() }); late == nil && now.cause() != "" {
		return withKeptHint(errors.New("the sandbox could not start, because " + now.cause()))
	}
	return b.explainExec("confirm that the sandbox has no way out", err)
}

func (b *Backend) explainExec(action string, err error) error {
	var status apierrors.APIStatus
	if errors.As(err, &status) || errors.Is(err, context.Canceled) {
		return b.explain(action, err)
	}
	return hint.With(fmt.Errorf("%s: %w", action, err), "check that `kubectl exec` works in the namespace %s, and that kubernetes.initImage has the usual shell tools", b.namespace)
}

// How long a command is tried again.
const (
	streamPatience = 3 * time.Second
	// statusPatience lets a busy kubelet report that a container has ended.
	statusPatience  = 15 * time.Second
	newNodePatience = 2 * time.Minute
)

// again repeats a command whose stream has broken. One that has complained is not repeated.
func again(ctx context.Context, patience time.Duration, command func() error) error {
	for pause := 100 * time.Millisecond; ; patience, pause = patience-pause, min(2*pause, 2*time.Second) {
		err := command()
		if _, final := errors.AsType[complained](err); err == nil || final || apierrors.IsForbidden(err) || patience <= 0 {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// annotate changes a policy's notes, of which nil removes one.
func (b *Backend) annotate(ctx context.Context, policy *networkingv1.NetworkPolicy, notes map[string]any) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": notes}})
	if err != nil {
		return err
	}
	if err := request(ctx, func(ctx context.Context) error {
		_, err := b.api.Policies(b.namespace).Patch(ctx, policy.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return b.explain("note the sandbox's state", err)
	}); err != nil {
		return err
	}
	_, err = b.soon(ctx, keyOf(policy), func(now seen) bool {
		for name, value := range notes {
			if text, _ := value.(string); now.policy != nil && now.policy.Annotations[name] != text {
				return false
			}
		}
		return true
	})
	return err
}

func (b *Backend) markStopped(ctx context.Context, policy *networkingv1.NetworkPolicy) error {
	return b.annotate(ctx, policy, map[string]any{noteStopped: time.Now().UTC().Format(time.RFC3339)})
}
