package e2e

import (
	"context"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/kittest"
	"github.com/sbx/sbx/internal/unixsock"
	"github.com/sbx/sbx/kit"
)

// Names under .onion are never sent to a DNS server.
const teamPackages, teamPaste = "packages.acme.onion", "paste.acme.onion"

// team is a machine with an administrator's folder, a company proxy and a registry.
type team struct {
	*user
	page, file, baseline string
	// streaming is told when /stream begins, and again when its connection ends.
	streaming chan struct{}
}

func newTeam(t *testing.T) team {
	u := newUser(t)
	folder := filepath.Join(u.root, "etc-sbx")
	u = u.with(orgVariable+"="+folder, "GODEBUG=netdns=go", "COSIGN_PASSWORD=secret", "PATH="+filepath.Dir(u.binary)+":"+os.Getenv("PATH"))
	m := team{user: u, file: filepath.Join(folder, "org.yaml"), streaming: make(chan struct{}, 2)}
	outside := u.internet()
	origin := outside.https(func(w http.ResponseWriter, r *http.Request) {
		hello(w, r)
		if r.URL.Path == "/stream" {
			http.NewResponseController(w).Flush()
			m.streaming <- struct{}{}
			<-r.Context().Done()
			m.streaming <- struct{}{}
		}
	}, teamPackages, teamPaste)
	u.must("settings", "unset", "network.extraCAs")
	writeFile(t, filepath.Join(u.work, "company-ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: outside.ca.Raw})))
	proxy := httptest.NewServer(tunnelTo(net.JoinHostPort(outside.hosts[teamPackages], origin.port)))
	t.Cleanup(proxy.Close)
	registry := kittest.Referrers(t).Host
	m.baseline = registry + "/platform/baseline:1.0"
	m.page = strings.NewReplacer(
		"/etc/sbx", folder, "sudo ", "", "registry.example.com", registry, "http://proxy.example.com:3128", proxy.URL,
		"packages.example.com", teamPackages, "paste.example.com", teamPaste,
	).Replace(readFile(t, "../docs/teams.md"))
	return m
}

// tunnelTo is a proxy that leads every name to one address.
func tunnelTo(address string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", address)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(client, server)
			client.Close()
		}()
		_, _ = io.Copy(server, buffered)
	}
}

func (m team) shell(script string) (string, error) {
	command := m.command()
	command.Path, command.Args = "/bin/sh", []string{"sh", "-ec", script}
	output, err := command.CombinedOutput()
	return string(output), err
}

// followPage saves the page's files, runs its commands and compares its transcript.
func (m team) followPage() {
	files, kinds := []string{"baseline/spec.yaml", "org.yaml"}, ""
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(m.page, -1) {
		switch kinds += block[1] + " "; block[1] {
		case "yaml":
			writeFile(m.t, filepath.Join(m.work, files[0]), block[2])
			files = files[1:]
		case "sh":
			if output, err := m.shell(block[2]); err != nil {
				m.t.Fatalf("%s%v\n%s", block[2], err, output)
			}
		case "console":
			for _, step := range strings.Split("\n"+strings.TrimSpace(block[2]), "\n$ ")[1:] {
				lines := strings.Split(step, "\n")
				output, _ := m.shell(lines[0]) // some are refusals
				for _, line := range lines[1:] {
					pattern := "(?m)^" + regexp.MustCompile(" ?… ?").ReplaceAllString(regexp.QuoteMeta(line), ".*") + "$"
					if !regexp.MustCompile(pattern).MatchString(output) {
						m.t.Errorf("%s: no line %q in:\n%s", lines[0], line, output)
					}
				}
			}
		}
	}
	equal(m.t, "the page's blocks", kinds, "yaml sh yaml sh sh console ")
}

func (m team) install(content string) {
	writeFile(m.t, m.file+".new", content)
	check(m.t, os.Rename(m.file+".new", m.file))
}

func (m team) get(host string) string { return m.sh("demo", "curl -sS https://"+host) }

func TestRollingOutToATeam(t *testing.T) {
	m := newTeam(t)
	m.create("older")
	m.followPage()
	if t.Failed() {
		return
	}
	installed := readFile(t, m.file)
	m.nothingOfTheUsersWins()
	m.olderSandboxesCatchUp()
	m.changesReachOpenConnections(installed)
	m.brokenFileStopsEverything(installed)
	m.apiClientsNeedTheMixin()

	m.must("policy", "reset", "--force")
	contains(t, m.must("policy", "ls", "demo"), "org:no-paste-sites")
	check(t, os.Remove(m.file))
	equal(t, "the organisation's rules, once withdrawn", m.must("policy", "ls", "--source", "org", "-q"), "")
}

