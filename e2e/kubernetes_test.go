package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/sandbox/docker"
)

func (b *backend) pod() corev1.Pod {
	b.t.Helper()
	pods := decode[corev1.PodList](b.t, b.kubectl("get", "pods", "-o", "json")).Items
	if len(pods) != 1 {
		b.t.Fatalf("%d pods", len(pods))
	}
	return pods[0]
}

func (b *backend) apply(manifest string) {
	b.t.Helper()
	b.cluster.Kubectl(b.t, manifest, "--namespace", b.namespace, "apply", "-f", "-")
}

// emptied waits for claims, which go once their pods have.
func (b *backend) emptied() {
	b.t.Helper()
	eventually(b.t, "the namespace to be empty", func() bool { return b.kubectl("get", "pods,pvc,networkpolicies", "-o", "name") == "" })
}

// helperProcess returns the only child of the user's daemon.
func (b *backend) helperProcess() *os.Process {
	b.t.Helper()
	daemon := decode[struct{ PID int }](b.t, b.must("daemon", "status", "--json")).PID
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", daemon))
	var children string
	for _, list := range lists {
		text, _ := os.ReadFile(list) // its thread may have ended
		children += string(text)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(children))
	check(b.t, err)
	process, err := os.FindProcess(pid)
	check(b.t, err)
	return process
}

// onStandInNode returns a user whose sandboxes have only busybox.
func onStandInNode(t *testing.T) *backend {
	t.Helper()
	b := newBareClusterUser(t)
	if b.cluster.Real {
		t.Skip("this needs the stand-in node")
	}
	b.flags = []string{"--template", b.small, "--pull", "never"}
	return b
}

// withStopSignal returns an image like another, but for its STOPSIGNAL.
func withStopSignal(t *testing.T, base, signal string) string {
	t.Helper()
	engine, name := openEngine(t), "sbx-test/signalled:"+rand.Text()
	made, err := engine.ContainerCreate(t.Context(), &container.Config{Image: base, StopSignal: signal}, nil, nil, nil, "")
	check(t, err)
	_, err = engine.ContainerCommit(t.Context(), made.ID, container.CommitOptions{Reference: name})
	check(t, errors.Join(err, engine.ContainerRemove(t.Context(), made.ID, container.RemoveOptions{})))
	t.Cleanup(func() { _, _ = engine.ImageRemove(context.Background(), name, image.RemoveOptions{Force: true}) })
	return name
}

func TestPodHasWhatTheKitAsksForAndNoSecretOrWayOut(t *testing.T) {
	b := onStandInNode(t)
	key := newKey()
	b.setSecret("acme", key)
	b.apply(`{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "` + b.namespace + `"}, "handler": "runc"}`)
	b.must("settings", "set", "kubernetes.volumeSize", "2g")
	agent := b.kit("large", `{schemaVersion: "2", kind: sandbox, name: large, sandbox: {image: unused, resources: {cpu: 1.5, memory: 1g, gpu: "2"}},
volumes: [{path: /data, size: 3g}, {path: /home/agent/.a}, {path: /home/agent/.b}]}`)
	b.must(append([]string{"create", agent, "--name", "Box.1", "--yes", "--runtime", b.namespace, "--kit", b.mixin("acme", acmeKit), "-e", "PLAIN=private-text"}, b.flags...)...)

	pod := b.pod()
	limits := pod.Spec.Containers[0].Resources.Limits
	equal(t, "limits", fmt.Sprint(limits.Cpu(), limits.Memory(), limits.Name("nvidia.com/gpu", "")), "1500m 1Gi 2")
	equal(t, "the runtime class", *pod.Spec.RuntimeClassName, b.namespace)
	equal(t, "a token is mounted", *pod.Spec.AutomountServiceAccountToken, false)
	claims := strings.Fields(b.kubectl("get", "pvc", "-o", `jsonpath={range .items[*]}{.metadata.annotations.sbx\.holds}={.spec.resources.requests.storage} {end}`))
	slices.Sort(claims)
	equal(t, "claims", fmt.Sprint(claims), "[/data=3Gi /home/agent/workspace=2Gi files=2Gi history=2Gi]")
	policy := decode[networkingv1.NetworkPolicyList](t, b.kubectl("get", "networkpolicies", "-o", "json")).Items[0].Spec
	equal(t, "the policy", fmt.Sprint(policy.PolicyTypes, len(policy.Ingress), len(policy.Egress)), "[Ingress Egress] 0 0")
	for name, value := range policy.PodSelector.MatchLabels {
		equal(t, "the pod's label "+name, pod.Labels[name], value)
	}
	if objects := b.kubectl("get", "pods,pvc,networkpolicies,secrets,configmaps", "-o", "json"); strings.Contains(objects, key) || strings.Contains(objects, "private-text") {
		t.Errorf("the cluster has a secret or a variable: %s", objects)
	}

	// The node enforces no policy, and package kubetest shows that its other pods reach this server.
	outside := "timeout 10 wget -q -Y off -O- http://" + b.cluster.Outside() + " 2>&1 | sed 's/^wget: .*/cut/'"
	equal(t, "its own address, and the kubelet's variables", b.sh("Box.1", "hostname -i; env | grep ^KUBERNETES_ || true"), "127.0.0.1")
	equal(t, "through sbx", b.sh("Box.1", "ls /sys/class/net | grep -c eth || true; test ! -e /var/run/secrets; "+outside), "0\ncut")
	b.must("daemon", "stop")
	equal(t, "behind sbx's back", b.kubectl("exec", pod.Name, "-c", "sandbox", "--", "sh", "-c", outside), "cut")
	b.must("rm", "-f", "Box.1")
	b.emptied()
}

