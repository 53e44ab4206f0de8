package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// Stop deletes the instance's pod, whose guest first keeps its files.
func (b *Backend) Stop(ctx context.Context, key string) error {
	now := b.view.get(key)
	if err := b.view.fault(); err != nil {
		return b.explain("watch the sandbox", err)
	} else if now.policy == nil && now.pod == nil {
		return b.noInstance()
	}
	if now.policy != nil && now.policy.Annotations[noteStopped] == "" {
		if err := b.markStopped(ctx, now.policy); err != nil {
			return err
		}
	}
	last, err := b.deletePod(ctx, key)
	if err == nil && now.isRunning() && last != nil && exitOf(last) != "" {
		return withKeptHint(fmt.Errorf("%w, but %s%s", sandbox.ErrStopped, exitOf(last), filesLost))
	}
	return err
}

// deletePod returns the last that was seen of the pod, if there was one. It never
// forces a deletion: two pods of one instance must not write to its claims.
func (b *Backend) deletePod(ctx context.Context, key string) (*corev1.Pod, error) {
	pod := b.view.get(key).pod
	if pod == nil {
		return nil, nil
	}
	if err := request(ctx, func(ctx context.Context) error {
		return b.explain("delete the pod", unlessMissing(b.api.Pods(b.namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{})))
	}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, stopSeconds*time.Second+requestTimeout, hint.With(
		fmt.Errorf("the pod %s does not end", pod.Name), "if its node is lost for good, run: kubectl delete pod --force -n %s %s", b.namespace, pod.Name))
	defer cancel()
	now, err := b.view.await(ctx, key, func(now seen) bool { return now.pod == nil || now.pod.UID != pod.UID })
	return now.ended, err
}

// Remove deletes a sandbox's pods, claims and policies. Finding none is a success.
func (b *Backend) Remove(ctx context.Context, id string) error {
	return b.sweep(ctx, id, func(metav1.Object) bool { return false })
}

// Prune deletes what other generations have left. It may be repeated.
func (b *Backend) Prune(ctx context.Context, keep sandbox.Instance) error {
	return b.sweep(ctx, keep.ID, func(object metav1.Object) bool {
		if _, isClaim := object.(*corev1.PersistentVolumeClaim); isClaim {
			return b.needs(keep, object.GetName())
		}
		return generationOf(object) == keep.Generation
	})
}

type remover func(ctx context.Context, name string, options metav1.DeleteOptions) error

// sweep waits for a pod's end before it goes on, so that none is ever without its policy.
func (b *Backend) sweep(ctx context.Context, id string, spare func(metav1.Object) bool) error {
	return b.each(ctx, fmt.Sprintf("%s=%s,%s=%s", labelHome, b.options.HomeID, labelSandbox, id), func(object metav1.Object, remove remover) error {
		if spare(object) {
			return nil
		}
		within := func(seconds int64) error {
			return request(ctx, func(ctx context.Context) error {
				return b.explain("delete "+object.GetName(), unlessMissing(remove(ctx, object.GetName(), metav1.DeleteOptions{GracePeriodSeconds: &seconds})))
			})
		}
		if err := within(1); err != nil {
			return err
		}
		switch object.(type) {
		case *corev1.PersistentVolumeClaim:
			return nil
		case *corev1.Pod:
			_, err := b.soon(ctx, keyOf(object), func(now seen) bool { return now.pod == nil })
			if errors.Is(err, context.DeadlineExceeded) { // its node is lost
				return within(0)
			}
			return err
		}
		_, err := b.soon(ctx, keyOf(object), func(now seen) bool { return now.policy == nil })
		return err
	})
}

// each lists pods, claims and policies, in that order.
func (b *Backend) each(ctx context.Context, selector string, visit func(metav1.Object, remover) error) error {
	listing, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	options := metav1.ListOptions{LabelSelector: selector}
	pods, err := b.api.Pods(b.namespace).List(listing, options)
	if err != nil {
		return b.explain("list pods", err)
	}
	claims, err := b.api.Claims(b.namespace).List(listing, options)
	if err != nil {
		return b.explain("list claims", err)
	}
	policies, err := b.api.Policies(b.namespace).List(listing, options)
	if err != nil {
		return b.explain("list network policies", err)
	}
	for i := 0; err == nil && i < len(pods.Items); i++ {
		err = visit(&pods.Items[i], b.api.Pods(b.namespace).Delete)
	}
	for i := 0; err == nil && i < len(claims.Items); i++ {
		err = visit(&claims.Items[i], b.api.Claims(b.namespace).Delete)
	}
	for i := 0; err == nil && i < len(policies.Items); i++ {
		err = visit(&policies.Items[i], b.api.Policies(b.namespace).Delete)
	}
	return err
}
