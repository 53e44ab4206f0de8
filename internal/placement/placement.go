// Package placement says where a sandbox runs: on which back end, and how that
// is reached. It imports no back end but Docker's.
package placement

import (
	"cmp"
	"net"
	"path/filepath"
	"strings"
	"time"

	"github.com/sbx/sbx/sandbox/docker"
)

// The back ends.
const (
	Docker     = "docker"
	Kubernetes = "kubernetes"
	Local      = "local"
)

// The defaults of [Pods].
const (
	InitImage   = "busybox:1.37"
	GPUResource = "nvidia.com/gpu"
)

// Backends returns their names.
func Backends() []string { return []string{Docker, Kubernetes, Local} }

// Target is one place for sandboxes. It is comparable, and holds no secret.
type Target struct {
	// Backend is empty for Docker.
	Backend string `json:"backend,omitempty"`
	// Endpoint is, for the local back end, the engine whose images it may take.
	docker.Endpoint
	Cluster Cluster `json:"cluster,omitzero"`
	Pods    Pods    `json:"pods,omitzero"`
}

// OnDocker returns the target of an engine.
func OnDocker(endpoint docker.Endpoint) Target { return Target{Endpoint: endpoint} }

// Name returns the back end's name.
func (t Target) Name() string { return cmp.Or(t.Backend, Docker) }

// String names the target in a message.
func (t Target) String() string {
	switch t.Backend {
	case Kubernetes:
		return "the namespace " + t.Cluster.Namespace + " of " + cmp.Or(t.Cluster.Context, "the cluster")
	case Local:
		return "the local back end"
	}
	return "the engine at " + t.Host
}

// Cluster is a [kubernetes.Cluster], for those who must not link client-go.
type Cluster struct {
	Kubeconfig string `json:"kubeconfig,omitempty"`
	InCluster  string `json:"in_cluster,omitempty"`
	Context    string `json:"context,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
}

// Pods is likewise a [kubernetes.Pods].
type Pods struct {
	InitImage    string        `json:"init_image,omitempty"`
	RuntimeClass string        `json:"runtime_class,omitempty"`
	StorageClass string        `json:"storage_class,omitempty"`
	VolumeBytes  int64         `json:"volume_bytes,omitempty"`
	PullSecret   string        `json:"pull_secret,omitempty"`
	NeverPull    bool          `json:"never_pull,omitempty"`
	GPUResource  string        `json:"gpu_resource,omitempty"`
	StartTimeout time.Duration `json:"start_timeout_ns,omitempty"`
}

// FindCluster notes where kubectl would look for a cluster. It reads no file.
func FindCluster(getenv func(string) string) Cluster {
	files := filepath.SplitList(getenv("KUBECONFIG"))
	if home := getenv("HOME"); len(files) == 0 && home != "" {
		files = []string{filepath.Join(home, ".kube", "config")}
	}
	var absolute []string
	for _, file := range files {
		if path, err := filepath.Abs(file); err == nil && file != "" {
			absolute = append(absolute, path)
		}
	}
	cluster := Cluster{Kubeconfig: strings.Join(absolute, string(filepath.ListSeparator))}
	if host, port := getenv("KUBERNETES_SERVICE_HOST"), getenv("KUBERNETES_SERVICE_PORT"); host != "" && port != "" {
		cluster.InCluster = net.JoinHostPort(host, port)
	}
	return cluster
}
