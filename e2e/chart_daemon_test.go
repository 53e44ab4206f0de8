package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sbx/sbx/internal/kubetest"
)

const daemonValues = `
image: {repository: sbx-test/daemon, tag: %[1]s}
sandboxes: {namespace: %[1]s}
tls: {existingSecret: certificate}
settings:
  kubernetes.initImage: %[2]s
  network.hosts: {api.acme.test: %[3]s}
  network.extraCAs: [/etc/sbx/ca.pem]
  api.maxUploadMB: 2000000
files:
  ca.pem: %[4]q
  org.yaml: "{version: 1, deny: [{name: pastes, hosts: [paste.test]}]}"
`

const firstDaemonValues = `
policy:
  preset: balanced
  rules:
    - {effect: allow, hosts: [api.acme.test]}
    - {effect: allow, hosts: [dropped.test]}
    - {effect: allow, hosts: [removed.test]}
    - {effect: deny, hosts: [api.acme.test], methods: [PUT], path: "/it's/$HOME"}
secrets:
  - {service: acme, domains: [api.acme.test], from: {name: keys, key: acme}}
  - {env: KEPT_KEY, hosts: [api.acme.test], placeholder: "kept-key-{rand}", from: {name: keys, key: acme}}
  - {service: dropped, from: {name: keys, key: other}}
  - {service: removed, from: {name: keys, key: other}}
  - {env: DROPPED_KEY, hosts: ["*.dropped.test"], placeholder: "dropped-key-{rand}", from: {name: keys, key: other}}
  - {registry: registry.dropped.test, username: kits, from: {name: keys, key: other}}
  - {proxy: "http://sbx@proxy.dropped.test:3128", from: {name: keys, key: other}}
`

const secondDaemonValues = `
policy:
  rules: [{effect: allow, hosts: [api.acme.test]}]
secrets:
  - {service: acme, domains: [api.acme.test], from: {name: keys, key: acme}}
  - {env: KEPT_KEY, hosts: [api.acme.test], placeholder: "kept-key-{rand}", from: {name: keys, key: acme}}
`

