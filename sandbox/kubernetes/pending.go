package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

const (
	// eventDelay spares a quick start the watch of events.
	eventDelay = 2 * time.Second
	// unschedulablePatience is for a place to come free, or an autoscaler to speak up.
	unschedulablePatience = 30 * time.Second
	storagePatience       = 2 * time.Minute
)

// pending follows one pod while it starts.
type pending struct {
	*Backend
	key      string
	pod      *corev1.Pod
	began    time.Time
	changes  chan struct{}
	end      func()
	reported string

	mu sync.Mutex
	// warning is the latest event that says what is amiss, and pulling the latest pull.
	warning, pulling string
	scalingUp        bool
	// unprovided is when a claim was first said to have no storage, which may be long after a node was asked for.
	unprovided time.Time
}

func (b *Backend) follow(pod *corev1.Pod) *pending {
	p := &pending{Backend: b, key: keyOf(pod), pod: pod, began: time.Now()}
	changes, unsubscribe := b.view.subscribe(p.key)
	ctx, cancel := context.WithCancel(b.view.ctx)
	p.changes = changes
	timer := time.AfterFunc(min(eventDelay, b.options.Pods.StartTimeout/4), func() {
		go p.readEvents(ctx, "involvedObject.uid="+string(pod.UID))
		for _, volume := range pod.Spec.Volumes {
			if claim := volume.PersistentVolumeClaim; claim != nil {
				go p.readEvents(ctx, "involvedObject.name="+claim.ClaimName)
			}
		}
	})
	p.end = func() {
		timer.Stop()
		cancel()
		unsubscribe()
	}
	return p
}

// readEvents may fail in silence: events only add to what the pod's status says.
func (p *pending) readEvents(ctx context.Context, selector string) {
	watching, err := p.api.Events(p.namespace).Watch(ctx, metav1.ListOptions{FieldSelector: selector})
	if err != nil {
		return
	}
	defer watching.Stop()
	for change := range watching.ResultChan() {
		if event, ok := change.Object.(*corev1.Event); ok {
			p.note(event)
		}
	}
}

func (p *pending) note(event *corev1.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch ofClaim := event.InvolvedObject.Kind == "PersistentVolumeClaim"; {
	case event.Reason == "TriggeredScaleUp" || event.Reason == "Nominated":
		p.scalingUp = true
	case event.Reason == "Pulling":
		p.pulling = event.Message
	case event.Reason == "Pulled":
		p.pulling = ""
	case ofClaim && event.Reason == "ProvisioningSucceeded":
		p.warning, p.unprovided = "", time.Time{}
	case ofClaim && (event.Type == corev1.EventTypeWarning || event.Reason == "FailedBinding"):
		p.warning = "its claim " + event.InvolvedObject.Name + " has no storage: " + event.Message
		p.unprovided = cmp.Or(p.unprovided, time.Now())
	case event.Type == corev1.EventTypeWarning && event.Reason != "FailedScheduling":
		p.warning = event.Message
	}
	select {
	case p.changes <- struct{}{}:
	default:
	}
}

// current is the pod as it stands, or nil if it is gone.
func (p *pending) current() *corev1.Pod {
	switch now := p.view.get(p.key); {
	case now.pod != nil && now.pod.UID == p.pod.UID:
		return now.pod
	case now.policy == nil || now.ended != nil && now.ended.UID == p.pod.UID:
		return nil
	}
	return p.pod // the watch has yet to show it
}

func (p *pending) hasLeft(container string) bool {
	pod := p.current()
	return pod == nil || stateOf(pod, container).Terminated != nil
}

