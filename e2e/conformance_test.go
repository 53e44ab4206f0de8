package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// TestConformance holds every back end to the same behaviour. The parts share
// two sandboxes, since a cluster is slow to make one, and so run in order.
func TestConformance(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"docker", "kubernetes", "local"} {
		t.Run(name, func(t *testing.T) {
			c := newConformance(newBackend(t, name))
			for _, part := range []struct {
				name string
				run  func(conformance)
			}{
				{"set-up order", conformance.setUpOrder},
				{"exec", conformance.exec},
				{"files", conformance.files},
				{"packages", conformance.packages},
				{"results", conformance.results},
				{"ports", conformance.ports},
				{"injection", conformance.injection},
				{"no route but the proxy", conformance.noRoute},
				{"no secret inside", conformance.noSecret},
				{"identity is the channel", conformance.identity},
				{"deny wins", conformance.denyWins},
				{"the user's files are safe", conformance.filesAreSafe},
				{"without the daemon", conformance.withoutDaemon},
				{"stop and start", conformance.stopAndStart},
				{"changes of kits", conformance.changes},
				{"a manifest", conformance.manifest},
				{"snapshots", conformance.snapshots},
				{"refusals", conformance.refusals},
				{"failed creation", conformance.failedCreation},
				{"removal", conformance.removal},
			} {
				t.Run(part.name, func(t *testing.T) {
					c := c
					c.backend = c.in(t)
					part.run(c)
				})
			}
		})
	}
}

// conformance has the sandbox "box", with a clone and a credential, and "other", with a copy.
type conformance struct {
	*backend
	key                string
	acme, open, denied *site
}

const stagesKit = `
environment: {variables: {WHO: kit, PATH: "/home/agent/bin:$PATH"}}
permissions: {network: {allow: [open.test]}}
volumes:
  - {path: /home/agent/.history}
  - {path: /data, size: 1g}
  - {path: /etc/skel}
  - {path: /scratch, type: tmpfs}
setup:
  install:
    - command: |
        install -m 666 /dev/null /var/log/stages
        echo "install as $(id -un): $WHO $(cat /home/agent/note) $(curl -sS %s)" >> /var/log/stages
        test ! -e /home/agent/at-start && test ! -e "$WORKSPACE_DIR/team.txt"
    - {command: 'echo "install as $(id -un)" >> /var/log/stages', user: "1000"}
  files: [{path: /home/agent/at-start, content: "${WORKDIR}", mode: "0600"}]
  startup:
    - command: [sh, -c, 'echo "startup as $(id -un): $(cat "$WORKSPACE_DIR/team.txt")" >> /var/log/stages']
`

const installStages, startupStage = "install as root: kit note hello\ninstall as agent", "\nstartup as agent: team"

func newConformance(b *backend) conformance {
	net := b.internet()
	echo := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "got "+r.Header.Get("Authorization"))
	}
	c := conformance{backend: b, key: newKey(), acme: net.https(echo, "api.acme.test"), open: net.https(hello, "open.test"), denied: net.https(hello, "denied.test")}
	b.setSecret("acme", c.key)
	b.commitProject()
	stages := b.mixin("stages", fmt.Sprintf(stagesKit, c.open.url("open.test")),
		"files/home/note", "note", "files/home/bin/tool", "#!/bin/sh\necho tool ran\n", "files/workspace/team.txt", "team")
	b.must(b.creation("box", ".", "--clone", "--yes", "--kit", stages, "--kit", b.mixin("acme", acmeKit), "--kit", b.mixin("shouting", shoutingKit))...)
	check(b.t, os.RemoveAll(stages)) // what was verified is what runs
	b.write(filepath.Join(b.work, "uncommitted"), "mine")
	b.must(b.creation("other", ".", "--copy")...)
	return c
}

func (c conformance) stages(want string) {
	c.t.Helper()
	eventually(c.t, "the startup commands", func() bool { return len(c.sh("box", "cat /var/log/stages")) >= len(want) })
	equal(c.t, "stages", c.sh("box", "cat /var/log/stages"), want)
}

func (c conformance) setUpOrder() {
	c.stages(installStages + startupStage)
	equal(c.t, "a setup file", c.sh("box", "stat -c '%U %a' ~/at-start; cat ~/at-start"), "agent 600\n"+c.work)
	equal(c.t, "a kit's program, on its PATH", c.sh("box", "tool"), "tool ran")
	equal(c.t, "volumes", c.sh("box", "stat -c %U ~/.history /data; stat -f -c %T /scratch; ls -A /data"), "agent\nagent\ntmpfs")
	equal(c.t, "a volume starts with the image's files", c.sh("box", "ls -A /etc/skel | grep -c bashrc"), "1")
	equal(c.t, "the back end", decode[struct{ Backend string }](c.t, c.must("inspect", "box", "--json")).Backend, c.name)
	equal(c.t, "ls names the back end", strings.Contains(c.must("ls"), " "+c.name+" "), c.name != "docker")
}

