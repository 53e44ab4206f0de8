package e2e

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sbx/sbx/internal/kittest"
)

// TestLocalWithoutRootOrEngine leaves to [TestConformance] what is the same on every back end.
func TestLocalWithoutRootOrEngine(t *testing.T) {
	t.Parallel()
	tiny, _ := tinyImage(t, "perl")
	archive := savedImage(t, tiny)
	for mode, subordinate := range map[string]bool{"subordinate IDs": true, "one ID": false} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			u := newLocalUser(t, subordinate)
			u.refused([]string{"create", "shell"}, "no Docker engine", "backend local")
			contains(t, u.must("template", "load", "--backend", "local", archive), tiny)
			u.create("box", "--backend", "local", "--template", tiny, "--pull", "never", "--yes", "--kit", u.mixin("steps", localKit))
			for _, part := range []struct {
				name string
				run  func(localUser)
			}{
				{"users", localUser.users}, {"walls", localUser.walls}, {"refusals", localUser.refusals},
				{"pulls", localUser.pulls}, {"mount points", localUser.mountPoints}, {"changes", localUser.changes}, {"housekeeping", localUser.housekeeping},
			} {
				t.Run(part.name, func(t *testing.T) {
					l := localUser{u.with(), subordinate, tiny}
					l.t = t
					part.run(l)
				})
			}
		})
	}
}

func TestLocalRunByRootAndSnapshotsBetweenBackEnds(t *testing.T) {
	t.Parallel()
	needProgram(t, "bwrap")
	tiny, _ := tinyImage(t)
	u := newBareUser(t, os.Getuid())
	u.must("create", "shell", ".", "--name", "shared", "--template", tiny, "--backend", "local")
	u.sh("shared", "touch made; ! touch /etc/made")
	equal(t, "the owner of agent's file", owner(t, filepath.Join(u.work, "made")), owner(t, u.work))
	equal(t, "root inside is root outside", strings.HasPrefix(strings.Join(strings.Fields(u.sh("shared", "cat /proc/self/uid_map")), " "), "0 0 "), false)

	u.must("create", "shell", "--name", "first", "--template", tiny)
	u.asRoot("first", "echo docker | tee /top work")
	u.must("snapshot", "create", "first", "one")
	u.must("create", "--from", "one", "--name", "second", "--backend", "local", "--yes")
	u.asRoot("second", "echo local | tee -a /top work")
	u.must("snapshot", "create", "second", "two")
	u.must("create", "--from", "two", "--name", "third", "--yes")
	equal(t, "files after the round trip", u.sh("third", "cat /top work"), "docker\nlocal\ndocker\nlocal")
}

type localUser struct {
	*user
	subordinate bool
	image       string
}

const localKit = `
volumes: [{path: /data}, {path: /dev/shm/kept}]
permissions: {network: {allow: [open.test]}}
setup:
  install:
    - command: for name in id touch tee rm grep awk wget sleep; do ln -s sh /bin/$name; done; mkdir /opt; touch /etc/issue
    - command: id -un >/opt/steps; chown agent /opt/steps
    - {command: id -un >>/opt/steps, user: "1000"}
`

func (l localUser) creation(flags ...string) []string {
	return append([]string{"create", "shell", "--backend", "local"}, flags...)
}

func (l localUser) users() {
	equal(l.t, "the install steps' users", l.sh("box", "cat /opt/steps"), "root\nagent")
	equal(l.t, "sudo", l.sh("box", `id -u; sudo id -u; sudo sudo -u agent id -un; echo in | sudo A=b sh -c 'cat; echo $A; exit 3' || echo $?`), "1000\n0\nagent\nin\nb\n3")
	l.sh("box", "touch mine; sudo touch roots")
	own, roots := fmt.Sprintf("%d:%[1]d", localUID), fmt.Sprintf("%d:%[1]d", firstSubordinate)
	if !l.subordinate {
		roots = own
	}
	equal(l.t, "the owner of agent's file", owner(l.t, filepath.Join(l.work, "mine")), own)
	equal(l.t, "the owner of root's file", owner(l.t, filepath.Join(l.work, "roots")), roots)
	equal(l.t, "agent needs sudo for /etc", l.run("exec", "box", "touch", "/etc/new").code != 0, l.subordinate)
	other := l.asRoot("box", "echo tool:x:77:77::/:/bin/sh >>/etc/passwd; touch /opt/tools; chown 77 /opt/tools; stat -c %u /opt/tools; su tool -c 'id -u'")
	equal(l.t, "another user's file and process", other, map[bool]string{true: "77\n77", false: "0\n0"}[l.subordinate])
}