func (m team) nothingOfTheUsersWins() {
	own := m.with("DOCKER_SANDBOXES_KIT_ALLOW_LOCAL=true", "DOCKER_SANDBOXES_KIT_REQUIRE_SIGNATURE=false",
		"DOCKER_SANDBOXES_PROXY=direct", "DOCKER_SANDBOXES_NO_PROXY=*", "NO_PROXY=*")
	own.refused([]string{"create", "shell", "--kit", "./baseline", "--yes"}, "kit.allowLocalKits", "fixed by your organisation")
	own.refused([]string{"create", "shell", "--kit-arg", "baseline.region=us", "--yes"}, `"region" set to "eu"`)
	own.refused([]string{"create", "shell", filepath.Dir(m.file), "--yes"}, "the administrator's files")
	own.refused([]string{"policy", "rm", "network", "--resource", teamPaste, "--force"}, "belongs to your organisation")
	own.must("policy", "allow", "network", teamPaste)
	contains(m.t, m.get(teamPaste), "Blocked by org policy", "no-paste-sites")
	equal(m.t, "a host that only the company's proxy can find", own.sh("demo", "curl -sS https://"+teamPackages), "hello")
	contains(m.t, m.must("run", "shell", "--dry-run"), "COMPANY_REGION")
}

func (m team) olderSandboxesCatchUp() {
	contains(m.t, m.sh("older", "curl -sS https://"+teamPaste), "Blocked by org policy")
	contains(m.t, m.run("run", "--name", "older", "-d").stderr, m.baseline, "sbx recreate older")
	m.must("recreate", "older", "--no-kits", "--yes")
	equal(m.t, "the region", m.sh("older", "echo $COMPANY_REGION"), "eu")
	again := m.run("run", "shell", "--name", "older", "-d", "--offline")
	if again.code != 0 || strings.Contains(again.stderr, m.baseline) {
		m.t.Errorf("finding a sandbox again needs no mixin: %s", again)
	}
}

func (m team) changesReachOpenConnections(installed string) {
	stream := m.command("exec", "demo", "curl", "-sS", "https://"+teamPackages+"/stream")
	check(m.t, stream.Start())
	eventually(m.t, "the stream", func() bool { return len(m.streaming) == 1 })
	m.install(installed + "  - {name: incident, hosts: [" + teamPackages + "]}\n")
	contains(m.t, m.get(teamPackages), "Blocked by org policy", "incident")
	eventually(m.t, "the stream to be cut", func() bool { return len(m.streaming) == 2 })
	equal(m.t, "curl succeeded", stream.Wait() == nil, false)
}

func (m team) brokenFileStopsEverything(installed string) {
	m.install(strings.Replace(installed, "deny:", "denny:", 1))
	for _, command := range [][]string{{"create", "shell"}, {"recreate", "demo", "--yes"}, {"policy", "ls"}, {"settings", "ls"}, {"org", "check"}} {
		m.refused(command, m.file+":17", `"denny"`)
	}
	contains(m.t, m.get(teamPackages), "The administrator's file cannot be used")
	m.must("org", "check", "org.yaml")
	m.must("stop", "older")
	m.must("rm", "older", "--force")
	equal(m.t, "sandboxes", len(m.sandboxes()), 1)

	writeFile(m.t, filepath.Join(m.work, "typo.yaml"), strings.Replace(installed, "{region:", "{regoin:", 1))
	m.refused([]string{"org", "check", "typo.yaml"}, "typo.yaml:14", "regoin")
	m.install(installed)
	equal(m.t, "after the repair", m.get(teamPackages), "hello")
}

func (m team) apiClientsNeedTheMixin() {
	ctx := m.t.Context()
	client := api.NewClient(func(ctx context.Context) (net.Conn, error) {
		return unixsock.Dial(ctx, filepath.Join(m.state, "daemon.sock"))
	})
	box, err := client.Sandbox(ctx, "demo")
	check(m.t, err)
	refused := func(err error, words string) {
		m.t.Helper()
		if err == nil || !strings.Contains(err.Error(), words) {
			m.t.Errorf("got %v, want an error with %q", err, words)
		}
	}
	agentAlone := []kit.Source{box.Kits[0]}
	_, err = client.Create(ctx, api.CreateRequest{Name: "bare", Kits: agentAlone}, nil)
	refused(err, "requires the mixin "+m.baseline)
	_, err = client.ReviewChange(ctx, "demo", api.ChangeRequest{Kits: agentAlone, Force: true})
	refused(err, "requires the mixin "+m.baseline)
	_, err = client.Review(ctx, api.CreateRequest{Name: "elsewhere", Kits: box.Kits})
	refused(err, `"region" set to "eu"`)
}
