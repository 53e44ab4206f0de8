package e2e

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const withoutProxy = "env -u HTTP_PROXY -u HTTPS_PROXY -u http_proxy -u https_proxy -u NODE_USE_ENV_PROXY "

func TestDeniedHostIsNeverContacted(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		net := u.internet()
		allowed, denied, plain := net.https(hello, "allowed.test"), net.https(hello, "denied.test"), net.http(hello, "plain.test")
		u.create("box", "--kit", u.mixin("open", "permissions: {network: {allow: [allowed.test]}}"))
		container := openEngine(t).container(u.sandboxes()[0].ID)
		var attempts strings.Builder
		for _, url := range []string{
			denied.url("denied.test"), denied.url(net.hosts["denied.test"]), denied.url("host.docker.internal"), "http://plain.test:" + plain.port,
		} {
			for _, how := range []string{"", withoutProxy, "env https_proxy=http://127.0.0.1:3128 http_proxy=http://127.0.0.1:3128 no_proxy= "} {
				fmt.Fprintf(&attempts, "%scurl -ks -m 20 -o /dev/null -w '%%{http_code} ' %s;", how, url)
			}
		}
		tryAll := func(sh func(user, script string) string) {
			t.Helper()
			for _, user := range []string{"agent", "root"} {
				codes := strings.Fields(sh(user, attempts.String()+"true"))
				if len(codes) != 12 || strings.Contains(strings.Join(codes, " "), "200") {
					t.Errorf("as %s: statuses %v", user, codes)
				}
			}
		}
		tryAll(func(user, script string) string { return u.must("exec", "-u", user, "box", "sh", "-c", script) })
		equal(t, "an allowed host", u.sh("box", "curl -sS "+allowed.url("allowed.test")), "hello")
		equal(t, "interfaces that are up", u.sh("box", "grep -vl down /sys/class/net/*/operstate"), "/sys/class/net/lo/operstate")
		const netAdmin, sysAdmin = 1 << 12, 1 << 21
		equal(t, "root's power over the network", u.sh("box", fmt.Sprintf(
			`for c in $(sudo awk '/^CapBnd/ {print $2}' /proc/1/status /proc/self/status); do echo $((0x$c & %d)); done`, netAdmin|sysAdmin)), "0\n0")

		u.must("daemon", "stop")
		before := allowed.connections.Load()
		behindSbx := func(user, script string) string { return openEngine(t).sh(container, user, script) }
		tryAll(behindSbx)
		if output := behindSbx("root", "curl -ks -m 20 "+allowed.url("allowed.test")); output == "hello" || allowed.connections.Load() != before {
			t.Error("an allowed host was reached with the daemon stopped")
		}

		u.must("daemon", "start", "-d")
		eventually(t, "the way out to come back by itself", func() bool {
			return behindSbx("agent", "curl -s -m 20 "+allowed.url("allowed.test")) == "hello"
		})
		equal(t, "the same sandbox", u.sh("box", "curl -sS "+allowed.url("allowed.test")), "hello")
		equal(t, "connections to denied hosts", denied.connections.Load()+plain.connections.Load(), 0)
	})
}