// until returns the pod once a container runs, or says why it will not.
func (p *pending) until(ctx context.Context, container string) (*corev1.Pod, error) {
	for {
		pod := p.current()
		if pod == nil || pod.DeletionTimestamp != nil {
			return nil, hint.With(errors.New("the sandbox's pod was deleted as it started"), "try again; `kubectl get events -n %s` may say by whom", p.namespace)
		}
		if err := p.failureOf(pod); err != nil {
			return nil, err
		}
		if stateOf(pod, container).Running != nil {
			return pod, nil
		}
		reason, next, patience := p.obstacle(pod)
		if reason != p.reported && time.Since(p.began) >= eventDelay {
			p.reported = reason
			sandbox.Report(ctx, sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Waiting for the pod: " + reason})
		}
		left := patience - time.Since(p.began)
		if left <= 0 {
			return nil, hint.With(fmt.Errorf("the sandbox's pod is still pending after %s: %s", patience, reason), "%s", next)
		}
		select {
		case <-p.changes:
		case <-time.After(min(left, eventDelay)): // looks only at what the watches have brought
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// obstacle says what a pod waits for, what the user can do, and how long it is worth waiting.
func (p *pending) obstacle(pod *corev1.Pod) (reason, next string, patience time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next, patience = "see `kubectl get events -n "+p.namespace+"`, or wait longer by the setting kubernetes.startTimeout", p.options.Pods.StartTimeout
	if fault := p.view.fault(); fault != nil {
		return "the cluster does not answer: " + fault.Error(), "check it with `kubectl get pods`", patience
	}
	switch scheduled := conditionOf(pod, corev1.PodScheduled); {
	case strings.HasPrefix(p.warning, "its claim") && pod.Spec.NodeName == "":
		return p.warning, "set kubernetes.storageClass to one from `kubectl get storageclasses`", min(patience, (p.unprovided.Sub(p.began) + storagePatience).Round(time.Second))
	case scheduled.Status == corev1.ConditionFalse && strings.Contains(scheduled.Message, "PersistentVolumeClaims"):
		return "its claims have no storage yet", next, patience
	case scheduled.Reason == corev1.PodReasonUnschedulable:
		if !p.scalingUp && pod.Status.NominatedNodeName == "" { // a nominated node is being cleared for it
			patience = min(patience, unschedulablePatience)
		}
		next = "ask for less (--cpus, --memory, --gpu), free some room, or add a node"
		if strings.Contains(scheduled.Message, "volume node affinity") || strings.Contains(scheduled.Message, "PersistentVolume's node affinity") {
			next = "make room where its claims are; for a new sandbox, set kubernetes.storageClass to a class that binds at WaitForFirstConsumer"
		}
		return "it is unschedulable: " + scheduled.Message, next, patience
	case pod.Spec.NodeName == "":
		return cmp.Or(scheduled.Message, "no scheduler has given it a node"), next, patience
	}
	return cmp.Or(p.pulling, p.warning, "the node "+pod.Spec.NodeName+" is starting it"), next, patience
}

// failureOf returns what no waiting will mend.
func (p *pending) failureOf(pod *corev1.Pod) error {
	for _, status := range statusesOf(pod) {
		waiting := status.State.Waiting
		switch {
		case waiting == nil:
		case slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}, waiting.Reason):
			image, next := pod.Spec.Containers[0].Image, "name one with --template that the nodes can pull; a private registry needs the setting kubernetes.imagePullSecret"
			if status.Name == isolateContainer {
				image, next = pod.Spec.InitContainers[0].Image, "set kubernetes.initImage to a busybox that the nodes can pull"
			}
			return hint.With(fmt.Errorf("the node cannot pull the image %s (%s): %s", image, waiting.Reason, waiting.Message), "%s", next)
		case strings.HasPrefix(waiting.Reason, "CreateContainer") || waiting.Reason == "RunContainerError":
			return hint.With(fmt.Errorf("the node cannot start the container %s (%s): %s", status.Name, waiting.Reason, waiting.Message), "see `kubectl get events -n %s`", p.namespace)
		}
	}
	if hasEnded(pod) {
		return withKeptHint(errors.New("the sandbox could not start, because " + causeOf(pod)))
	}
	return nil
}
