// Package kubetest gives tests a Kubernetes cluster: a real etcd, API server,
// scheduler and controller manager, and a stand-in node that runs pods on the
// Docker engine. Start with [Shared]. It needs Linux, root and a local engine.
//
// The node never pulls an image or restarts a container, runs no probe, and
// does not enforce NetworkPolicy. It offers 4096 CPUs, 16 TiB of memory and
// 8 of nvidia.com/gpu, and applies only CPU and memory limits. The default
// storage class, "standard", waits for a claim's first pod; "immediate" does not.
//
// With SBX_TEST_KUBECONFIG set, that file's cluster is used instead.
package kubetest

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/internal/kubeapi"
)

// Cluster is safe for parallel tests.
type Cluster struct {
	// Real says that SBX_TEST_KUBECONFIG named the cluster. The methods that
	// need the stand-in node then skip the test, or panic if they take none.
	Real bool

	admin      *rest.Config
	api        *kubeapi.Client
	kubeconfig string
	folder     string
	node       *node
	undo       []func()
}

var shared struct {
	sync.Mutex
	cluster *Cluster
	err     error
}

// Shared returns this process's cluster, which starts on first use.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.cluster == nil && shared.err == nil {
		c := &Cluster{kubeconfig: os.Getenv("SBX_TEST_KUBECONFIG")}
		if c.Real = c.kubeconfig != ""; c.Real {
			shared.err = c.connect()
		} else {
			if runtime.GOOS != "linux" || os.Geteuid() != 0 {
				end := t.Skipf // `make test` cannot install root
				if os.Getenv("CI") == "true" {
					end = t.Fatalf
				}
				end("the test cluster needs root on Linux; or name a cluster in SBX_TEST_KUBECONFIG")
			}
			Need(t, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "busybox")
			shared.err = c.start(enginetest.Host(t))
		}
		if shared.err != nil {
			c.stop()
		} else {
			shared.cluster = c
		}
	}
	if shared.err != nil {
		t.Fatalf("start the test cluster: %v", shared.err)
	}
	return shared.cluster
}

// Stop ends the shared cluster, if one was started, and removes what it made.
// If the process dies first, the same happens a moment later.
func Stop() {
	shared.Lock()
	defer shared.Unlock()
	if shared.cluster != nil {
		shared.cluster.stop()
		shared.cluster = nil
	}
}

// Need ends a test that lacks one of these programs.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			enginetest.Missing(t, "%s is not on PATH; `make test` installs it", program)
		}
	}
}

func (c *Cluster) connect() (err error) {
	if c.admin, err = clientcmd.BuildConfigFromFlags("", c.kubeconfig); err != nil {
		return err
	}
	c.admin.QPS = -1
	c.api, err = kubeapi.New(c.admin)
	return err
}

func (c *Cluster) start(engineHost string) (err error) {
	if c.folder, err = os.MkdirTemp("", "sbx-kubetest-"); err != nil {
		return err
	}
	sweep, err := startSweeper(c.folder, engineHost)
	if err != nil {
		_ = os.Remove(c.folder)
		return err
	}
	c.undo = append(c.undo, sweep)
	if err := c.startControlPlane(); err != nil {
		return err
	}
	return c.startNode(engineHost)
}

func (c *Cluster) stop() {
	for i := len(c.undo) - 1; i >= 0; i-- {
		c.undo[i]()
	}
}

// Admin returns credentials that may do anything.
func (c *Cluster) Admin() *rest.Config { return rest.CopyConfig(c.admin) }

// API returns a client with those credentials.
func (c *Cluster) API() *kubeapi.Client { return c.api }

// AdminKubeconfig returns a file that holds them.
func (c *Cluster) AdminKubeconfig() string { return c.kubeconfig }

// Kubectl runs kubectl with them, and returns what it prints.
func (c *Cluster) Kubectl(t testing.TB, input string, args ...string) string {
	t.Helper()
	Need(t, "kubectl")
	cache := filepath.Join(c.folder, "kubectl")
	if c.Real {
		cache = t.TempDir()
	}
	cmd := exec.Command("kubectl", append([]string{"--kubeconfig", c.kubeconfig, "--cache-dir", cache}, args...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out)
}

// create posts JSON, for the kinds whose Go types are not worth compiling.
func (c *Cluster) create(path, format string, args ...any) error {
	return c.api.Core.Post().AbsPath(path).SetHeader("Content-Type", "application/json").
		Body(fmt.Appendf(nil, format, args...)).Do(context.Background()).Error()
}

func (c *Cluster) standIn(t testing.TB) *node {
	t.Helper()
	if c.Real {
		t.Skip("this needs the stand-in node, and SBX_TEST_KUBECONFIG names a real cluster")
	}
	return c.node
}

// eventually retries until try succeeds, and returns its last error if it never does.
func eventually(ctx context.Context, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for {
		err := try()
		if err == nil {
			return nil
		}
		if !sleep(ctx, 50*time.Millisecond) {
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