func TestBlockedRequestSaysHowToAllowItAndRulesApplyAtOnce(t *testing.T) {
	u := newUser(t)
	docs := u.internet().https(hello, "docs.test", "kit-denied.test")
	u.create("box", "--kit", u.mixin("careful", "permissions: {network: {deny: [kit-denied.test]}}"))
	u.create("other")
	get := func(sandbox, name string) string { return u.sh(sandbox, "curl -sS -w ' %{http_code}' "+docs.url(name)) }
	follow := func(answer string) {
		t.Helper()
		commands := strings.Split(answer, "sbx policy ")
		if len(commands) < 2 {
			t.Fatalf("no command in: %s", answer)
		}
		line, _, _ := strings.Cut(commands[len(commands)-1], "\n")
		window := u.terminal(24, 100, append([]string{"policy"}, strings.Fields(line)...)...)
		window.send("y\r")
		equal(t, "exit code of sbx policy "+line, window.wait(), 0)
	}

	blocked := get("box", "docs.test")
	contains(t, blocked, "Approval required for docs.test:"+docs.port, " 403")
	follow(blocked)
	equal(t, "after the suggested command", get("box", "docs.test"), "hello 200")
	contains(t, get("other", "docs.test"), " 403")

	u.must("stop", "box")
	u.must("daemon", "stop")
	equal(t, "after a restart", get("box", "docs.test"), "hello 200")

	u.must("policy", "deny", "network", "*.test")
	blocked = get("box", "docs.test")
	contains(t, blocked, "Blocked by local rule for docs.test:"+docs.port, "*.test", " 403")
	follow(blocked)
	equal(t, "after the deny is removed", get("box", "docs.test"), "hello 200")

	u.must("policy", "init", "allow-all")
	equal(t, "under allow-all", get("other", "docs.test"), "hello 200")
	contains(t, get("box", "kit-denied.test"), "careful", " 403")
	contains(t, u.must("policy", "ls", "box"), "careful", "kit-denied.test", "docs.test")

	type row struct{ Host string }
	log := decode[struct{ Allowed, Blocked []row }](t, u.must("policy", "log", "box", "--json"))
	contains(t, fmt.Sprint(log.Allowed), "{docs.test:"+docs.port)
	contains(t, fmt.Sprint(log.Blocked), "{docs.test:"+docs.port, "{kit-denied.test:"+docs.port)

	u.must("rm", "-f", "box")
	if rules := u.must("policy", "ls", "--json"); strings.Contains(rules, "docs.test") {
		t.Errorf("the sandbox's rule outlived it: %s", rules)
	}
}

func TestCredentialGoesOnlyToItsOwnHost(t *testing.T) {
	u := newUser(t)
	net := u.internet()
	// This server could pass for the credential's host, if it were asked to.
	other := net.https(hello, "other.test", "api.acme.test")
	acme, plain := net.https(hello, "api.acme.test"), net.http(hello, "plain.test")
	key := newKey()
	u.setSecret("acme", key)
	u.must("policy", "allow", "network", "other.test,plain.test")
	u.create("box", "--kit", u.mixin("acme", acmeKit), "--yes")

	equal(t, "its own host", u.sh("box", `curl -sS -H "Authorization: Bearer $ACME_KEY" `+acme.url("api.acme.test")), "hello")
	equal(t, "the header there", acme.lastHeader("Authorization"), "Bearer "+key)
	for _, how := range []string{"", withoutProxy} {
		for _, request := range []string{
			other.url("other.test"),
			"-H 'Host: api.acme.test' " + other.url("other.test"),
			"--http1.1 -H 'Host: api.acme.test:" + acme.port + "' " + other.url("other.test"),
			"--connect-to ::other.test:" + other.port + " " + acme.url("api.acme.test"),
			"-H 'Host: api.acme.test' http://plain.test:" + plain.port,
			"-H 'Host: other.test' " + acme.url("api.acme.test"),
		} {
			u.run("exec", "box", "sh", "-c", how+`curl -ks -m 20 -H "Authorization: Bearer $ACME_KEY" `+request)
		}
	}
	if len(other.seen()) < 2 {
		t.Fatal("the allowed host was not reached at all")
	}
	for _, request := range append(other.seen(), plain.seen()...) {
		if headers := fmt.Sprint(request.Header); strings.Contains(headers, key) {
			t.Errorf("a host with no credential got one, for Host %s", request.Host)
		}
	}
	equal(t, "requests at the credential's host", len(acme.seen()), 1)
}

func TestEchoedKeyComesBackAsAPlaceholder(t *testing.T) {
	u := newUser(t)
	acme := u.internet().https(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Echo", r.Header.Get("Authorization"))
		w.Header().Set("Content-Encoding", "gzip")
		body := gzip.NewWriter(w)
		fmt.Fprintf(body, "you sent %s.", r.Header.Get("Authorization"))
		body.Close()
	}, "api.acme.test")
	key := newKey()
	u.setSecret("acme", key)
	u.create("box", "--kit", u.mixin("acme", acmeKit), "--yes")
	answer := u.sh("box", "curl -sSi --compressed "+acme.url("api.acme.test"))
	equal(t, "the header upstream", acme.lastHeader("Authorization"), "Bearer "+key)
	contains(t, answer, "you sent Bearer REDACTED")
	if strings.Contains(answer, key) {
		t.Errorf("the key came back:\n%s", answer)
	}
}