func (c conformance) exec() {
	equal(c.t, "user, folder and host name", c.sh("box", "id -un; pwd; hostname; sudo id -u"), "agent\n"+c.work+"\nbox\n0")
	equal(c.t, "flags", c.must("exec", "-u", "root", "-w", "/etc", "-e", "A=b c", "box", "sh", "-c", `echo "$(id -u) $PWD $A"`), "0 /etc b c")
	done := c.run("exec", "box", "sh", "-c", "echo out; echo err >&2; exit 7")
	equal(c.t, "streams and code", fmt.Sprint(done.stdout, done.stderr, done.code), "out\nerr\n7")
	equal(c.t, "a missing command", c.run("exec", "box", "no-such-command").code, 127)
	input := strings.Repeat(rand.Text()+"\x00\xff\r\n", 100_000)
	equal(c.t, "input comes back whole", c.pipe(input, "exec", "-i", "box", "cat").stdout == input, true)

	window := c.terminal(24, 100, "exec", "-it", "box", "sh", "-c", "stty size; read line; stty size; exit 3")
	window.expect("24 100")
	window.resize(30, 90)
	eventually(c.t, "the new size", func() bool { return c.sh("box", "for t in /dev/pts/[0-9]*; do stty -F $t size; done") == "30 90" })
	window.send("\r")
	window.expect("30 90")
	equal(c.t, "a terminal's exit code", window.wait(), 3)
}

func (c conformance) files() {
	source, content := filepath.Join(c.home, "to copy é"), strings.Repeat(rand.Text(), 100_000)
	writeFile(c.t, filepath.Join(source, "deep/large"), content)
	writeFile(c.t, filepath.Join(source, "script"), "#!/bin/sh\necho ran\n")
	c.must("cp", source, "box:/data/in")
	equal(c.t, "copied in", c.sh("box", "cd /data/in; ./script; stat -c %U script; sha256sum <deep/large"), fmt.Sprintf("ran\nagent\n%x  -", sha256.Sum256([]byte(content))))
	c.must("cp", "box:/data/in", filepath.Join(c.home, "back"))
	equal(c.t, "copied out", readFile(c.t, filepath.Join(c.home, "back/deep/large")) == content, true)
	equal(c.t, "a copy has what is not committed, and a clone does not", c.sh("other", "cat uncommitted")+c.sh("box", "test ! -e uncommitted"), "mine")
}

func (c conformance) packages() {
	c.sh("other", `cd /tmp; mkdir -p tool/DEBIAN tool/usr/share/tool; echo installed >tool/usr/share/tool/file
printf '%s\n' 'Package: tool' 'Version: 1' 'Architecture: all' 'Maintainer: A <a@example.com>' 'Description: a tool' >tool/DEBIAN/control
printf '%s\n' '#!/bin/sh -e' 'useradd --system tool' 'chown tool:tool /usr/share/tool/file' >tool/DEBIAN/postinst
chmod 755 tool/DEBIAN/postinst; dpkg-deb --root-owner-group -b tool; sudo apt-get install -y ./tool.deb`)
	owner := "agent"
	if c.features()["A manifest's users and groups"] == "yes" {
		owner = "tool"
	}
	equal(c.t, "the package's file and its owner", c.sh("other", "cat /usr/share/tool/file; stat -c %U /usr/share/tool/file"), "installed\n"+owner)
}

func (c conformance) results() {
	commit := c.sh("box", "git checkout -qb result && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m done && git rev-parse HEAD")
	equal(c.t, "fetched", c.onHost("git fetch -q sandbox-box && git rev-parse sandbox-box/result"), commit)
	c.sh("box", "echo report >/tmp/report.txt && sbx-publish /tmp/report.txt")
	c.must("artifact", "get", "box", "report.txt", "-o", filepath.Join(c.home, "report"))
	equal(c.t, "an artifact", readFile(c.t, filepath.Join(c.home, "report")), "report\n")
}

func (c conformance) ports() {
	c.must("ports", "box", "-p", "8000", "-p", "9000/udp4")
	c.portsAnswer()
}

func (c conformance) portsAnswer() {
	c.t.Helper()
	protocols := map[string]bool{}
	for _, p := range decode[[]port](c.t, c.must("port", "ls", "box", "--json")) {
		if p.SandboxPort != 7000 {
			eventually(c.t, fmt.Sprint(p), p.shouts)
			protocols[p.Protocol] = true
		}
	}
	equal(c.t, "TCP and UDP are published", protocols["tcp4"] && protocols["udp4"], true)
}

