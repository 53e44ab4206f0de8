package e2e

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/kubetest"
)

// chartRelease is the chart's release "team", in a namespace that admits only restricted pods.
type chartRelease struct {
	t                 *testing.T
	cluster           *kubetest.Cluster
	namespace, folder string
}

func newChartRelease(t *testing.T) *chartRelease {
	t.Helper()
	kubetest.Need(t, "helm")
	r := &chartRelease{t: t, cluster: kubetest.Shared(t), folder: t.TempDir()}
	r.namespace = r.cluster.Namespace(t)
	r.kubectl("", "label", "namespace", r.namespace, "pod-security.kubernetes.io/enforce=restricted")
	return r
}

func (r *chartRelease) kubectl(input string, args ...string) string {
	r.t.Helper()
	return r.cluster.Kubectl(r.t, input, append([]string{"--namespace", r.namespace}, args...)...)
}

// helm gives the chart and the values, which are YAML, to a command.
func (r *chartRelease) helm(values string, args ...string) (string, error) {
	command := exec.Command("helm", append(args, kubetest.Chart(r.t), "--namespace", r.namespace, "--values", "-")...)
	command.Env = append(os.Environ(), "KUBECONFIG="+r.cluster.AdminKubeconfig(), "KUBECACHEDIR="+r.folder,
		"HELM_CACHE_HOME="+r.folder, "HELM_CONFIG_HOME="+r.folder, "HELM_DATA_HOME="+r.folder)
	command.Stdin = strings.NewReader(values)
	said, err := command.CombinedOutput()
	return string(said), err
}

func (r *chartRelease) must(values string, args ...string) string {
	r.t.Helper()
	said, err := r.helm(values, args...)
	if err != nil {
		r.t.Fatalf("helm %q: %v\n%s", args, err, said)
	}
	return said
}

// install upgrades too, and returns the notes.
func (r *chartRelease) install(values string) string {
	r.t.Helper()
	return r.must(values, "upgrade", "--install", "team")
}

func (r *chartRelease) key() string {
	r.t.Helper()
	key, err := base64.StdEncoding.DecodeString(r.kubectl("", "get", "secret", "sbx-team-api-key", "-o", "jsonpath={.data.api-key}"))
	check(r.t, err)
	return string(key)
}

// pod returns the Deployment's pod as JSON, since no controller here makes it.
func (r *chartRelease) pod() string {
	r.t.Helper()
	pod := decode[map[string]map[string]any](r.t, r.kubectl("", "get", "deployment", "sbx-team", "-o", "jsonpath={.spec.template}"))
	pod["metadata"]["name"] = "daemon"
	text, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": pod["metadata"], "spec": pod["spec"]})
	check(r.t, err)
	return string(text)
}

const leastValues = "image: {repository: registry.example.test/sbx}\n"

func TestChartIsAcceptedAndGivesTheLeastRights(t *testing.T) {
	t.Parallel()
	r := newChartRelease(t)
	sandboxes := r.cluster.Namespace(t)
	full := strings.ReplaceAll(readFile(t, filepath.Join("testdata", "chart-values.yaml")), "SANDBOXES", sandboxes)
	allowed := func(namespace, verb, resource string) bool {
		access := kubetest.Access{Namespace: namespace, Verb: verb}
		resource, access.Subresource, _ = strings.Cut(resource, "/")
		access.Resource, access.Group, _ = strings.Cut(resource, ".")
		return r.cluster.Allowed(t, r.namespace, "sbx-team", access)
	}

	for _, values := range []struct{ text, own, other, url string }{
		{leastValues, r.namespace, sandboxes, "http://sbx-team." + r.namespace + ".svc:3000"},
		{full, sandboxes, r.namespace, "https://sbx-team." + r.namespace + ".svc:443"},
	} {
		r.must(values.text, "lint", "--strict")
		contains(t, r.install(values.text), values.url, "Sandboxes run in the namespace "+values.own)
		r.kubectl(r.pod(), "create", "--dry-run=server", "--validate=false", "-f", "-")
		eventually(t, "the Role to hold in its namespace alone", func() bool {
			return allowed(values.own, "create", "pods/exec") && !allowed(values.other, "create", "pods/exec")
		})
		for namespace, accesses := range map[string][]string{
			values.own: {
				"get secrets", "list secrets", "get configmaps", "create serviceaccounts/token", "patch pods", "patch pods/ephemeralcontainers",
				"create pods/portforward", "create services", "patch namespaces", "create rolebindings.rbac.authorization.k8s.io", "patch deployments.apps",
			},
			values.other: {"get secrets", "list pods", "create pods", "get namespaces", "delete networkpolicies.networking.k8s.io"},
			"":           {"list pods", "list namespaces", "get nodes", "get nodes/proxy", "create persistentvolumes"},
		} {
			for _, access := range accesses {
				if verb, resource, _ := strings.Cut(access, " "); allowed(namespace, verb, resource) {
					t.Errorf("the daemon may %s in %q", access, namespace)
				}
			}
		}
	}
	// The claim outlives the values that stopped naming it.
	r.kubectl("", "get", "persistentvolumeclaim", "sbx-team-state")
	from := r.kubectl("", "get", "networkpolicy", "sbx-team", "-o", "jsonpath={.spec.ingress[*].from[*].podSelector.matchExpressions[*]}")
	equal(t, "the pods that may connect", from, `{"key":"sbx.sandbox","operator":"DoesNotExist"}`)
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	r := newChartRelease(t)
	const from = "from: {name: a, key: b}"
	for values, words := range map[string][]string{
		"{}":                        {"image.repository is required", "make image"},
		leastValues + "replicas: 2": {"replicas"},
		leastValues + "settings: {backend: docker}":                                  {"the chart fixes backend"},
		leastValues + "settings: {proxy: 'http://me:hunter2@proxy.test:3128'}":       {"settings: proxy has a password"},
		leastValues + "secrets: [{proxy: 'http://me:hunter2@a.test', " + from + "}]": {"secrets[0].proxy has a password"},
		leastValues + "secrets: [{service: acme, value: hunter2}]":                   {"value", "from"},
		leastValues + "secrets: [{service: 'acme --all', " + from + "}]":             {"secrets/0/service"},
		leastValues + "policy: {rules: [{effect: deny, hosts: [a.test], path: /x}]}": {"methods"},
	} {
		said, err := r.helm(values, "template", "team")
		if err == nil || strings.Contains(said, "hunter2") || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(said, word) }) {
			t.Errorf("%s\nwas not refused with %q: %v\n%.600s", values, words, err, said)
		}
	}
}