func TestModelStreamsArriveUnbuffered(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		received := make(chan struct{})
		acme := u.internet().https(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			for i := range 3 {
				fmt.Fprintf(w, "data: %d\n", i)
				w.(http.Flusher).Flush()
				select { // the next event waits until this one has come all the way
				case <-received:
				case <-r.Context().Done():
				}
			}
		}, "api.acme.test")
		u.setSecret("acme", newKey())
		u.create("box", "--kit", u.mixin("acme", acmeKit), "--yes")
		command := u.command("exec", "box", "curl", "-sSN", "-m", "60", acme.url("api.acme.test"))
		output, err := command.StdoutPipe()
		check(t, err)
		check(t, command.Start())
		events := bufio.NewReader(output)
		for i := range 3 {
			line, err := events.ReadString('\n')
			check(t, err)
			equal(t, "event", line, fmt.Sprintf("data: %d\n", i))
			received <- struct{}{}
		}
		_, _ = io.Copy(io.Discard, events)
		check(t, command.Wait())
	})
}

func TestCommonClientsTrustTheProxy(t *testing.T) {
	u := newUser(t)
	repositories := t.TempDir()
	for _, args := range [][]string{
		{"init", "-q", "repo"},
		{"-C", "repo", "-c", "user.name=t", "-c", "user.email=t@example.test", "-c", "commit.gpgsign=false", "commit", "-q", "--allow-empty", "-m", "hello"},
	} {
		check(t, exec.Command("git", append([]string{"-C", repositories}, args...)...).Run())
	}
	git, err := exec.LookPath("git")
	check(t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + repositories, "GIT_HTTP_EXPORT_ALL=1"}}
	server := u.internet().https(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/repo") {
			backend.ServeHTTP(w, r)
		} else {
			hello(w, r)
		}
	}, "api.acme.test", "tunnelled.test")
	key := newKey()
	u.setSecret("acme", key)
	u.must("policy", "allow", "network", "tunnelled.test")
	u.create("box", "--kit", u.mixin("acme", acmeKit), "--yes")

	for name, script := range map[string]string{
		"curl":           `curl -sS "$1"`,
		"curl with sudo": `sudo curl -sS "$1"`,
		"git":            `cd $(mktemp -d) && git clone -q "$1/repo" . && git log --format=%s`,
		"Node's fetch":   `node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' "$1"`,
		"Node's https":   `node -e 'require("https").get(process.argv[1], r => r.pipe(process.stdout))' "$1"`,
		"Python, strict": `python3 -c 'import ssl, sys, urllib.request as u
c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT
print(u.urlopen(sys.argv[1], context=c).read().decode())' "$1"`,
	} {
		for host, header := range map[string]string{"api.acme.test": "Bearer " + key, "tunnelled.test": ""} {
			equal(t, name+" at "+host, u.must("exec", "box", "sh", "-ec", script, "sh", server.url(host)), "hello")
			equal(t, name+"'s credential at "+host, server.lastHeader("Authorization"), header)
		}
	}
}

func TestHostLoopbackNeedsARuleForLocalhost(t *testing.T) {
	u := newUser(t)
	local := u.internet().loopback(hello)
	u.must("policy", "init", "allow-all")
	u.create("box")
	get := "curl -sS -w ' %{http_code}' http://host.docker.internal:" + local.port
	contains(t, u.sh("box", get), " 403")
	u.must("policy", "allow", "network", "localhost:"+local.port)
	equal(t, "with the rule", u.sh("box", get), "hello 200")
	equal(t, "without proxy variables", u.sh("box", withoutProxy+get), "hello 200")
}

func TestTwoHomesShareNothing(t *testing.T) {
	first := newUser(t)
	second := newBareUser(t, os.Getuid())
	acme := first.internet().https(hello, "api.acme.test")
	first.setSecret("acme", newKey())
	first.must("policy", "allow", "network", "api.acme.test")
	first.create("box")
	second.create("box")
	contains(t, second.sh("box", "curl -sS -w ' %{http_code}' "+acme.url("api.acme.test")), " 403")
	contains(t, second.must("secret", "ls"), "No secrets found")
	if first.sh("box", "echo $PROXY_CA_CERT_B64") == second.sh("box", "echo $PROXY_CA_CERT_B64") {
		t.Error("both homes have one CA")
	}
	second.must("rm", "--all", "-f")
	second.must("daemon", "stop")
	equal(t, "the other home's sandbox", first.sh("box", "curl -sS "+acme.url("api.acme.test")), "hello")
	if exists(filepath.Join(first.home, ".config")) || exists(filepath.Join(first.home, ".local")) {
		t.Error("sbx wrote outside SBX_HOME")
	}
}