func (l localUser) walls() {
	asRoot := func(script string, args ...string) string {
		return l.must(append([]string{"exec", "-u", "root", "box", "perl", "-e", script}, args...)...)
	}
	writeFile(l.t, filepath.Join(l.home, "private"), "mine")
	equal(l.t, "which paths exist", asRoot("print map { -e $_ ? 1 : 0 } @ARGV", l.work, filepath.Join(l.home, "private"), l.state), "100")

	abstract := "sbx-test-" + rand.Text()
	listener, err := net.Listen("unix", "@"+abstract)
	check(l.t, err)
	defer listener.Close()
	const connect = `socket(S, 1, 1, 0) or die; connect(S, pack("S", 1) . "\0$ARGV[0]") or print $!`
	equal(l.t, "an abstract socket of the host's", asRoot(connect, abstract), "Connection refused")

	l.must(l.creation("--name", "neighbour", "--template", l.image, "--pull", "never")...)
	l.must("exec", "-d", "neighbour", "perl", "-e", "sleep 86399")
	const search = "grep -ls '8639[9]' /proc/[0-9]*/cmdline | wc -l"
	equal(l.t, "the sandboxes that see a process", l.asRoot("neighbour", search)+l.asRoot("box", search), "10")
	l.sh("neighbour", "test ! -e /opt/steps; test ! -e /bin/id")

	// Without the filter, /dev/null would say that it is no terminal.
	const push = `open(F, "/dev/null") or die; ioctl(F, 0x5412, $key = "x") or print $!`
	equal(l.t, "TIOCSTI", asRoot(push), "Operation not permitted")
	equal(l.t, "the filter, and root's capabilities", l.sh("box", `sudo awk '/^(Seccomp|NoNewPrivs|CapBnd):/ {print $2}' /proc/self/status`), "00000000a00405fb\n1\n2")
	equal(l.t, "interfaces", l.sh("box", `awk 'NR > 1 {print $1}' /proc/net/route | sort -u`), "lo")
	site := "http://open.test:" + l.internet().http(hello, "open.test").port
	equal(l.t, "through the proxy, with and without its variables", l.sh("box", "sudo wget -qO- "+site+"; wget -Y off -qO- "+site), "hellohello")
}

func (l localUser) refusals() {
	l.refused(l.creation("--memory", "1g"), "local back end cannot", "cgroup")
	l.refused(l.creation("--cache"), "local back end cannot", "--cache")
	limited := l.kit("limited", "schemaVersion: \"2\"\nkind: sandbox\nname: limited\nsandbox: {image: example.com/any, entrypoint: [sh], resources: {cpu: 1}}\n")
	l.refused([]string{"create", limited, "--backend", "local", "--yes", "--pull", "never"}, "a kit's limits")
	l.refused([]string{"template", "load", "--backend", "local", filepath.Join(limited, "spec.yaml")}, "docker save")
	equal(l.t, "sandboxes", len(l.sandboxes()), 2)
}

func (l localUser) changes() {
	l.sh("box", "echo kept | sudo tee /top /data/file; sudo rm /etc/issue")
	l.must("exec", "-d", "box", "sleep", "86398")
	l.killDaemon()
	l.sh("box", "grep -qs '8639[8]' /proc/[0-9]*/cmdline")
	l.asRoot("box", "echo kept >/dev/shm/kept/file; chmod 0 /proc/1/fd/1 || true") // the log on the host, which root reaches with one ID
	l.must("stop", "box")
	equal(l.t, "a volume in /dev/shm, after a new start", l.sh("box", "cat /dev/shm/kept/file"), "kept")
	l.must("kit", "add", "box", l.mixin("later", "setup: {install: [{command: 'cat /top >/later'}]}"), "--yes")
	equal(l.t, "after kit add", l.sh("box", "test ! -e /etc/issue; cat /later /data/file"), "kept\nkept")
	// A snapshot reads every file, and this sandbox has few.
	l.must("exec", "-u", "root", "pulled", "sh", "-c", "echo saved >/top")
	l.must("snapshot", "create", "pulled", "saved")
	l.must("recreate", "pulled", "--yes")
	l.sh("pulled", "test ! -e /top")
	l.must("snapshot", "restore", "pulled", "saved", "--force")
	equal(l.t, "after a restoring", l.sh("pulled", "read line </top; echo $line"), "saved")
}

