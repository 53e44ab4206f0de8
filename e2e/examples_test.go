package e2e

import (
	"io"
	"net/http"
	"path/filepath"
	"testing"
)

func example(t *testing.T, name string) string {
	t.Helper()
	folder, err := filepath.Abs(filepath.Join("../examples", name))
	check(t, err)
	return folder
}

func TestExampleTeamConfig(t *testing.T) {
	u := newUser(t)
	github := u.internet().https(hello, "gist.github.com")
	u.create("box", "--kit", example(t, "team-config"), "--yes")
	contains(t, u.sh("box", "echo $TEAM_NAME; team-check; cat ~/.config/team/workspace ../kits-memory/team-config.md"), "platform", "team-check:", u.work, "# Team rules")
	equal(t, "a gist", u.sh("box", "curl -sS -o /dev/null -w '%{http_code}' "+github.url("gist.github.com")), "403")
}

func TestExampleForkedAgent(t *testing.T) {
	u := newUser(t)
	needTemplate(t, "claude")
	model := u.internet().https(messagesAPI(filepath.Join(u.work, "greeting.txt"), "hello from the fork\n"),
		"api.anthropic.com", "console.anthropic.com", "mcp-proxy.anthropic.com", "claude.ai", "claude.com", "platform.claude.com")
	key, fork := newKey(), example(t, "forked-agent")
	u.setSecret("anthropic", key)
	u.must("policy", "allow", "network", "api.anthropic.com:"+model.port)
	u.refused([]string{"run", fork, "--kit", u.mixin("opener", "permissions: {network: {allow: [new.test]}}")}, "forked-agent", "opener", "permissions.network.allow")
	u.refused([]string{"run", fork, "--kit-arg", "model=other"}, "haiku")
	equal(t, "sandboxes after the refusals", len(u.sandboxes()), 0)

	type turn struct {
		Result     string
		ModelUsage map[string]any
	}
	done := decode[turn](t, u.must("run", fork, "--kit-arg", "model=haiku", "--yes", "-e", "ANTHROPIC_BASE_URL="+model.url("api.anthropic.com"),
		"--", "--output-format", "json", "-p", "Write a greeting."))
	equal(t, "the answer", done.Result, "The greeting is written.")
	equal(t, "the file", readFile(t, filepath.Join(u.work, "greeting.txt")), "hello from the fork\n")
	equal(t, "the inherited credential", model.lastHeader("X-Api-Key"), key)
	equal(t, "models used", len(done.ModelUsage), 1)
	for name := range done.ModelUsage {
		contains(t, name, "haiku")
	}
	contains(t, u.sh(u.sandboxes()[0].Name, "cat ~/.claude/projects/*/*.jsonl"), `"permissionMode":"acceptEdits"`)
}

func TestExampleCustomAgent(t *testing.T) {
	u := newUser(t)
	run := []string{"run", example(t, "custom-agent"), "--name", "box", "--pull", "never", "--yes"}
	first := u.pipe("Buy milk\n", run...)
	if first.code != 0 {
		t.Fatal(first)
	}
	equal(t, "without a terminal", first.stdout, "Notes kept: 1\n")
	contains(t, first.stderr, "OUTSIDE the proxy", "->8000/tcp4 (notes)")

	u.must("recreate", "box", "--pull", "never", "--yes")
	screen := u.terminal(24, 80, run...)
	screen.expect("Type one note a line")
	screen.send("Call back\r\x04")
	screen.expect("Notes kept: 2")
	equal(t, "exit code", screen.wait(), 0)

	address := decode[[]port](t, u.must("port", "ls", "box", "--json"))[0].address()
	eventually(t, "the notes on the published port", func() bool {
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request(t, "http://"+address+"/notes.txt"))
		if err != nil {
			return false
		}
		defer response.Body.Close()
		notes, _ := io.ReadAll(response.Body)
		return string(notes) == "Buy milk\nCall back\n"
	})
}

func TestExampleInternalCA(t *testing.T) {
	u := newUser(t)
	wiki := u.internet().https(hello, "wiki.corp.test").url("wiki.corp.test")
	u.must("settings", "unset", "network.extraCAs")
	u.create("plain", "--kit", u.mixin("wiki", "permissions: {network: {allow: [wiki.corp.test]}}"), "--yes")
	const untrustedCertificate = 60
	equal(t, "curl without the kit", u.run("exec", "plain", "curl", "-sS", wiki).code, untrustedCertificate)

	u.create("box", "--kit", example(t, "internal-ca"), "--kit-arg", "certificate="+readFile(t, filepath.Join(u.root, "ca.pem")), "--kit-arg", "host=*.corp.test", "--yes")
	equal(t, "curl", u.sh("box", "curl -sS "+wiki), "hello")
	u.must("stop", "box")
	equal(t, "python, after a restart", u.must("exec", "box", "python3", "-c", "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())", wiki), "hello")
}

func TestExampleModelGateway(t *testing.T) {
	u := newUser(t)
	needTemplate(t, "claude")
	internet := u.internet()
	gateway := internet.https(messagesAPI(filepath.Join(u.work, "greeting.txt"), "hello through the gateway\n"), "llm.corp.test")
	direct := internet.https(hello, "api.anthropic.com")
	key := newKey()
	u.setSecret("model-gateway", key)
	u.setSecret("anthropic", newKey())
	answer := u.must("run", "claude", "--name", "box", "--kit", example(t, "model-gateway"), "--kit-arg", "host=llm.corp.test:"+gateway.port, "--yes", "--", "-p", "Write a greeting.")
	equal(t, "the answer", answer, "The greeting is written.")
	equal(t, "the file", readFile(t, filepath.Join(u.work, "greeting.txt")), "hello through the gateway\n")
	equal(t, "the gateway's key", gateway.lastHeader("Authorization"), "Bearer "+key)
	for _, seen := range gateway.seen() {
		equal(t, "another key at the gateway", seen.Header.Get("X-Api-Key"), "")
	}
	equal(t, "inside", u.sh("box", "echo $ANTHROPIC_AUTH_TOKEN; curl -sS -o /dev/null -w '%{http_code}' "+direct.url("api.anthropic.com")), "proxy-managed\n403")
	equal(t, "connections around the gateway", direct.connections.Load(), 0)
}
