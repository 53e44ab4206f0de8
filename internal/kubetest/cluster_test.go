package kubetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/remotecommand"
	utilexec "k8s.io/client-go/util/exec"

	"github.com/sbx/sbx/internal/kubeapi"
)

func TestMain(m *testing.M) {
	code := m.Run()
	Stop()
	os.Exit(code)
}

// tenant uses a namespace with the chart's Role.
type tenant struct {
	*Cluster
	t         *testing.T
	namespace string
	config    *rest.Config
	client    *kubeapi.Client
}

func newTenant(t *testing.T) *tenant {
	t.Parallel()
	u := &tenant{Cluster: Shared(t), t: t}
	u.standIn(t)
	u.namespace = u.Namespace(t)
	var err error
	u.config, err = clientcmd.BuildConfigFromFlags("", u.Kubeconfig(t, u.namespace))
	u.must(err)
	u.config.QPS = -1
	u.client, err = kubeapi.New(u.config)
	u.must(err)
	return u
}

func (u *tenant) must(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

// pod creates one from its spec's JSON fields, where IMAGE stands for busybox.
func (u *tenant) pod(name, spec string) {
	u.t.Helper()
	spec = strings.NewReplacer("IMAGE", `"image": "`+u.InitImage(u.t)+`"`, "\n", " ", "\t", "").Replace(spec)
	u.must(u.create("/api/v1/namespaces/"+u.namespace+"/pods", `{"metadata": {"name": %q}, "spec": {"restartPolicy": "Never", %s}}`, name, spec))
}

func (u *tenant) await(name string, reached func(corev1.PodStatus) bool) (status corev1.PodStatus) {
	u.t.Helper()
	u.must(eventually(u.t.Context(), func() error {
		pod, err := u.api.Pods(u.namespace).Get(u.t.Context(), name, metav1.GetOptions{})
		if status = pod.Status; err == nil && !reached(status) {
			events, _ := u.api.Events(u.namespace).List(u.t.Context(), metav1.ListOptions{})
			err = fmt.Errorf("%s is at %v, after %v", name, &status, events)
		}
		return err
	}))
	return status
}

func started(s corev1.PodStatus) bool { return s.Phase != corev1.PodPending }
func over(s corev1.PodStatus) bool    { return started(s) && s.Phase != corev1.PodRunning }

func initializing(s corev1.PodStatus) bool {
	return len(s.InitContainerStatuses) > 0 && s.InitContainerStatuses[0].State.Waiting == nil
}

func (u *tenant) stream(protocol, pod, container string, streams remotecommand.StreamOptions, command ...string) error {
	url := u.client.Core.Post().Namespace(u.namespace).Resource("pods").Name(pod).SubResource("exec").VersionedParams(&corev1.PodExecOptions{
		Container: container, Command: command, Stdin: streams.Stdin != nil, Stdout: true, Stderr: streams.Stderr != nil,
	}, u.client.Parameters).URL()
	executor, err := remotecommand.NewWebSocketExecutor(u.config, http.MethodGet, url.String())
	if protocol == "spdy" {
		executor, err = remotecommand.NewSPDYExecutor(u.config, http.MethodPost, url)
	}
	if err != nil {
		return err
	}
	return executor.StreamWithContext(u.t.Context(), streams)
}

func (u *tenant) exec(pod, container string, command ...string) string {
	u.t.Helper()
	var out, problems bytes.Buffer
	if err := u.stream("websocket", pod, container, remotecommand.StreamOptions{Stdout: &out, Stderr: &problems}, command...); err != nil {
		u.t.Fatalf("%q: %v\n%s%s", command, err, &out, &problems)
	}
	return out.String()
}

func (u *tenant) contains(text string, wanted ...string) {
	u.t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			u.t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestAPodRunsAsUnderAKubelet(t *testing.T) {
	u := newTenant(t)
	u.must(u.create("/api/v1/namespaces/"+u.namespace+"/persistentvolumeclaims",
		`{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}`))
	const volumes = `"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}, {"name": "ram", "emptyDir": {"medium": "Memory"}}]`
	u.pod("first", volumes+`, "hostname": "box", "hostAliases": [{"ip": "192.0.2.7", "hostnames": ["alias"]}],
		"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.53"]}, "securityContext": {"fsGroup": 77},
		"initContainers": [{"name": "init", IMAGE, "command": ["sh", "-c", "until [ -e /ram/go ]; do sleep 0.05; done; ip link del eth0"],
			"securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}, "volumeMounts": [{"name": "ram", "mountPath": "/ram"}]}],
		"containers": [{"name": "main", IMAGE, "workingDir": "/data", "env": [{"name": "A", "value": "a"}, {"name": "B", "value": "$(A)$$(A)$(C)"}],
			"command": ["sh", "-c"], "args": ["trap 'echo bye >last; exit 0' TERM; echo hello; sleep 999 & wait"],
			"securityContext": {"runAsUser": 5, "runAsGroup": 6, "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
			"volumeMounts": [{"name": "data", "mountPath": "/data", "subPath": "a/b"}, {"name": "ram", "mountPath": "/ram", "readOnly": true}]}]`)
	if status := u.await("first", initializing); status.ContainerStatuses[0].State.Waiting.Reason != "PodInitializing" {
		t.Errorf("while an init container runs: %v", &status)
	}
	outside := "nc " + strings.Replace(u.Outside(), ":", " ", 1) + " 2>&1"
	u.contains(u.exec("first", "init", "sh", "-c", outside), "outside\n")
	_ = u.stream("spdy", "first", "init", remotecommand.StreamOptions{Stdout: io.Discard}, "touch", "/ram/go") // the container may end first
	u.await("first", started)
	u.contains(u.exec("first", "main", "sh", "-c", outside+`; hostname; id; pwd; env; touch /x /ram/x 2>&1; grep ram /proc/mounts
		cat /etc/hosts /etc/resolv.conf /proc/self/status /var/run/secrets/kubernetes.io/serviceaccount/namespace`),
		"unreachable", "box\n", "uid=5 gid=6 groups=", "77", "\n/data\n", "B=a$(A)$(C)\n", "KUBERNETES_SERVICE_PORT=443", "touch: /x: Read-only", "/ram/x: Read-only",
		"tmpfs /ram", "192.0.2.7\talias\nnameserver 127.0.0.53\nName:", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", u.namespace)

	for _, protocol := range []string{"websocket", "spdy"} {
		input := strings.Repeat("0123456789", 200_000)
		var out, problems bytes.Buffer
		err := u.stream(protocol, "first", "main", remotecommand.StreamOptions{Stdin: strings.NewReader(input), Stdout: &out, Stderr: &problems}, "sh", "-c", "cat; echo no >&2; exit 3")
		if exit, ok := errors.AsType[utilexec.CodeExitError](err); !ok || exit.Code != 3 || out.String() != input || problems.String() != "no\n" {
			t.Errorf("%s: %v, with %d bytes and %q", protocol, err, out.Len(), &problems)
		}
		// This ends only if the stream is cut.
		said, say := io.Pipe()
		go func() { _, _ = said.Read(make([]byte, 9)); u.BreakStreamsIn(t, u.namespace) }()
		_ = u.stream(protocol, "first", "main", remotecommand.StreamOptions{Stdout: say}, "sh", "-c", "echo; sleep 999")
	}
	log, err := u.api.Core.Get().Namespace(u.namespace).Resource("pods").Name("first").SubResource("log").DoRaw(t.Context())
	if string(log) != "hello\n" {
		t.Errorf("the log is %q, %v", log, err)
	}

	u.must(u.client.Pods(u.namespace).Delete(t.Context(), "first", metav1.DeleteOptions{}))
	u.must(eventually(t.Context(), func() error {
		if _, err := u.api.Pods(u.namespace).Get(t.Context(), "first", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.New("the pod remains")
		}
		return nil
	}))
	// The claim hides what the image has there, and keeps what the first pod wrote as it stopped.
	u.pod("second", volumes+`, "containers": [{"name": "main", IMAGE, "command": ["sh", "-c", "ls /tmp; cat /tmp/a/b/last; exit 7"],
		"terminationMessagePolicy": "FallbackToLogsOnError", "volumeMounts": [{"name": "data", "mountPath": "/tmp"}]}]`)
	status := u.await("second", over)
	if end := status.ContainerStatuses[0].State.Terminated; status.Phase != corev1.PodFailed || end.ExitCode != 7 || end.Reason != "Error" || end.Message != "a\nbye\n" {
		t.Errorf("the second pod ended as %v", &status)
	}
}

func TestAMissingImageIsNotPulled(t *testing.T) {
	u := newTenant(t)
	u.pod("lost", `"containers": [{"name": "main", "image": "sbx-test/absent:1"}]`)
	u.await("lost", func(s corev1.PodStatus) bool {
		return len(s.ContainerStatuses) > 0 && s.ContainerStatuses[0].State.Waiting.Reason == "ImagePullBackOff"
	})
}

func TestASimulatedPodIsWalkedThroughAndEvicted(t *testing.T) {
	u := newTenant(t)
	u.Simulate(u.namespace)
	u.pod("ghost", `"initContainers": [{"name": "one", "image": "none"}, {"name": "two", "image": "none"}],
		"containers": [{"name": "main", "image": "none", "resources": {"limits": {"nvidia.com/gpu": 1}}}]`)
	u.await("ghost", initializing)
	u.contains(u.exec("ghost", "one", "uname", "-m"), "64\n")
	u.exec("ghost", "one", "anything")
	u.await("ghost", started)
	u.Evict(t, u.namespace, "ghost", "low on memory")
	if status := u.await("ghost", over); status.Phase != corev1.PodFailed || status.Reason != "Evicted" || status.Message != "low on memory" {
		t.Errorf("the pod ended as %v", &status)
	}
	if _, err := u.client.Pods("default").List(context.Background(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("listing another namespace: %v", err)
	}
	if got := u.Requests(u.namespace); got != 3 {
		t.Errorf("two execs and a list were counted as %d requests", got)
	}
}