func (l localUser) pulls() {
	private := kittest.Distribution(l.t)
	push := func(image v1.Image, repository string) string {
		tag, err := name.NewTag(private.Host + "/" + repository + ":1")
		check(l.t, err)
		check(l.t, remote.Write(tag, image, remote.WithAuth(&authn.Basic{Username: kittest.Username, Password: kittest.Password})))
		return tag.String()
	}
	outside := filepath.Join(l.root, "outside")
	victim := filepath.Join(outside, "victim")
	writeFile(l.t, victim, "mine")
	check(l.t, exec.Command("chmod", "-R", "a+rwX", outside).Run())
	stray := push(busyboxWith(l.t,
		[]string{"gone", "opaque/gone", outside + "/absolute", strings.Repeat("../", 20) + outside + "/climbed", "way -> " + outside},
		[]string{"way/linked", "way/.wh.victim", ".wh.gone", "opaque/kept", "opaque/.wh..wh..opq"}), "stray")

	l.refused(l.creation("--template", stray), "sbx login")
	l.storeLogin(kittest.Password, "secret", "set", "--registry", private.Host, "--username", kittest.Username)
	l.must(l.creation("--template", stray, "--name", "pulled")...)
	equal(l.t, "the image's variable and files", l.sh("pulled", "echo $FROM_IMAGE /opaque/*; test ! -e /gone; cd /way; echo *"), "yes /opaque/kept\nabsolute climbed linked")
	l.refused(l.creation("--template", push(busyboxWith(l.t, []string{"hard => " + victim, "hard"}), "linked")), "layer 2", "hard")
	left, err := os.ReadDir(outside)
	check(l.t, err)
	equal(l.t, "the folder that the layers named", fmt.Sprint(len(left), " ", readFile(l.t, victim)), "1 mine")
}

// mountPoints has an image's volumes and links lead to places that bubblewrap or the guest rely on.
func (l localUser) mountPoints() {
	load := func(label string, volumes []string, entries ...string) []string {
		config := v1.Config{Volumes: map[string]struct{}{}}
		for _, volume := range volumes {
			config.Volumes[volume] = struct{}{}
		}
		image, err := mutate.Config(busyboxWith(l.t, entries), config)
		check(l.t, err)
		tag, err := name.NewTag(label + ":1")
		check(l.t, err)
		archive := filepath.Join(l.root, label+".tar")
		check(l.t, tarball.WriteToFile(archive, tag, image))
		l.must("template", "load", "--backend", "local", archive)
		return l.creation("--name", label, "--template", tag.String(), "--pull", "never")
	}
	// The sandbox's files are laid out over /tmp. From there, this link leads to the host's.
	outside, err := os.MkdirTemp("/var/tmp", "sbx-test-")
	check(l.t, err)
	defer os.RemoveAll(outside)
	check(l.t, os.Chmod(outside, 0o755))
	writeFile(l.t, filepath.Join(outside, "c/private"), "mine")
	l.must(load("nested", []string{"/dev/shm/a", "/dev/shm/a/b/c"}, "dev/shm/a/b -> ../../../.."+outside)...)
	l.sh("nested", "test ! -e /dev/shm/a/b/c/private")
	l.must("rm", "--force", "nested")
	l.refused(load("devices", []string{"/a"}, "a -> /dev"), "/a", "the sandbox needs its own /dev")
	l.refused(load("guest", []string{"/a"}, "a -> /.sbx/bin"), "the sandbox needs its own /.sbx")
	for _, label := range []string{"nested", "devices", "guest"} {
		l.must("template", "rm", "--backend", "local", label+":1")
	}
}

func (l localUser) housekeeping() {
	contains(l.t, l.must("df", "-v"), "box", "sbx-test/tiny", "(local)")
	l.must("prune", "--cache", "-f")
	l.must("stop", "pulled")
	contains(l.t, l.must("prune", "-f"), "pulled")

	l.must("settings", "set", "backend", "local")
	report := l.must("diagnose")
	contains(l.t, report, "the local back end, at", "is whole")
	equal(l.t, "diagnose tells of one ID", strings.Contains(report, "one user ID"), !l.subordinate)
	for _, row := range decode[[]struct{ Repository, ID string }](l.t, l.must("template", "ls", "--json")) {
		if strings.HasSuffix(row.Repository, "/stray") {
			l.must("template", "rm", row.Repository+":1")
		} else {
			l.refused([]string{"template", "rm", row.ID}, "in use")
		}
	}
	layers := filepath.Join(l.state, "local", "layers")
	before, err := os.ReadDir(layers)
	check(l.t, err)
	equal(l.t, "layers: the template, and what kit add saved", len(before), 2)

	id := decode[struct{ ID string }](l.t, l.must("inspect", "neighbour", "--json")).ID
	foreign := filepath.Join(l.state, "local", "sandboxes", id, "of the host's root")
	writeFile(l.t, filepath.Join(foreign, "file"), "")
	contains(l.t, l.run("rm", "-f", "neighbour").stderr, "the rest will be removed", "permission denied")
	check(l.t, os.RemoveAll(foreign))
	l.must("reset", "-f")
	equal(l.t, "the back end's folder is left", exists(filepath.Dir(layers)), false)
}

func TestLocalNamesWhatTheHostLacks(t *testing.T) {
	t.Parallel()
	u := newLocalUser(t, false).with("SBX_BACKEND=local")
	program, err := exec.LookPath("bwrap")
	check(t, err)
	u.replaceHostFiles(program, "not a program")
	u.refused([]string{"create", "shell"}, "bwrap is not installed", "apt-get install bubblewrap")
	report := u.run("diagnose")
	equal(t, "diagnose's exit code", report.code, 1)
	contains(t, report.stdout, "bwrap is not installed", "apt-get install bubblewrap")
}