func (c conformance) stopAndStart() {
	c.sh("box", `echo kept | sudo tee /usr/local/bin/added /top ~/home ~/.history/log /data/file work /scratch/gone; sudo rm /etc/issue; sudo chmod 4711 /top`)
	c.must("exec", "-d", "box", "sleep", "86400")
	c.must("stop", "box")
	equal(c.t, "statuses", c.statusOf("box")+" "+c.statusOf("other"), "stopped running")
	c.must("daemon", "stop")
	c.must("start", "box")
	c.stages(installStages + startupStage + startupStage)
	equal(c.t, "files", c.sh("box", "sudo cat /usr/local/bin/added /top ~/home ~/.history/log /data/file work | uniq -c; stat -c %a /top"), "6 kept\n4711")
	c.sh("box", "test ! -e /etc/issue; test ! -e /scratch/gone; ! grep -qs 8640[0] /proc/[0-9]*/cmdline")
	c.portsAnswer()
	c.injection()
}

func (c conformance) changes() {
	c.refused([]string{"kit", "add", "box", c.mixin("broken", "setup: {install: [{command: 'rm /top; exit 9'}]}"), "--yes"}, "broken", "9")
	c.must("kit", "add", "box", c.mixin("later", "setup: {install: [{command: 'cat /top >/later'}]}"), "--yes")
	equal(c.t, "after kit add", c.sh("box", "cat /later ~/.history/log work; grep -c install /var/log/stages"), "kept\nkept\nkept\n2")
	c.sh("other", "echo kept | sudo tee /top work")
	c.must("recreate", "other", "--yes")
	equal(c.t, "after recreate", c.sh("other", "test ! -e /top; cat work"), "kept")
}

// manifest makes a third sandbox, of a small image, since a snapshot reads every file.
func (c conformance) manifest() {
	c.write(filepath.Join(c.home, "bucket/object"), "stored")
	owner, users := "agent", ""
	if c.features()["A manifest's users and groups"] == "yes" {
		owner, users = "builder", "builder"
	}
	c.must(c.declaration("small", `{entries: {notes/todo: {content: todo, owner: `+owner+`}}, users: [`+users+`],
mounts: [{source: "file://../bucket", path: /bucket, readOnly: false}]}`)...)
	equal(c.t, "an entry and an object", c.sh("small", "stat -c %U notes/todo; cat notes/todo /bucket/object; echo new >/bucket/added"), owner+"\ntodostored")
	c.must("sync", "small", "--yes")
	equal(c.t, "what was synced", readFile(c.t, filepath.Join(c.home, "bucket/added")), "new\n")
}

func (c conformance) snapshots() {
	defer c.must("rm", "--force", "small")
	c.asRoot("small", "echo saved | tee /top work")
	c.must("snapshot", "create", "small", "saved")
	c.asRoot("small", "echo changed | tee /top work new")
	c.must("snapshot", "restore", "small", "saved", "--force")
	equal(c.t, "after a restoring", c.sh("small", "test ! -e new; cat /top work"), "saved\nsaved")
}

func (c conformance) failedCreation() {
	failing := c.mixin("failing", "setup: {install: [{command: 'echo no luck; exit 5'}]}")
	c.refused(c.creation("failed", "--yes", "--kit", failing), "failing", "no luck", "5")
	equal(c.t, "sandboxes", len(c.sandboxes()), 2)
	c.nothingUnknown()
}

func (c conformance) removal() {
	c.sh("box", "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m unfetched")
	c.refused([]string{"rm", "box"}, "exists nowhere else")
	c.must("stop", "other")
	c.must("rm", "--force", "box", "other")
	equal(c.t, "sandboxes", len(c.sandboxes()), 0)
	c.nothingUnknown()
	equal(c.t, "the user's file", readFile(c.t, filepath.Join(c.work, "uncommitted")), "mine")
	equal(c.t, "the remotes", c.onHost("git remote"), "")
}

// nothingUnknown has the back end searched for what no sandbox accounts for.
func (c conformance) nothingUnknown() {
	c.t.Helper()
	type finding struct{ ID, Status string }
	report := c.run("diagnose", "--json").stdout
	passed := 0
	for _, found := range decode[struct{ Checks []finding }](c.t, report).Checks {
		if (found.ID == "engine" || found.ID == "sandboxes") && found.Status == "pass" {
			passed++
		}
	}
	if passed != 2 {
		c.t.Errorf("something is left: %s", report)
	}
}
