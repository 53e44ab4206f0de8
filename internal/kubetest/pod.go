package kubetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const podLabel = "sbx.kubetest.pod"

// pod is one pod's life on the node.
type pod struct {
	node      *node
	spec      *corev1.Pod
	simulated bool
	folder    string
	volumes   map[string]string // name → folder
	pause     string            // the container that holds the namespaces
	execs     atomic.Int32      // answered, in a simulated pod

	stopping, killed signal // SIGTERM, then SIGKILL
	ended            signal // the final status is written
	deleted, gone    signal // in the API server: marked, then removed
	delivered        signal // a simulated pod's first init container may end

	mu       sync.Mutex
	status   corev1.PodStatus
	eviction *string
}

func newPod(n *node, spec *corev1.Pod, simulated bool) *pod {
	p := &pod{
		node: n, spec: spec, simulated: simulated, folder: filepath.Join(n.cluster.folder, "pods", string(spec.UID)), volumes: map[string]string{},
		stopping: n.signal(), killed: n.signal(), ended: n.signal(), deleted: n.signal(), gone: n.signal(), delivered: n.signal(),
		status: corev1.PodStatus{Phase: corev1.PodPending, HostIP: "127.0.0.1", StartTime: new(metav1.Now())},
	}
	reason := "ContainerCreating"
	if len(spec.Spec.InitContainers) > 0 {
		reason = "PodInitializing"
	}
	unstarted := func(containers []corev1.Container) (statuses []corev1.ContainerStatus) {
		for _, c := range containers {
			statuses = append(statuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, Started: new(false), State: waiting(reason, "")})
		}
		return statuses
	}
	p.status.InitContainerStatuses, p.status.ContainerStatuses = unstarted(spec.Spec.InitContainers), unstarted(spec.Spec.Containers)
	return p
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// halt starts a graceful stop. Like a kubelet, it allows two seconds at least.
func (p *pod) halt(grace time.Duration) {
	p.stopping.fire()
	time.AfterFunc(max(grace, 2*time.Second), p.killed.fire)
}

func (p *pod) live() {
	n := p.node
	p.report(func() {})
	p.run()
	if p.pause != "" {
		_ = n.engine.ContainerKill(n.ctx, p.pause, "KILL")
	}
	p.report(p.conclude)
	p.ended.fire()

	// Until then, the logs can be read.
	<-p.deleted.Done()
	if !p.simulated && n.ctx.Err() == nil {
		_ = eventually(n.ctx, func() error { return removeContainers(n.ctx, n.engine, podLabel+"="+string(p.spec.UID)) })
		removePodFolder(p.folder)
	}
	now := metav1.NewDeleteOptions(0)
	now.Preconditions = metav1.NewUIDPreconditions(string(p.spec.UID))
	_ = n.cluster.api.Pods(p.spec.Namespace).Delete(n.ctx, p.spec.Name, *now)
	<-p.gone.Done()
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.pods, p.spec.UID)
}

func (p *pod) run() {
	if !p.simulated && (!p.persist("FailedMount", p.makeVolumes) || !p.persist("FailedCreatePodSandBox", p.startPause)) {
		return
	}
	for i, c := range p.spec.Spec.InitContainers {
		if !p.runContainer(c, &p.status.InitContainerStatuses[i]) {
			return
		}
	}
	var running sync.WaitGroup
	for i, c := range p.spec.Spec.Containers {
		running.Go(func() { p.runContainer(c, &p.status.ContainerStatuses[i]) })
	}
	running.Wait()
}

// persist tries a step until it works or the pod is stopped, with an event for each new failure.
func (p *pod) persist(reason string, step func() error) bool {
	for last := ""; p.stopping.Err() == nil; sleep(p.stopping, time.Second) {
		err := step()
		if err == nil {
			return true
		}
		if err.Error() != last {
			last = err.Error()
			p.event(reason, last)
		}
	}
	return false
}

// runContainer reports whether the container ran and succeeded.
func (p *pod) runContainer(c corev1.Container, status *corev1.ContainerStatus) bool {
	id, imageID, wait := "simulated", "sha256:simulated", p.pretend
	if !p.simulated {
		wait = p.wait
		reason := ""
		if !p.persist("Failed", func() (err error) {
			id, imageID, err = p.createContainer(c)
			if err == nil {
				return nil
			}
			state := waiting("CreateContainerError", err.Error())
			if known, ok := errors.AsType[*waitError](err); ok {
				state.Waiting.Reason = known.reason
			}
			if state.Waiting.Reason == "ErrImagePull" && reason != "" {
				state = waiting("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %v", c.Image, err))
			}
			if reason != state.Waiting.Reason {
				reason = state.Waiting.Reason
				p.report(func() { status.State = state })
			}
			return err
		}) {
			return false
		}
	}
	started := metav1.Now()
	isInit := slices.ContainsFunc(p.spec.Spec.InitContainers, func(other corev1.Container) bool { return other.Name == c.Name })
	end := wait(c, id, func() {
		p.report(func() {
			status.ContainerID, status.ImageID, status.Started, status.Ready = containerPrefix+id, imageID, new(true), !isInit
			status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}}
		})
	})
	end.StartedAt, end.FinishedAt, end.ContainerID = started, metav1.Now(), containerPrefix+id
	// The next report carries this: a kubelet shows a last container's end and the pod's together.
	p.mu.Lock()
	status.ContainerID, status.ImageID, status.Started, status.Ready = end.ContainerID, imageID, new(false), isInit && end.ExitCode == 0
	status.State = corev1.ContainerState{Terminated: &end}
	othersRun := !isInit && slices.ContainsFunc(p.status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Terminated == nil })
	p.mu.Unlock()
	if othersRun {
		p.report(func() {})
	}
	return end.ExitCode == 0 && p.stopping.Err() == nil
}

