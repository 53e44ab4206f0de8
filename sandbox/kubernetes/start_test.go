package kubernetes

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/kubeapi"
	"github.com/sbx/sbx/sandbox"
)

func pendingSince(began time.Time) *pending {
	b := offline()
	b.view = &view{policies: map[string]*networkingv1.NetworkPolicy{"key": {}}}
	return &pending{Backend: b, key: "key", pod: &corev1.Pod{}, began: began}
}

func TestNewNodeIsGivenTimeToServeStreams(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var tries atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && tries.Add(1) == 7 { // one more than a broken stream gets
			cancel()
		}
		http.Error(w, "error dialing backend: remote error: tls: internal error", http.StatusInternalServerError)
	}))
	defer server.Close()
	p := pendingSince(time.Now())
	p.config, p.namespace, p.pod.Name = &rest.Config{Host: server.URL}, "default", "pod"
	var err error
	if p.api, err = kubeapi.New(p.config); err != nil {
		t.Fatal(err)
	}
	var said string
	_, err = p.enter(sandbox.WithReport(ctx, func(progress sandbox.Progress) { said += progress.Text }))
	if !errors.Is(err, context.Canceled) || !strings.Contains(said, "tls: internal error") {
		t.Errorf("after %d tries: %v; it said %q", tries.Load(), err, said)
	}
}

func TestPodIsNotGivenUpWhileItsObstacleIsNew(t *testing.T) {
	p := pendingSince(time.Now().Add(-4 * time.Minute)) // as long as an autoscaler may take
	p.pod.Status.NominatedNodeName = "node"
	p.pod.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "1 node(s) had volume node affinity conflict",
	}}
	if _, next, patience := p.obstacle(p.pod); patience != p.options.Pods.StartTimeout || !strings.Contains(next, "WaitForFirstConsumer") {
		t.Errorf("with a nominated node: %s, %q", patience, next)
	}
	p.note(&corev1.Event{InvolvedObject: corev1.ObjectReference{Kind: "PersistentVolumeClaim"}, Type: corev1.EventTypeWarning, Message: "no topology key found on CSINode"})
	if reason, _, patience := p.obstacle(p.pod); patience < 6*time.Minute || patience == p.options.Pods.StartTimeout {
		t.Errorf("%s: %s", reason, patience)
	}
}

func TestCreationIsRepeatedOnlyAfterALostRaceForAQuota(t *testing.T) {
	lost := apierrors.NewConflict(corev1.Resource("resourcequotas"), "small", errors.New("the object has been modified"))
	answers := []error{lost, lost, apierrors.NewAlreadyExists(corev1.Resource("pods"), "pod"), nil}
	err := admitted(t.Context(), func(context.Context) (err error) {
		err, answers = answers[0], answers[1:]
		return offline().explain("create the pod", err)
	})
	if !apierrors.IsAlreadyExists(err) {
		t.Error(err)
	}
}

func TestRefusalsOfANamespaceHaveANextStep(t *testing.T) {
	for refusal, want := range map[string]string{
		"minimum cpu usage per Container is 200m, but request is 100m":                  "--cpus",
		`Invalid value: "256Mi": must be less than or equal to memory limit of 128Mi`:   "--memory",
		"maximum storage usage per PersistentVolumeClaim is 2Gi, but request is 10Gi":   "kubernetes.volumeSize",
		"unable to validate against any security context constraint: [provider anyuid]": "NET_ADMIN",
	} {
		err := offline().explain("create", apierrors.NewForbidden(corev1.Resource("pods"), "pod", errors.New(refusal)))
		if !strings.Contains(hint.Of(err), want) {
			t.Errorf("%v: %q", err, hint.Of(err))
		}
	}
}

func TestOnlyANodeWithDockerIsShownAnAddress(t *testing.T) {
	for id, want := range map[string]bool{"docker://1": true, "containerd://1": false, "cri-o://1": false} {
		if rereadsAddress(&corev1.Pod{Status: corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{ContainerID: id}}}}) != want {
			t.Error(id)
		}
	}
}