// The chart's own pod runs on the stand-in node, from the chart's Dockerfile.
func TestChartSufficesForTheDaemonsWork(t *testing.T) {
	u := newUser(t)
	cluster := kubetest.Shared(t)
	outside := cluster.Listen(t)
	sandboxes, secret := cluster.Namespace(t), newKey()
	buildDaemonImage(u, "sbx-test/daemon:"+sandboxes, cluster.InitImage(t))
	r := newChartRelease(t) // after the image, so that its pods go first

	// One certificate serves the daemon, and a service that only pods can reach.
	n := u.internet()
	leaf := n.sign(&x509.Certificate{DNSNames: []string{"api.acme.test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	private, err := x509.MarshalPKCS8PrivateKey(n.key)
	check(t, err)
	acme := &httptest.Server{Listener: outside, TLS: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: n.key}}}}
	acme.Config = &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "the real key came: ", r.Header.Get("Authorization") == "Bearer "+secret)
	})}
	acme.StartTLS()
	defer acme.Close()
	r.secret("keys", map[string]string{"acme": secret, "other": newKey()})
	r.secret("certificate", map[string]string{
		"tls.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf})),
		"tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	})
	acmeAddress, acmePort, _ := net.SplitHostPort(outside.Addr().String())
	authority := filepath.Join(u.root, "ca.pem")
	values := fmt.Sprintf(daemonValues, sandboxes, r.cluster.InitImage(t), acmeAddress, readFile(t, authority))
	callAcme := `curl -sS -H "Authorization: Bearer $ACME_KEY" https://api.acme.test:` + acmePort

	r.install(values + firstDaemonValues)
	key := r.key()
	connect := func() *user {
		return u.with("SBX_HOST="+r.startDaemon(), "SBX_API_KEY="+key, "SBX_CA_FILE="+authority, "DOCKER_HOST=unix:///absent")
	}
	remote := connect()
	contains(t, r.inDaemon("sbx policy ls --wide; sbx secret ls; sbx settings get api.maxUploadMB"),
		"balanced", "dropped.test", "/it's/$HOME", "paste.test", "DROPPED_KEY", "registry.dropped.test", "proxy-", "2000000")
	writeFile(t, filepath.Join(u.work, "note"), "sent ")
	u.commitProject()
	remote.must("create", "shell", ".", "--clone", "--name", "box", "--yes", "--template", shellImage(t), "--pull", "never", "--kit", u.mixin("acme", acmeKit))
	equal(t, "the service's answer", remote.sh("box", callAcme), "the real key came: true")
	placeholder := remote.sh("box", `echo "$KEPT_KEY"`)
	remote.must("cp", "note", "box:/tmp/note")
	remote.sh("box", "cat /tmp/note >>note; git commit -qam more")
	fetch := fmt.Sprintf("SBX_HOST=%s SBX_API_KEY=%s SBX_CA_FILE=%s git fetch -q sandbox-box", remote.variable("SBX_HOST"), key, authority)
	equal(t, "the commit fetched", u.onHost(fetch+"; git log -1 --format=%s sandbox-box/main"), "more")
	equal(t, "the sandboxes' pods", r.count(sandboxes, "pods"), 1)
	seen := remote.sh("box", "env") + r.kubectl("", "logs", "daemon") + r.inDaemon("cat /proc/[0-9]*/cmdline || true") +
		r.kubectl("", "get", "deployments,services,configmaps,serviceaccounts,pods,events", "-o", "json") +
		cluster.Kubectl(t, "", "get", "pods,persistentvolumeclaims,networkpolicies,secrets,configmaps,events", "--namespace", sandboxes, "-o", "json")
	for _, value := range []string{secret, key} {
		if strings.Contains(seen, value) || strings.Contains(seen, base64.StdEncoding.EncodeToString([]byte(value))) {
			t.Error("a secret is in the sandbox, an object, the log or a process's arguments")
		}
	}

	// SIGTERM, as at an upgrade.
	r.inDaemon(`sbx policy allow network by-hand.test; sbx secret rm removed -f; sbx policy rm network --resource removed.test -f; (sleep 0.2; kill 1) >/dev/null 2>&1 &`)
	equal(t, "the exit code after SIGTERM", r.daemonEnd().ExitCode, 0)
	r.install(values + secondDaemonValues)
	equal(t, "the key after an upgrade", r.key(), key)
	remote = connect()
	contains(t, r.inDaemon("sbx policy ls --wide; sbx daemon logs"), "by-hand.test", "daemon stopping")
	if listed := r.inDaemon("sbx policy ls --wide; sbx secret ls"); strings.Contains(listed, "dropped") || strings.Contains(listed, "proxy-") || strings.Contains(listed, "balanced") || strings.Contains(listed, "PUT") {
		t.Errorf("what left the values remains:\n%s", listed)
	}
	equal(t, "the answer through the new daemon", remote.sh("box", callAcme), "the real key came: true")
	equal(t, "the placeholder, which running agents hold", remote.sh("box", `echo "$KEPT_KEY"`), placeholder)
	remote.must("stop", "box")
	equal(t, "the pods of a stopped sandbox", r.count(sandboxes, "pods"), 0)
	remote.must("start", "box")
	remote.must("cp", "box:"+remote.sh("box", "pwd")+"/note", "back")
	equal(t, "the file after a stop", readFile(t, filepath.Join(u.work, "back")), "sent sent ")
	remote.must("rm", "--force", "box")
	eventually(t, "the sandbox's objects to go", func() bool { return r.count(sandboxes, "pods,persistentvolumeclaims,networkpolicies") == 0 })

	// Only a pod that stays pending needs events, and only an exec over SPDY is a create.
	needed := slices.Concat(cluster.Asked(t, r.namespace), []string{"watch events", "create pods/exec"})
	slices.Sort(needed)
	equal(t, "the Role, beside the daemon's requests", strings.Join(r.granted(sandboxes), ", "), strings.Join(slices.Compact(needed), ", "))
	equal(t, "a daemon was started beside the shared one", exists(filepath.Join(u.state, "state.db")), false)

	r.inDaemon(`daemon=$(sbx daemon status --json | sed -n 's/.*"pid": //p'); (sleep 0.2; kill -KILL "${daemon%,}") >/dev/null 2>&1 &`)
	end := r.daemonEnd()
	equal(t, "the exit code after the daemon's death", end.ExitCode, 1)
	contains(t, end.Message, "The daemon has ended")
}

func dockerCLI(u *user, args ...string) string {
	u.t.Helper()
	command := exec.Command("docker", args...)
	command.Env = u.env
	said, err := command.CombinedOutput()
	if err != nil {
		u.t.Fatalf("docker %q: %v\n%s", args, err, said)
	}
	return string(said)
}

// granted lists what the release's Role allows, as [kubetest.Cluster.Asked] does.
func (r *chartRelease) granted(sandboxes string) (kinds []string) {
	r.t.Helper()
	rules := r.cluster.Kubectl(r.t, "", "get", "role", "sbx-team."+r.namespace, "--namespace", sandboxes, "-o", "jsonpath={.rules}")
	for _, rule := range decode[[]struct{ Resources, Verbs []string }](r.t, rules) {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				kinds = append(kinds, verb+" "+resource)
			}
		}
	}
	slices.Sort(kinds)
	return kinds
}

