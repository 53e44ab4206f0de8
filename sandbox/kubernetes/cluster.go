package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sbx/sbx/internal/hint"
)

const accountFolder = "/var/run/secrets/kubernetes.io/serviceaccount"

// Cluster says how to reach a namespace. It holds no key material. Clusters are comparable.
type Cluster struct {
	// Kubeconfig lists files, as the variable KUBECONFIG does.
	Kubeconfig string
	// InCluster is the API server's HOST:PORT as a pod is told it. It is used,
	// with the pod's service account, where the files have no context.
	InCluster string
	// Context defaults to the current one, and Namespace to the context's.
	Context   string
	Namespace string
}

// Resolve fills in the defaults, so that the result names the same namespace
// after the user has moved on to another. It reads files and dials nothing.
func (c Cluster) Resolve() (Cluster, error) {
	resolved, _, err := c.load()
	return resolved, err
}

func (c Cluster) load() (Cluster, *rest.Config, error) {
	files, err := (&clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(c.Kubeconfig)}).Load()
	if err != nil {
		return c, nil, hint.With(fmt.Errorf("read the kubeconfig %s: %w", c.Kubeconfig, withoutContent(err)), "repair it; `kubectl config view` says where the fault is")
	}
	if c.Context = cmp.Or(c.Context, files.CurrentContext); c.Context == "" && c.InCluster != "" {
		return c.loadAccount()
	}
	if files.Contexts[c.Context] == nil {
		return c, nil, c.noContext(files)
	}
	chosen := clientcmd.NewNonInteractiveClientConfig(*files, c.Context, &clientcmd.ConfigOverrides{}, nil)
	config, err := chosen.ClientConfig()
	if err != nil {
		return c, nil, hint.With(fmt.Errorf("the context %q of %s cannot be used: %w", c.Context, c.Kubeconfig, err), "check it with `kubectl config view --minify`")
	}
	c.InCluster, c.Namespace = "", cmp.Or(c.Namespace, files.Contexts[c.Context].Namespace, "default")
	return c, config, nil
}

// withoutContent keeps a parser's quotation of the file, which holds keys, out of an error.
func withoutContent(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fs.ErrPermission
	}
	return errors.New("it is not a valid one")
}

func (c Cluster) noContext(files *clientcmdapi.Config) error {
	names := strings.Join(slices.Sorted(maps.Keys(files.Contexts)), ", ")
	switch {
	case names == "":
		return hint.With(fmt.Errorf("no Kubernetes cluster is configured in %s", cmp.Or(c.Kubeconfig, "any kubeconfig")),
			"set KUBECONFIG to your cluster's file, and check it with `kubectl get pods`")
	case c.Context == "":
		return hint.With(fmt.Errorf("the kubeconfig %s has no current context", c.Kubeconfig), "set kubernetes.context to one of: %s", names)
	}
	return hint.With(fmt.Errorf("the kubeconfig %s has no context %.200q", c.Kubeconfig, c.Context), "set kubernetes.context to one of: %s", names)
}

func (c Cluster) loadAccount() (Cluster, *rest.Config, error) {
	own, err := os.ReadFile(accountFolder + "/namespace")
	if err != nil {
		return c, nil, hint.With(fmt.Errorf("this pod has no service account, and there is no kubeconfig: %w", err), "set automountServiceAccountToken, or KUBECONFIG")
	}
	c.Kubeconfig, c.Namespace = "", cmp.Or(c.Namespace, strings.TrimSpace(string(own)))
	return c, &rest.Config{
		Host: "https://" + c.InCluster, BearerTokenFile: accountFolder + "/token",
		TLSClientConfig: rest.TLSClientConfig{CAFile: accountFolder + "/ca.crt"},
	}, nil
}
