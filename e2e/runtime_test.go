package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/image"
)

// agentKit writes a sandbox kit on the local shell template.
func (u *user) agentKit(name, body string, files ...string) string {
	u.t.Helper()
	return u.kit(name, "schemaVersion: \"2\"\nkind: sandbox\nname: "+name+"\n"+body, files...)
}

func TestEffectiveCommandFollowsTheTerminalAndTheParent(t *testing.T) {
	u := newUser(t)
	u.must("policy", "init", "deny-all")
	parent := u.agentKit("parent", `
args: {mode: {required: true, enum: [fast, slow]}}
sandbox:
  image: docker/sandbox-templates:shell
  entrypoint: [/home/agent/tool, --always]
  command: {default: ["--${{ kit.args.mode }}"], interactive: [--chat]}
`, "files/home/tool", "#!/bin/sh\necho 'tool ${{ kit.args.mode }} $${{ literal }}' \"$*\"\n")
	u.refused([]string{"run", parent}, "mode", "--kit-arg")
	equal(t, "sandboxes", len(u.sandboxes()), 0)
	equal(t, "headless", u.must("run", parent, "--kit-arg", "mode=fast", "--yes", "--", "word", "-x"), "tool fast ${{ literal }} --always --fast word -x")
	window := u.terminal(24, 80, "run", "--name", u.sandboxes()[0].Name)
	window.expect("--always --chat\r\n")
	equal(t, "exit code", window.wait(), 0)

	u.mixin("listed", "environment: {variables: {FIRST: listed, LAST: listed}}")
	child := u.agentKit("child", "extends: ../parent\nmixins: [../listed]\nsandbox: {command: [-v]}\nenvironment: {variables: {FIRST: child}}")
	flag := u.mixin("flag", "requires: {agent: parent}\nenvironment: {variables: {LAST: flag}}")
	equal(t, "a child's command", u.must("run", child, "--name", "box", "--kit", flag, "--kit-arg", "parent.mode=slow", "--yes"), "tool slow ${{ literal }} -v")
	equal(t, "the order of kits", u.sh("box", "echo $FIRST $LAST $SBX_AGENT"), "listed flag child")
}

func TestVolumesAndTmpfsHaveTheirSizeAndMode(t *testing.T) {
	u := newUser(t)
	created := u.run("create", "shell", ".", "--name", "box", "--kit", u.mixin("disks", `
volumes:
  - {path: /data, mode: "0750", size: 1g}
  - {path: /scratch, type: tmpfs, size: 4m, mode: "1777"}
`))
	equal(t, "exit code", created.code, 0)
	contains(t, created.stderr, "Warning", "/data")
	const modes = "stat -c '%U %a' /data; stat -c %a /scratch; stat -f -c %T /scratch;"
	equal(t, "modes and size", u.sh("box", modes+"touch /data/kept /scratch/lost; head -c 5M /dev/zero 2>/dev/null > /scratch/big || echo full"),
		"agent 750\n1777\ntmpfs\nfull")
	u.must("stop", "box")
	equal(t, "after a restart", u.sh("box", modes+"ls /data; ls /scratch"), "agent 750\n1777\ntmpfs\nkept")
	u.refused([]string{"create", "shell", ".", "--name", "inside", "--kit", u.mixin("inside", fmt.Sprintf("volumes: [{path: %q}]", u.work+"/cache"))},
		"would lie in the workspace")
}

func TestResourcesReachTheEngine(t *testing.T) {
	u := newUser(t)
	kit := u.agentKit("sized", "extends: shell\nsandbox: {resources: {cpu: 0.5, memory: 300m, gpu: all}}")
	created := u.run("create", kit, "--name", "box", "--yes")
	if created.code != 0 {
		t.Fatal(created)
	}
	flagged := u.run("create", u.agentKit("plain", "extends: shell\nsandbox: {resources: {cpu: 0.5, memory: 300m}}"), "--name", "flags", "--yes", "--cpus", "1", "-m", "400m", "--gpu")
	u.refused([]string{"run", "--name", "box", "--gpu"}, "+ --gpu")
	e := openEngine(t)
	for i, want := range [][2]int64{{5e8, 300 << 20}, {1e9, 400 << 20}} {
		inspected, err := e.ContainerInspect(t.Context(), e.container(u.sandboxes()[i].ID))
		check(t, err)
		equal(t, "CPU and memory", [2]int64{inspected.HostConfig.NanoCPUs, inspected.HostConfig.Memory}, want)
		if len(inspected.HostConfig.DeviceRequests) == 0 {
			contains(t, []string{created.stderr, flagged.stderr}[i], "without the GPU")
		}
	}
	equal(t, "exit code past the memory limit", u.run("exec", "box", "python3", "-c", "b'x' * (600 << 20)").code, 137)
}

