package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/internal/kubetest"
)

// backend is a user whose sandboxes go to one back end.
type backend struct {
	*user
	name string
	// flags go with each creation.
	flags []string
	// small is an image with little but busybox.
	small string
	// cluster and namespace are set for Kubernetes.
	cluster   *kubetest.Cluster
	namespace string
}

func newBackend(t *testing.T, name string) *backend {
	t.Helper()
	if name == "kubernetes" {
		return newClusterUser(t)
	}
	t.Parallel()
	needTemplate(t, "shell")
	b, uid := &backend{name: name}, os.Getuid()
	b.small, _ = tinyImage(t)
	if name == "local" { // which is meant for those who are not root
		uid = cmp.Or(uid, localUID)
	}
	b.user = newBareUser(t, uid)
	b.must("settings", "set", "backend", name)
	return b
}

// newClusterUser has a namespace of its own, an account with only the chart's Role, and no engine.
func newClusterUser(t *testing.T) *backend {
	t.Helper()
	b := newBareClusterUser(t)
	if b.cluster.Real {
		b.flags = []string{"--template", cmp.Or(os.Getenv("SBX_TEST_IMAGE"), "docker/sandbox-templates:shell")}
	} else {
		b.flags = []string{"--template", shellImage(t), "--pull", "never"}
	}
	return b
}

// newBareClusterUser has no template.
func newBareClusterUser(t *testing.T) *backend {
	t.Helper()
	t.Parallel()
	b := &backend{name: "kubernetes", cluster: kubetest.Shared(t)}
	b.namespace = b.cluster.Namespace(t)
	b.user = newUserOf(t, os.Getuid(), "unix:///nonexistent/docker.sock")
	b.env = append(b.env, "KUBECONFIG="+b.cluster.Kubeconfig(t, b.namespace))
	b.must("settings", "set", "backend", b.name)
	b.small = b.cluster.InitImage(t)
	b.must("settings", "set", "kubernetes.initImage", b.small)
	return b
}

// shellImage returns the engine's name for the shell template.
func shellImage(t *testing.T) string {
	t.Helper()
	needTemplate(t, "shell")
	u := newUserOf(t, os.Getuid(), enginetest.Host(t))
	u.must("create", "shell", "--name", "template", "--pull", "never")
	id := decode[struct {
		ID string `json:"image_digest"`
	}](t, u.must("inspect", "template", "--json")).ID
	type template struct{ ID, Repository, Tag string }
	templates := decode[[]template](t, u.must("template", "ls", "--json"))
	at := slices.IndexFunc(templates, func(row template) bool { return row.ID == id && strings.Contains(row.Repository, "sbx-local/") })
	if at < 0 {
		t.Fatalf("no template %s among %v", id, templates)
	}
	return templates[at].Repository + ":" + templates[at].Tag
}

// in returns the same user, for a subtest.
func (b *backend) in(t *testing.T) *backend {
	other := *b
	other.user = b.with()
	other.t = t
	return &other
}

// write gives the user a file, and the folders above it.
func (b *backend) write(path, content string) {
	b.t.Helper()
	writeFile(b.t, path, content)
	for ; b.credential != nil && path != b.root; path = filepath.Dir(path) {
		check(b.t, os.Chown(path, int(b.credential.Uid), int(b.credential.Gid)))
	}
}

func (b *backend) creation(name string, args ...string) []string {
	return slices.Concat([]string{"create", "shell", "--name", name}, args, b.flags)
}

// declaration writes an environment file with this manifest, and returns the command that creates it.
func (b *backend) declaration(name, manifest string) []string {
	options := fmt.Sprintf("{template: %q, pullPolicy: never}", b.small)
	if b.cluster != nil && b.cluster.Real {
		options = fmt.Sprintf("{template: %q}", b.small)
	}
	folder := filepath.Join(b.home, name)
	b.write(filepath.Join(folder, "sbxenv.yaml"), fmt.Sprintf(`{schemaVersion: "1", agent: shell, name: %s, sandboxOptions: %s, manifest: %s}`, name, options, manifest))
	return []string{"env", "create", folder, "--yes", "--backend", b.name}
}

func (b *backend) kubectl(args ...string) string {
	b.t.Helper()
	return strings.TrimSpace(b.cluster.Kubectl(b.t, "", append([]string{"--namespace", b.namespace}, args...)...))
}