// pretend is wait, for a simulated pod.
func (p *pod) pretend(c corev1.Container, _ string, running func()) corev1.ContainerStateTerminated {
	switch slices.IndexFunc(p.spec.Spec.InitContainers, func(other corev1.Container) bool { return other.Name == c.Name }) {
	case 0:
		running()
		select {
		case <-p.delivered.Done():
		case <-p.stopping.Done():
			return corev1.ContainerStateTerminated{ExitCode: 143, Reason: "Error"}
		}
	case -1:
		running()
		<-p.stopping.Done()
	}
	return corev1.ContainerStateTerminated{Reason: "Completed"}
}

func (p *pod) initialized() bool {
	return !slices.ContainsFunc(p.status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return !s.Ready })
}

// conclude gives the pod its final phase.
func (p *pod) conclude() {
	p.status.Phase = corev1.PodSucceeded
	for i := range p.status.ContainerStatuses {
		state := &p.status.ContainerStatuses[i].State
		if state.Terminated == nil && p.initialized() {
			*state = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode: 137, Reason: "ContainerStatusUnknown", Message: "The container could not be located when the pod was terminated",
			}}
		}
		if state.Terminated == nil || state.Terminated.ExitCode != 0 {
			p.status.Phase = corev1.PodFailed
		}
	}
	if p.eviction != nil {
		p.status.Phase, p.status.Reason, p.status.Message = corev1.PodFailed, "Evicted", *p.eviction
		p.condition(corev1.DisruptionTarget, true, corev1.PodReasonTerminationByKubelet).Message = *p.eviction
	}
}

// report changes the status, works out what follows from it, and sends it.
func (p *pod) report(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	statuses := p.status.ContainerStatuses
	if p.status.Phase == corev1.PodPending && !slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.State.Waiting != nil }) {
		p.status.Phase = corev1.PodRunning
	}
	ready := !slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return !s.Ready })
	over := map[corev1.PodPhase]string{corev1.PodSucceeded: "PodCompleted", corev1.PodFailed: "PodFailed"}[p.status.Phase]
	why := over
	if why == "" && !ready {
		why = "ContainersNotReady"
	}
	p.condition(corev1.PodReadyToStartContainers, over == "" && (p.simulated || p.status.PodIP != ""), "")
	p.condition(corev1.PodInitialized, p.initialized(), map[bool]string{false: "ContainersNotInitialized"}[p.initialized()])
	p.condition(corev1.ContainersReady, ready, why)
	p.condition(corev1.PodReady, ready, why)

	var conditions []map[string]any
	for _, c := range p.status.Conditions {
		// Spelt out, since a patch keeps the old value of a field that it omits.
		conditions = append(conditions, map[string]any{"type": c.Type, "status": c.Status, "reason": c.Reason, "message": c.Message, "lastTransitionTime": c.LastTransitionTime})
	}
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"uid": p.spec.UID}, "status": struct {
		corev1.PodStatus
		Conditions []map[string]any `json:"conditions"`
	}{p.status, conditions}})
	_ = eventually(p.gone, func() error {
		_, err := p.node.cluster.api.Pods(p.spec.Namespace).Patch(p.gone, p.spec.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

func (p *pod) condition(kind corev1.PodConditionType, holds bool, reason string) *corev1.PodCondition {
	i := slices.IndexFunc(p.status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		i = len(p.status.Conditions)
		p.status.Conditions = append(p.status.Conditions, corev1.PodCondition{Type: kind})
	}
	c, status := &p.status.Conditions[i], corev1.ConditionFalse
	if holds {
		status = corev1.ConditionTrue
	}
	if c.Status != status {
		c.Status, c.LastTransitionTime = status, metav1.Now()
	}
	c.Reason = reason
	return c
}

// event records a warning.
func (p *pod) event(reason, message string) {
	now := metav1.Now()
	_, _ = p.node.cluster.api.Events(p.spec.Namespace).Create(context.WithoutCancel(p.node.ctx), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: p.spec.Name + "-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.spec.Namespace, Name: p.spec.Name, UID: p.spec.UID},
		Source:         corev1.EventSource{Component: "kubelet", Host: nodeName},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}, metav1.CreateOptions{})
}