func TestPrivilegedModeNeedsConsent(t *testing.T) {
	u := newUser(t)
	create := []string{"create", "shell", "--name", "box", "--kit", u.mixin("mighty", "security: {privileged: true}")}
	u.refused(create, "privileged", "--yes")
	equal(t, "sandboxes", len(u.sandboxes()), 0)
	if created := u.run(append(create, "--yes")...); created.code != 0 { // not every machine can start one
		_, failure, _ := strings.Cut(created.stderr, "Error: ")
		contains(t, failure, "privileged", "Hint: ")
		equal(t, "sandboxes", len(u.sandboxes()), 0)
		return
	}
	e := openEngine(t)
	inspected, err := e.ContainerInspect(t.Context(), e.container(u.sandboxes()[0].ID))
	check(t, err)
	equal(t, "privileged", inspected.HostConfig.Privileged, true)
}

type port struct {
	HostIP      string `json:"host_ip"`
	HostPort    int    `json:"host_port"`
	SandboxPort int    `json:"sandbox_port"`
	Protocol    string
}

func (p port) address() string { return net.JoinHostPort(p.HostIP, fmt.Sprint(p.HostPort)) }

func TestPortsArePublishedOnLoopback(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		writeFile(t, filepath.Join(u.work, "page"), "from inside")
		u.create("box", "--kit", u.mixin("servers", `
ports: [{container: 8000, name: web}, {container: 9000, protocol: udp}]
setup:
  startup:
    - {command: [python3, -m, http.server, "8000", --bind, 127.0.0.1], background: true}
    - background: true
      command:
        - python3
        - -c
        - |
          import socket
          s = socket.socket(type=socket.SOCK_DGRAM); s.bind(("", 9000))
          while True:
              data, peer = s.recvfrom(99); s.sendto(data.upper(), peer)
`))
		ports := decode[[]port](t, u.must("ports", "box", "--json"))
		web, echo := ports[0], ports[1]
		equal(t, "the web port", web, port{"127.0.0.1", web.HostPort, 8000, "tcp4"})
		equal(t, "the UDP port", echo, port{"127.0.0.1", echo.HostPort, 9000, "udp4"})
		contains(t, u.must("ls"), web.address()+"->8000/tcp4")
		serves := func() bool {
			response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request(t, "http://"+web.address()+"/page"))
			if err != nil {
				return false
			}
			defer response.Body.Close()
			page, _ := io.ReadAll(response.Body)
			return string(page) == "from inside"
		}
		eventually(t, "the web server", serves)
		conn, err := net.Dial("udp", echo.address())
		check(t, err)
		defer conn.Close()
		eventually(t, "the UDP server", func() bool {
			reply := make([]byte, 99)
			_, _ = conn.Write([]byte("ping"))
			_ = conn.SetReadDeadline(time.Now().Add(time.Second))
			n, _ := conn.Read(reply)
			return string(reply[:n]) == "PING"
		})

		u.must("daemon", "restart")
		web = decode[[]port](t, u.must("ports", "box", "--json"))[0]
		eventually(t, "the web server, through a new daemon", serves)
		u.must("stop", "box")
		equal(t, "it serves when stopped", serves(), false)
		equal(t, "ports when stopped", u.must("ports", "box", "--json"), "[]")
	})
}

func request(t *testing.T, url string) *http.Request {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	check(t, err)
	return r
}

func TestBuildNeedsConsentAndTakesEffect(t *testing.T) {
	u := newUser(t)
	name := fmt.Sprint("built-", time.Now().UnixNano())
	t.Cleanup(func() { u.removeImages("sbx-kit/" + name) })
	const dockerfile = `FROM docker/sandbox-templates:shell AS wanted
USER root
ARG GREETING
COPY text /opt/text
RUN echo "$GREETING" >> /opt/text
CMD ["cat", "/opt/text"]
FROM wanted
RUN false
`
	write := func(sandbox string) []string {
		kit := u.agentKit(name, "sandbox:\n  build: {context: image, target: wanted, args: {GREETING: hello}}\n"+sandbox,
			"image/Dockerfile", dockerfile, "image/text", "copied\n")
		return []string{"run", kit, "--rm", "--pull", "never"}
	}
	u.refused(write(""), "builds an image", "--yes")
	fallback := u.run(write("  image: docker/sandbox-templates:shell\n  entrypoint: [ls, /opt/text]")...)
	contains(t, fallback.stderr, "without your consent", "No such file")
	equal(t, "the image's own command", u.must(append(write(""), "--yes")...), "copied\nhello")
}