func buildDaemonImage(u *user, name, base string) {
	u.t.Helper()
	const systemBundle = "/etc/ssl/certs/ca-certificates.crt"
	folder := filepath.Join(u.root, "image")
	check(u.t, os.Mkdir(folder, 0o755))
	check(u.t, os.Link(u.binary, filepath.Join(folder, "sbx")))
	build := func(tag string, args ...string) {
		dockerCLI(u, append([]string{"build", "--quiet", "--tag", tag}, args...)...)
		u.t.Cleanup(func() { dockerCLI(u, "rmi", "--force", tag) })
	}
	// Busybox lacks the certificates that a base must have.
	based := filepath.Join(u.root, "base")
	writeFile(u.t, filepath.Join(based, "bundle"), readFile(u.t, systemBundle))
	writeFile(u.t, filepath.Join(based, "Dockerfile"), "FROM "+base+"\nCOPY bundle "+systemBundle+"\n")
	build(name+"-base", based)
	build(name, "--build-arg", "BASE="+name+"-base", "--file", "../charts/Dockerfile", folder)
}

func (r *chartRelease) secret(name string, data map[string]string) {
	r.t.Helper()
	object, err := json.Marshal(corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data})
	check(r.t, err)
	r.kubectl(string(object), "create", "--raw", "/api/v1/namespaces/"+r.namespace+"/secrets", "-f", "-")
}

func (r *chartRelease) count(namespace, kinds string) int {
	r.t.Helper()
	return len(strings.Fields(r.cluster.Kubectl(r.t, "", "get", kinds, "--namespace", namespace, "-o", "name")))
}

func (r *chartRelease) daemon() *corev1.Pod {
	r.t.Helper()
	pod, err := r.cluster.API().Pods(r.namespace).Get(r.t.Context(), "daemon", metav1.GetOptions{})
	check(r.t, err)
	return pod
}

func (r *chartRelease) inDaemon(script string) string {
	r.t.Helper()
	return r.kubectl("", "exec", "daemon", "--", "sh", "-ec", script)
}

// startDaemon runs the pod and its probes, which the stand-in node does not, and returns its URL.
func (r *chartRelease) startDaemon() (url string) {
	r.t.Helper()
	r.kubectl(r.pod(), "create", "--validate=false", "-f", "-")
	eventually(r.t, "the daemon's pod to start", func() bool { return r.daemon().Status.Phase != corev1.PodPending })
	pod := r.daemon()
	container := pod.Spec.Containers[0]
	probe := container.ReadinessProbe.HTTPGet
	url = strings.ToLower(string(probe.Scheme)) + "://" + r.cluster.Forward(r.t, fmt.Sprint(pod.Status.PodIP, ":", container.Ports[0].ContainerPort))
	// Like a kubelet, it has no key, verifies nothing and follows no redirect.
	prober := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	request, err := http.NewRequest(http.MethodGet, url+probe.Path, nil)
	check(r.t, err)
	eventually(r.t, "the daemon's pod to be ready", func() bool {
		if status := r.daemon().Status; status.Phase != corev1.PodRunning {
			r.t.Fatalf("the daemon's pod has ended: %v", status.ContainerStatuses[0].State.Terminated)
		}
		response, err := prober.RoundTrip(request)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
	r.kubectl("", append([]string{"exec", "daemon", "--"}, container.LivenessProbe.Exec.Command...)...)
	return url
}

// daemonEnd waits for the container to end, and deletes its pod.
func (r *chartRelease) daemonEnd() (end *corev1.ContainerStateTerminated) {
	r.t.Helper()
	eventually(r.t, "the daemon's container to end", func() bool {
		end = r.daemon().Status.ContainerStatuses[0].State.Terminated
		return end != nil
	})
	r.kubectl("", "delete", "pod", "daemon")
	return end
}