func TestPodOutlastsBrokenStreamsAndItsFilesAnEviction(t *testing.T) {
	b := onStandInNode(t)
	b.flags[1] = withStopSignal(t, b.small, "SIGQUIT") // as nginx and PHP have
	inside := func(script string) string {
		return b.kubectl("exec", b.pod().Name, "-c", "sandbox", "--", "sh", "-c", script)
	}
	slow := b.mixin("slow", "setup: {install: [{command: 'echo step $((6*7)); until [ -e /go ]; do sleep 0.05; done'}, {command: 'echo installed >/installed'}]}")
	creation := b.command(b.creation("box", "--yes", "--kit", slow)...)
	log := filepath.Join(b.root, "creation")
	file, err := os.Create(log)
	check(t, err)
	creation.Stderr = file
	check(t, creation.Start())
	eventually(t, "the install step", func() bool { return strings.Contains(readFile(t, log), "step 42") })
	b.cluster.BreakStreamsIn(t, b.namespace)
	inside("touch /go")
	if err := creation.Wait(); err != nil {
		t.Fatalf("%v: %s", err, readFile(t, log))
	}

	var output, want bytes.Buffer
	command := b.command("exec", "box", "sh", "-c", "seq 1 1000; touch half; until [ -e on ]; do sleep 0.05; done; seq 1001 300000")
	command.Stdout = &output
	check(t, command.Start())
	eventually(t, "the first half", func() bool { return b.run("exec", "box", "test", "-e", "half").code == 0 })
	b.cluster.BreakStreamsIn(t, b.namespace)
	inside("touch /home/agent/workspace/on")
	check(t, command.Wait())
	for i := range 300000 {
		fmt.Fprintln(&want, i+1)
	}
	equal(t, "digest of the output", sha256.Sum256(output.Bytes()), sha256.Sum256(want.Bytes()))

	helper := b.helperProcess()
	check(t, helper.Kill())
	eventually(t, "a new helper", func() bool { return b.run("exec", "box", "true").code == 0 && b.helperProcess().Pid != helper.Pid })

	b.asRoot("box", "echo later >/later")
	b.cluster.Evict(t, b.namespace, b.pod().Name, "The node was low on resource: memory.\x1b[2J")
	eventually(t, "the eviction", func() bool { return b.statusOf("box") == "stopped" })
	listed := b.run("ls").stderr
	if contains(t, listed, "evicted", "low on resource: memory"); strings.Contains(listed, "\x1b[2J") {
		t.Errorf("the cluster's text reached the terminal as it was: %q", listed)
	}
	again := b.run("exec", "box", "cat", "/installed", "/later")
	equal(t, "files after the eviction", again.stdout, "installed\nlater\n")
	contains(t, again.stderr, "evicted")

	b.kubectl("delete", "pod", b.pod().Name)
	b.must("daemon", "stop")
	contains(t, b.run("ls").stderr, "deleted outside sbx")
	b.must("stop", "box")
	equal(t, "what ls says after a stop", b.run("ls").stderr, "")
}

// negligentImage is an init image whose shell takes the guest and leaves the network as it is.
func negligentImage(t *testing.T) string {
	t.Helper()
	busybox, err := exec.LookPath("busybox")
	check(t, err)
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for name, content := range map[string]string{
		"bin/busybox": readFile(t, busybox),
		"usr/bin/sh":  "#!/bin/sh\ncase $2 in *pod-isolate) until [ -x $3 ]; do sleep 0.05; done; exit; esac\nexec /bin/sh \"$@\"\n",
	} {
		check(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, _ = archive.Write([]byte(content)) // the next header reports a failure
	}
	for applet := range strings.FieldsSeq("sh uname head sha256sum chmod mv sleep") {
		check(t, archive.WriteHeader(&tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}))
	}
	check(t, archive.Close())
	engine, err := docker.Connect(t.Context(), docker.Options{Endpoint: enginetest.Endpoint(t), HomeID: "none"})
	check(t, err)
	name := "sbx-test/negligent:" + rand.Text()
	check(t, engine.Import(t.Context(), &layer, name))
	t.Cleanup(func() { check(t, errors.Join(engine.RemoveImage(context.Background(), name, true), engine.Close())) })
	return name
}

