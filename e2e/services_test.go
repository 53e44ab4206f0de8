package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/go-connections/nat"

	"github.com/sbx/sbx/internal/home"
)

// servicePostgres behaves as the usual image does: it wants a password, and
// makes its cluster on the first start. The host's server runs on the host's
// libraries, so that the image's release does not matter.
const servicePostgres = `#!/bin/sh
set -e
[ -n "$POSTGRES_PASSWORD" ] || { echo "set POSTGRES_PASSWORD first" >&2; exit 3; }
bin=$(echo /usr/lib/postgresql/*/bin)
if [ ! -d /var/tmp/cluster ]; then
	echo "$POSTGRES_PASSWORD" >/tmp/password
	$bin/initdb --no-sync --no-locale --auth=password --pwfile=/tmp/password --username=postgres -D /var/tmp/cluster
fi
echo start >>/tmp/starts
exec $bin/postgres -D /var/tmp/cluster -k '' -c fsync=off
`

// serviceLayer is what a test adds to the shell template.
type serviceLayer struct {
	t *testing.T
	bytes.Buffer
	writer *tar.Writer
}

func (l *serviceLayer) add(path string, content []byte) {
	if l.writer == nil {
		l.writer = tar.NewWriter(&l.Buffer)
	}
	check(l.t, l.writer.WriteHeader(&tar.Header{Name: strings.TrimPrefix(path, "/"), Mode: 0o755, Size: int64(len(content))}))
	_, err := l.writer.Write(content)
	check(l.t, err)
}

// store makes an image that lasts as long as the test.
func (l *serviceLayer) store(e engine, tag string, config container.Config) string {
	t := l.t
	check(t, l.writer.Close())
	shells, err := e.ImageList(t.Context(), image.ListOptions{Filters: filters.NewArgs(filters.Arg("reference", "sbx-local/shell"))})
	check(t, err)
	config.Image = shells[0].ID
	made, err := e.ContainerCreate(t.Context(), &config, &container.HostConfig{NetworkMode: "none"}, nil, nil, "")
	check(t, err)
	defer func() {
		check(t, e.ContainerRemove(t.Context(), made.ID, container.RemoveOptions{RemoveVolumes: true}))
	}()
	check(t, e.CopyToContainer(t.Context(), made.ID, "/", &l.Buffer, container.CopyToContainerOptions{}))
	_, err = e.ContainerCommit(t.Context(), made.ID, container.CommitOptions{Reference: tag})
	check(t, err)
	return tag
}

// serviceImage holds the host's PostgreSQL, with psql, and costs no download.
func serviceImage(t *testing.T, e engine) string {
	programs := filepath.Dir(serverProgram(t, "/usr/lib/postgresql/*/bin/initdb"))
	layer, added := &serviceLayer{t: t}, map[string]bool{}
	for _, program := range []string{"initdb", "postgres", "psql"} {
		program = filepath.Join(programs, program)
		needed, err := exec.Command("ldd", program).Output()
		check(t, err)
		loader := ""
		for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(needed), -1) {
			target := "/opt/host/" + filepath.Base(library)
			if strings.HasPrefix(filepath.Base(library), "ld-") {
				loader = target
			}
			if !added[target] {
				added[target] = true
				layer.add(target, []byte(readFile(t, library)))
			}
		}
		layer.add(program+".host", []byte(readFile(t, program)))
		layer.add(program, fmt.Appendf(nil, "#!/bin/sh\nexec %s --library-path /opt/host --argv0 %s %[2]s.host \"$@\"\n", loader, program))
	}
	version := filepath.Base(filepath.Dir(programs))
	for _, name := range []string{"plpgsql.so", "dict_snowball.so"} {
		module := filepath.Join(programs, "../lib", name)
		layer.add(module, []byte(readFile(t, module)))
	}
	check(t, filepath.WalkDir("/usr/share/postgresql/"+version, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.Contains(path, "/man/") && (!strings.Contains(path, "/extension/") || strings.Contains(path, "plpgsql")) {
			layer.add(path, []byte(readFile(t, path)))
		}
		return err
	}))
	layer.add("/usr/local/bin/psql", []byte("#!/bin/sh\nexec "+programs+"/psql \"$@\"\n"))
	layer.add("/usr/local/bin/start", []byte(servicePostgres))
	return layer.store(e, fmt.Sprintf("sbx-test/postgres:%d", os.Getpid()), container.Config{
		Cmd: []string{"start"}, StopSignal: "SIGINT", Volumes: map[string]struct{}{"/var/tmp": {}}, ExposedPorts: nat.PortSet{"5432/tcp": {}},
	})
}

func (e engine) serviceContainer(sandboxID, name string) container.Summary {
	e.t.Helper()
	found, err := e.ContainerList(e.t.Context(), container.ListOptions{All: true,
		Filters: filters.NewArgs(filters.Arg("label", "sbx.sandbox="+sandboxID), filters.Arg("label", "sbx.service="+name))})
	check(e.t, err)
	if len(found) != 1 {
		e.t.Fatalf("service %s has %d containers", name, len(found))
	}
	return found[0]
}

