package kubetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gopkg.in/yaml.v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sbx/sbx/internal/kubeapi"
)

// Tests may change the working directory later.
var startedIn, _ = os.Getwd()

// Chart returns the folder of the Helm chart.
func Chart(t testing.TB) string {
	t.Helper()
	for folder := startedIn; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		chart := filepath.Join(folder, "charts", "sbx")
		if _, err := os.Stat(chart); err == nil {
			return chart
		}
	}
	t.Fatalf("no charts/sbx above %s", startedIn)
	return ""
}

// Namespace makes one that is ready for pods. They and its claims go when the test ends.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	ctx := context.Background()
	namespaces := kubeapi.Kind[corev1.Namespace, corev1.NamespaceList](c.api, c.api.Core, "namespaces", "")
	wanted := metav1.ObjectMeta{GenerateName: "sbx-test-"}
	if c.Real { // whose default may be stricter
		wanted.Labels = map[string]string{"pod-security.kubernetes.io/enforce": "privileged"}
	}
	made, err := namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: wanted}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	name := made.Name
	t.Cleanup(func() {
		err := namespaces.Delete(ctx, name, metav1.DeleteOptions{})
		if !c.Real {
			// The namespace controller is not run: it would ask after every kind there is.
			err = errors.Join(err,
				c.api.Pods(name).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}),
				c.api.Claims(name).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
			c.node.drain(name)
		}
		if err != nil {
			t.Errorf("remove the namespace %s: %v", name, err)
		}
	})
	for _, object := range []string{"serviceaccounts/default", "configmaps/kube-root-ca.crt"} {
		if err := eventually(ctx, func() error { return c.api.Core.Get().AbsPath("/api/v1/namespaces", name, object).Do(ctx).Error() }); err != nil {
			t.Fatal(err)
		}
	}
	return name
}

// Kubeconfig returns a file whose current context is a service account that
// has the chart's Role in that namespace, and nothing else.
func (c *Cluster) Kubeconfig(t testing.TB, namespace string) string {
	t.Helper()
	rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + namespace
	for _, err := range []error{
		c.create("/api/v1/namespaces/"+namespace+"/serviceaccounts", `{"metadata": {"name": "kubetest"}}`),
		c.create(rbac+"/roles", `{"metadata": {"name": "kubetest"}, "rules": %s}`, chartRules(t)),
		c.create(rbac+"/rolebindings", `{"metadata": {"name": "kubetest"}, "roleRef": {"kind": "Role", "name": "kubetest"},
			"subjects": [{"kind": "ServiceAccount", "name": "kubetest", "namespace": %q}]}`, namespace),
	} {
		if err != nil && !apierrors.IsAlreadyExists(err) {
			t.Fatal(err)
		}
	}
	// The authoriser learns of a binding a moment after it is stored.
	if err := eventually(t.Context(), func() error {
		if !c.Allowed(t, namespace, "kubetest", Access{Namespace: namespace, Verb: "create", Resource: "pods"}) {
			return errors.New("the Role does not let its account create pods")
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	token, err := c.token(namespace, "kubetest")
	admin, file := c.Admin(), filepath.Join(t.TempDir(), "kubeconfig")
	err = errors.Join(err, rest.LoadTLSFiles(admin))
	cluster := &clientcmdapi.Cluster{Server: admin.Host, CertificateAuthorityData: admin.CAData, TLSServerName: admin.ServerName, InsecureSkipTLSVerify: admin.Insecure}
	if err := errors.Join(err, writeKubeconfig(file, namespace, cluster, &clientcmdapi.AuthInfo{Token: token})); err != nil {
		t.Fatal(err)
	}
	return file
}

func chartRules(t testing.TB) []byte {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Chart(t), "files", "rules.yaml"))
	var rules []map[string][]string
	if err = errors.Join(err, yaml.Unmarshal(text, &rules)); err != nil {
		t.Fatal(err)
	}
	encoded, _ := json.Marshal(rules)
	return encoded
}

// Access is something to be allowed or refused.
type Access struct {
	Namespace   string `json:"namespace"`
	Verb        string `json:"verb"`
	Group       string `json:"group"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource"`
}

// Allowed asks the API server whether a service account has an access.
func (c *Cluster) Allowed(t testing.TB, namespace, account string, access Access) bool {
	t.Helper()
	var answer struct{ Status struct{ Allowed bool } }
	err := c.ask("/apis/authorization.k8s.io/v1/subjectaccessreviews", &answer, map[string]any{
		"user":               "system:serviceaccount:" + namespace + ":" + account,
		"groups":             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + namespace},
		"resourceAttributes": access,
	})
	if err != nil {
		t.Fatal(err)
	}
	return answer.Status.Allowed
}

func (c *Cluster) token(namespace, account string) (string, error) {
	var answer struct{ Status struct{ Token string } }
	err := c.ask("/api/v1/namespaces/"+namespace+"/serviceaccounts/"+account+"/token", &answer, map[string]any{"expirationSeconds": 7200})
	return answer.Status.Token, err
}

// ask posts a spec to a resource that stores nothing and answers in its status.
func (c *Cluster) ask(path string, answer any, spec map[string]any) error {
	question, _ := json.Marshal(map[string]any{"spec": spec})
	body, err := c.api.Core.Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body(question).DoRaw(context.Background())
	if err != nil {
		return fmt.Errorf("%w: %s", err, body)
	}
	return json.Unmarshal(body, answer)
}