func TestPodThatCannotStartGivesItsCauseAndLeavesNothing(t *testing.T) {
	b := onStandInNode(t)
	fails := func(args []string, words ...string) {
		t.Helper()
		b.refused(args, words...)
		equal(t, "sandboxes", len(b.sandboxes()), 0)
		b.emptied()
	}
	with := func(setting, value string, try func()) {
		old := b.must("settings", "get", setting)
		b.must("settings", "set", setting, value)
		try()
		b.must("settings", "set", setting, old)
	}
	fails([]string{"create", "shell", "--template", "no-such/image", "--pull", "never"}, "cannot pull the image no-such/image", "--template")
	with("kubernetes.initImage", "no-such/init", func() { fails(b.creation("box"), "cannot pull the image no-such/init", "kubernetes.initImage") })
	with("kubernetes.initImage", negligentImage(t), func() {
		fails(b.creation("box", "--yes", "--kit", b.mixin("eager", "setup: {install: [{command: 'exit 3'}]}")), "there is a way out", "eth0")
	})
	fails(b.creation("box", "--runtime", "no-such-class"), "no-such-class", "kubectl get runtimeclasses")
	writeFile(t, filepath.Join(b.root, "org/org.yaml"), "{version: 1, settings: {kubernetes.runtimeClass: strong}}")
	b.must("daemon", "stop")
	b.with(orgVariable+"="+filepath.Join(b.root, "org")).refused(b.creation("box", "--runtime", "weak"), "fixes kubernetes.runtimeClass")
	b.must("daemon", "stop")
	with("kubernetes.startTimeout", "4s", func() {
		fails(b.creation("box", "--cpus", "99999"), "unschedulable", "Insufficient cpu", "--cpus")
		with("kubernetes.storageClass", "no-such-storage", func() { fails(b.creation("box"), "pending", "no-such-storage", "kubernetes.storageClass") })
	})

	b.kubectl("label", "namespace", b.namespace, "pod-security.kubernetes.io/enforce=baseline")
	fails(b.creation("box"), "PodSecurity", "NET_ADMIN", "kubectl label")
	b.kubectl("label", "namespace", b.namespace, "pod-security.kubernetes.io/enforce-")

	b.kubectl("create", "quota", "small", "--hard", "pods=0")
	eventually(t, "the quota", func() bool { return b.kubectl("get", "quota", "small", "-o", "jsonpath={.status.used.pods}") == "0" })
	fails(b.creation("box"), "quota is used up", "small", "pods=0")
}

func TestClusterIsChosenByContextAndNeverChangesByItself(t *testing.T) {
	b := onStandInNode(t)
	b.must(b.creation("box")...)
	b.refused([]string{"run", "--name", "box", "--backend", "docker"}, "--backend: docker (was kubernetes)")

	// The user moves on to a context in which the account may do nothing.
	config := b.variable("KUBECONFIG")
	view := func(path string) string {
		return b.kubectl("--kubeconfig", config, "config", "view", "-o", "jsonpath="+path)
	}
	first := view("{.current-context}")
	b.cluster.Kubectl(t, "", "--kubeconfig", config, "config", "set-context", "elsewhere", "--namespace", "default",
		"--cluster", view("{.contexts[0].context.cluster}"), "--user", view("{.contexts[0].context.user}"))
	b.cluster.Kubectl(t, "", "--kubeconfig", config, "config", "use-context", "elsewhere")
	b.must("daemon", "stop")
	equal(t, "the sandbox stays where it is", b.sh("box", "hostname"), "box")
	b.refused(b.creation("second"), "forbidden", "Role")
	b.with("SBX_KUBERNETES_CONTEXT=typo").refused(b.creation("second"), `no context "typo"`, "elsewhere", first)
	b.with("KUBECONFIG="+filepath.Join(b.home, "none")).refused(b.creation("second"), "no Kubernetes cluster is configured", "KUBECONFIG")

	dead, token := filepath.Join(b.home, "dead é"), newKey()
	writeFile(t, dead, "\ufeffcurrent-context: c\r\ncontexts: [{name: c, context: {cluster: c}}]\r\nclusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]\r\n")
	b.with("KUBECONFIG="+dead).refused(b.creation("second"), "127.0.0.1:1 does not answer")
	writeFile(t, dead, "users: [{name: u, user: "+token+"}]")
	if refusal := b.with("KUBECONFIG=" + dead).run(b.creation("second")...); !strings.Contains(refusal.stderr, "read the kubeconfig") || strings.Contains(refusal.stderr, token[:16]) {
		t.Error(refusal)
	}
	equal(t, "sandboxes", len(b.sandboxes()), 1)
}

func TestNoCommandLinksClientGo(t *testing.T) {
	t.Parallel()
	imports, err := exec.Command("go", "list", "-deps", "../cmd/sbx", "../cmd/sbx-guest").Output()
	check(t, err)
	contains(t, string(imports), "/internal/kubehelper\n")
	for path := range strings.Lines(string(imports)) {
		if strings.HasPrefix(path, "k8s.io/client-go") || strings.HasPrefix(path, "k8s.io/api") {
			t.Errorf("every start would pay for %s", path)
		}
	}
}