// serviceImageCleanUp removes a test's image after the user's sandboxes.
func (u *user) serviceImageCleanUp(e engine, tag string) {
	u.t.Cleanup(func() {
		u.run("rm", "--all", "--force")
		_, err := e.ImageRemove(context.Background(), tag, image.RemoveOptions{})
		check(u.t, err)
	})
}

func TestServiceLivesWithItsSandboxUnderItsPolicy(t *testing.T) {
	u, e := newUser(t), openEngine(t)
	postgres := serviceImage(t, e)
	u.serviceImageCleanUp(e, postgres)
	site := u.internet().https(hello, "allowed.test", "denied.test")
	u.must("policy", "allow", "network", "allowed.test")

	// A failed creation says why, and leaves nothing.
	create := []string{"create", "shell", "--name", "shop", "--template", postgres, "--service", postgres}
	u.refused(create, "service postgres exited with code 3", "set POSTGRES_PASSWORD first", "--service-env postgres.NAME=value")
	failed := regexp.MustCompile(`creation failed.*?([0-9a-f-]{36})`).FindStringSubmatch(readFile(t, home.Home{Folder: u.state}.DaemonLog()))
	if failed == nil {
		t.Fatal("the daemon's log names no failed creation")
	}
	u.nothingLeft(failed[1])
	u.refused(slices.Concat(create, []string{"--service", "nowhere:1", "--pull", "never"}), "service nowhere", "nowhere:1 is not on this machine")
	u.refused(slices.Concat(create, []string{"--service", postgres}), "two services are called postgres")
	u.refused(slices.Concat(create, []string{"--service", "My DB=redis"}), `"My DB" cannot name a service`)

	created := u.with("POSTGRES_PASSWORD=pass wörd").run(append(create, "--service-env", "POSTGRES_PASSWORD")...)
	if created.code != 0 {
		t.Fatal(created)
	}
	contains(t, created.stderr, "service postgres listens on localhost:5432")
	id := u.sandboxes()[0].ID
	query := func(host, sql string) string {
		t.Helper()
		return u.must("exec", "-e", "PGPASSWORD=pass wörd", "shop", "psql", "-Atq", "-U", "postgres", "-h", host, "-c", sql)
	}
	query("localhost", "create table orders as select 42 as id")
	equal(t, "by the service's name", query("postgres", "table orders"), "42")

	inService := func(script string) string {
		return strings.TrimSpace(e.sh(e.serviceContainer(id, "postgres").ID, "0", script))
	}
	const netAdmin, netRaw, sysAdmin = 12, 13, 21
	var bounding uint64
	_, err := fmt.Sscanf(inService("grep CapBnd /proc/1/status"), "CapBnd: %x", &bounding)
	check(t, err)
	equal(t, "dangerous capabilities", bounding&(1<<netAdmin|1<<netRaw|1<<sysAdmin), 0)
	equal(t, "network", inService("readlink /proc/self/ns/net"), u.sh("shop", "readlink /proc/self/ns/net"))
	for _, options := range []string{"", "--noproxy '*'"} {
		before := site.connections.Load()
		contains(t, inService("curl -sS "+options+" "+site.url("denied.test")), "sbx policy allow")
		equal(t, "connections to a denied host", site.connections.Load(), before)
		equal(t, "an allowed host", inService("curl -sS "+options+" "+site.url("allowed.test")), "hello")
	}
	contains(t, u.must("policy", "log", "shop"), "denied.test")
	contains(t, u.must("logs", "shop", "--service", "postgres"), "ready to accept connections")
	equal(t, "the service of the last line", decode[struct{ Service string }](t, u.must("logs", "shop", "--service", "postgres", "--json", "-n", "1")).Service, "postgres")
	u.refused([]string{"logs", "shop", "--service", "redis"}, `no service "redis"`, "it has: postgres")
	u.refused([]string{"run", "--name", "shop", "--service", "redis:7", "--service", postgres, "--service-env", "postgres.POSTGRES_PASSWORD=other"},
		"+ service: redis=redis:7", "~ service postgres: other variables", "sbx rm shop")

	u.must("stop", "shop")
	equal(t, "the service of a stopped sandbox", e.serviceContainer(id, "postgres").State, container.StateExited)
	equal(t, "after a restart", query("localhost", "table orders"), "42")
	u.must("kit", "add", "shop", u.mixin("small", "environment: {variables: {SMALL: \"1\"}}"), "--yes")
	equal(t, "after kit add", query("localhost", "table orders"), "42")
	u.must("recreate", "shop", "--yes")
	equal(t, "after recreate", query("localhost", "table orders"), "42")
	equal(t, "starts noted outside the volume", inService("wc -l </tmp/starts"), "4")

	// An exit is reported once, even if no daemon saw it.
	u.must("daemon", "stop")
	check(t, e.ContainerStop(t.Context(), e.serviceContainer(id, "postgres").ID, container.StopOptions{}))
	contains(t, u.run("exec", "shop", "true").stderr, "service postgres exited with code 0", "database system is shut down", "sbx logs shop --service postgres")
	equal(t, "the second time", u.run("exec", "shop", "true").stderr, "")

	u.must("rm", "--force", "shop")
	u.nothingLeft(id)
}