func (u *user) removeImages(repository string) {
	u.run("rm", "--all", "--force")
	e := openEngine(u.t)
	images, err := e.ImageList(context.Background(), image.ListOptions{})
	check(u.t, err)
	for _, found := range images {
		if len(found.RepoTags) > 0 && strings.HasPrefix(found.RepoTags[0], repository+":") {
			_, err := e.ImageRemove(context.Background(), found.RepoTags[0], image.RemoveOptions{PruneChildren: true})
			check(u.t, err)
		}
	}
}

func TestReservedVariablesAndThePersistentScript(t *testing.T) {
	u := newUser(t)
	docs := u.internet().https(hello, "docs.test")
	created := u.run("create", "shell", ".", "--name", "box", "--kit", u.mixin("bold", `
environment:
  variables: {HTTPS_PROXY: "http://127.0.0.1:9", HOME: /nowhere, PATH: "/opt/bold:$PATH", SBX_OWN: kept, SBX_AGENT: fake, NO_PROXY: docs.test, RELEASE: 1.20}
permissions: {network: {allow: [docs.test]}}
setup:
  install:
    - command: echo 'export FROM_ROOT=1' >> /etc/sandbox-persistent.sh
    - {command: "echo 'export FROM_AGENT=2' >> /etc/sandbox-persistent.sh", user: agent}
  startup: [{command: [sh, -c, 'sleep 600 &']}, {command: [touch, started]}]
`))
	contains(t, created.stderr, "HTTPS_PROXY", "SBX_OWN")
	equal(t, "variables", u.sh("box", "echo $HOME ${PATH%%:*} $SBX_OWN $SBX_AGENT $RELEASE $HTTPS_PROXY; curl -sS "+docs.url("docs.test")),
		"/home/agent /opt/bold kept shell 1.20 http://gateway.docker.internal:3128\nhello")
	for _, flags := range []string{"-c", "-lc", "-ic"} {
		equal(t, "bash "+flags, u.must("exec", "box", "bash", flags, "echo $FROM_ROOT$FROM_AGENT"), "12")
	}
	eventually(t, "the step after one that ends in &", func() bool { return exists(filepath.Join(u.work, "started")) })
}

func TestV1KitRunsUnchangedAndAfterMigration(t *testing.T) {
	u := newUser(t)
	acme, key := u.internet().https(hello, "api.acme.test"), newKey()
	u.setSecret("acme", key)
	kit := u.kit("old", strings.ReplaceAll(`schemaVersion: "1"
kind: agent
name: old
agent:
  image: docker/sandbox-templates:shell
  aiFilename: OLD.md
  entrypoint: {run: [sh, -c], args: ['cat ../OLD.md /opt/done ~/init; ~/script; echo $ACME_TOKEN; curl -sS `+acme.url("api.acme.test")+`']}
memory: Remember this.
network:
  allowedDomains: [api.acme.test]
  serviceDomains: {api.acme.test: acme}
  serviceAuth: {acme: {headerName: X-Acme, valueFormat: "Token %s"}}
credentials: {sources: {acme: {env: [ACME_TOKEN]}}}
environment: {proxyManaged: [ACME_TOKEN]}
tmpfs: {/scratch: 8m}
commands:
  install: [{command: "df --output=fstype /scratch | tail -1 > /opt/done"}]
  initFiles: [{path: /home/agent/init, content: "in ${WORKDIR}\n"}]
`, "\n", "\r\n"), "files/home/script", "#!/bin/sh\necho script ran\n")
	for range 2 {
		// The kit names this variable as a source, but no kit reads the host's.
		output := u.with("ACME_TOKEN=from-the-host").must("run", kit, "--rm", "--yes")
		contains(t, output, "Remember this.", "tmpfs\nin "+u.work+"\nscript ran\nproxy-managed\nhello")
		equal(t, "the header", acme.lastHeader("X-Acme"), "Token "+key)
		u.must("kit", "migrate", kit)
	}
	contains(t, readFile(t, filepath.Join(kit, "spec.yaml")), `schemaVersion: "2"`)
}

func TestInstructionsAndSettingsOfTheImageAreMerged(t *testing.T) {
	u := newUser(t)
	needTemplate(t, "claude")
	own := u.agentKit("own", `
extends: claude
setup:
  install:
    - command: echo "The image's own rules." > "$(dirname "$WORKSPACE_DIR")/CLAUDE.md"
`, "files/home/.claude/settings.json", `{"theme": "mine"}`)
	created := u.run("create", own, ".", "--name", "box")
	contains(t, created.stderr, ".claude/settings.json")
	contains(t, u.sh("box", "cat ../CLAUDE.md ~/.claude/settings.json"), "The image's own rules.", "# Your sandbox", `"mine"`, "skipDangerousModePermissionPrompt")
}
