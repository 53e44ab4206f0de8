package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

func statusesOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func stateOf(pod *corev1.Pod, container string) corev1.ContainerState {
	for _, status := range statusesOf(pod) {
		if status.Name == container {
			return status.State
		}
	}
	return corev1.ContainerState{}
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if at := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); at >= 0 {
		return pod.Status.Conditions[at]
	}
	return corev1.PodCondition{}
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded || stateOf(pod, mainContainer).Terminated != nil
}

func (s seen) isRunning() bool {
	return s.pod != nil && s.pod.DeletionTimestamp == nil && !hasEnded(s.pod) && stateOf(s.pod, mainContainer).Running != nil
}

// cause says why an instance is stopped, unless sbx stopped it.
func (s seen) cause() string {
	if s.isRunning() || s.policy == nil || s.policy.Annotations[noteStopped] != "" {
		return ""
	}
	switch last := cmp.Or(s.pod, s.ended); {
	case last != nil && (hasEnded(last) || last.DeletionTimestamp != nil):
		return causeOf(last)
	case s.pod == nil && s.policy.Annotations[noteArchitecture] != "":
		return "its pod was deleted outside sbx"
	}
	return ""
}

const filesLost = "; changes outside its workspace and volumes since it last started are lost"

func causeOf(pod *corev1.Pod) string {
	loss := ""
	if ended := stateOf(pod, mainContainer).Terminated; ended != nil && ended.ExitCode > 128 {
		loss = filesLost
	}
	switch disruption := conditionOf(pod, corev1.DisruptionTarget); {
	case pod.Status.Reason == "Evicted":
		return "its pod was evicted: " + strings.TrimSpace(pod.Status.Message) + loss
	case disruption.Status == corev1.ConditionTrue:
		return fmt.Sprintf("its pod was evicted (%s): %s%s", disruption.Reason, disruption.Message, loss)
	case pod.Status.Reason != "":
		return fmt.Sprintf("its node refused its pod (%s): %s", pod.Status.Reason, pod.Status.Message)
	case pod.DeletionTimestamp != nil:
		return "its pod was deleted outside sbx" + loss
	}
	return cmp.Or(exitOf(pod), "its guest ended") + loss
}

// exitOf describes the container that failed, if one did.
func exitOf(pod *corev1.Pod) string {
	for _, status := range statusesOf(pod) {
		switch ended := status.State.Terminated; {
		case ended == nil || ended.ExitCode == 0:
		case ended.Reason == "OOMKilled":
			return "it ran out of memory"
		default:
			last := strings.TrimPrefix(strings.TrimSpace(ended.Message), "sbx-guest: ")
			return fmt.Sprintf("its container %s ended with code %d: %.2000s", status.Name, ended.ExitCode, cmp.Or(last, ended.Reason))
		}
	}
	return ""
}

// withKeptHint adds the next step to what the guest has said of the kept files.
func withKeptHint(err error) error {
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "is not the one that the kept files lie on"):
		return hint.With(err, "put the old image back under its tag, or keep only the workspace and volumes with `sbx recreate`")
	case strings.Contains(err.Error(), "no space left"):
		return hint.With(err, "enlarge the sandbox's claim with kubectl; new sandboxes follow the setting kubernetes.volumeSize")
	}
	return err
}

// States reports this home's instances by key. It makes no request.
func (b *Backend) States(context.Context) (map[string]sandbox.State, error) {
	states := map[string]sandbox.State{}
	for key, now := range b.view.all() {
		if states[key] = sandbox.StateStopped; now.isRunning() {
			states[key] = sandbox.StateRunning
		}
	}
	return states, b.explain("watch the sandboxes", b.view.fault())
}

// Causes says why instances were evicted or have failed. It makes no request.
func (b *Backend) Causes(context.Context) (map[string]string, error) {
	causes := map[string]string{}
	for key, now := range b.view.all() {
		if cause := now.cause(); cause != "" {
			causes[key] = cause
		}
	}
	return causes, nil
}

// StoppedAt is the present for a pod that vanished unseen.
func (b *Backend) StoppedAt(_ context.Context, key string) (time.Time, error) {
	now := b.view.get(key)
	if now.policy == nil {
		return time.Time{}, b.noInstance()
	}
	if at, err := time.Parse(time.RFC3339, now.policy.Annotations[noteStopped]); err == nil {
		return at, nil
	}
	if last := cmp.Or(now.pod, now.ended); last != nil && stateOf(last, mainContainer).Terminated != nil {
		return stateOf(last, mainContainer).Terminated.FinishedAt.Time, nil
	}
	return time.Now(), nil
}

// Wait returns once the instance is not running, with the cause.
func (b *Backend) Wait(ctx context.Context, key string) (string, error) {
	now, err := b.view.await(ctx, key, func(now seen) bool { return !now.isRunning() })
	return now.cause(), err
}

// Holdings asks the cluster afresh.
func (b *Backend) Holdings(ctx context.Context) (map[string]string, error) {
	held := map[string]string{}
	err := b.each(ctx, labelHome+"="+b.options.HomeID, func(object metav1.Object, _ remover) error {
		if object.GetDeletionTimestamp() == nil {
			held[object.GetLabels()[labelSandbox]] = object.GetAnnotations()[noteName]
		}
		return nil
	})
	return held, err
}
