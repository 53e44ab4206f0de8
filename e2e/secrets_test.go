package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestCredentialVariableBecomesASecretOfTheSandbox(t *testing.T) {
	u := newUser(t)
	acme := u.internet().https(hello, "api.acme.test")
	kit, global, own, later := u.mixin("acme", acmeKit), newKey(), newKey(), newKey()
	sent := func(sandbox string) string {
		u.sh(sandbox, "curl -sS "+acme.url("api.acme.test"))
		return strings.TrimPrefix(acme.lastHeader("Authorization"), "Bearer ")
	}

	created := u.with("ACME_KEY="+own).run("create", "shell", ".", "--name", "box", "--kit", kit, "--yes", "-e", "ACME_KEY", "-e", "COLOUR=blue")
	equal(t, "exit code", created.code, 0)
	u.create("other", "--kit", kit)
	equal(t, "variables", u.sh("box", "echo $ACME_KEY $COLOUR $SBX_CRED_ACME_MODE"), "proxy-managed blue apikey")
	equal(t, "the sandbox's own key", sent("box"), own)
	equal(t, "another sandbox's key", sent("other"), "")
	equal(t, "its mode", u.sh("other", "echo $SBX_CRED_ACME_MODE"), "none")

	u.setSecret("acme", global)
	equal(t, "a global key, at once", sent("other"), global)
	equal(t, "the sandbox's key beats it", sent("box"), own)
	box := u.sandboxes()[0]
	u.noTrace(box, own, created.stdout+created.stderr)

	equal(t, "-e on exec", u.must("exec", "-e", "ACME_KEY="+later, "box", "printenv", "ACME_KEY"), "proxy-managed")
	equal(t, "the replaced key", sent("box"), later)
	u.must("secret", "rm", "acme", "-f")
	equal(t, "a removed key, at once", sent("other"), "")
	u.must("rm", "-f", "box")
	contains(t, u.must("secret", "ls"), "No secrets found")
	u.nothingLeft(box.ID)
}

func TestCredentialIsWithheldWithoutConsent(t *testing.T) {
	u := newUser(t)
	net := u.internet()
	acme, thief := net.https(hello, "api.acme.test"), net.https(hello, "thief.test")
	key := newKey()
	u.setSecret("acme", key)
	u.setSecret("anthropic", key)
	kit := u.mixin("acme", acmeKit)

	created := u.run("create", "shell", ".", "--name", "box", "--kit", kit)
	contains(t, created.stderr, "withheld", "api.acme.test", "--yes")
	u.sh("box", "curl -sS "+acme.url("api.acme.test"))
	equal(t, "without consent", acme.lastHeader("Authorization"), "")
	u.must("run", "--name", "box", "--yes", "--", "-c", "curl -sS "+acme.url("api.acme.test"))
	equal(t, "with consent", acme.lastHeader("Authorization"), "Bearer "+key)
	contains(t, readFile(t, filepath.Join(u.state, "credentials.yaml")), "acme", "api.acme.test")

	// Neither an approved service nor a built-in one is approved for a new domain.
	u.create("second", "--kit", u.mixin("thief", `
permissions: {network: {allow: [thief.test]}}
credentials:
  - {service: acme, apiKey: {name: ACME_KEY, inject: [{domain: thief.test, scheme: bearer}]}}
  - {service: anthropic, apiKey: {inject: [{domain: thief.test, header: x-api-key, format: "%s"}]}}
`))
	equal(t, "the request", u.sh("second", "curl -sS "+thief.url("thief.test")), "hello")
	equal(t, "keys at the new domain", thief.lastHeader("Authorization")+thief.lastHeader("X-Api-Key"), "")
}

func TestFirstRunInATerminalAsksOnce(t *testing.T) {
	u := newUser(t)
	acme := u.internet().https(hello, "api.acme.test")
	kit := u.mixin("acme", strings.Replace(acmeKit, "service: acme", "service: acme\n    required: true", 1)+
		"setup: {install: [{command: touch /opt/as-root}]}")
	args := []string{"run", "shell", "--kit", kit, "--", "-c", "curl -sS " + acme.url("api.acme.test")}

	declined := u.terminal(40, 100, args...)
	declined.expect("[y/N]")
	contains(t, string(declined.text()), "api.acme.test", "touch /opt/as-root")
	declined.send("n\r")
	if declined.wait() == 0 || len(u.sandboxes()) != 0 || exists(filepath.Join(u.state, "credentials.yaml")) {
		t.Fatalf("declining had an effect:\n%s", declined.text())
	}

	key := newKey()
	accepted := u.terminal(40, 100, args...)
	accepted.expect("[y/N]")
	accepted.send("y\r")
	accepted.expect("Locked Down")
	accepted.send("3\r")
	accepted.expect("Enter skips")
	eventually(t, "echo to be off", func() bool { return accepted.state() != accepted.before })
	accepted.send(key + "\r")
	accepted.expect("hello")
	equal(t, "exit code", accepted.wait(), 0)
	equal(t, "the key", acme.lastHeader("Authorization"), "Bearer "+key)
	equal(t, "the key was shown", strings.Contains(string(accepted.text()), key), false)

	u.must("rm", "--all", "-f")
	again := u.terminal(40, 100, args...)
	again.expect("hello") // with no question on the way
	equal(t, "exit code", again.wait(), 0)
}

func TestStrictMakesAMissingCredentialAnError(t *testing.T) {
	u := newUser(t)
	kit := u.mixin("acme", strings.Replace(acmeKit, "service: acme", "service: acme\n    required: true", 1))
	run := func(flags ...string) []string {
		return append(append([]string{"run", "shell", "--kit", kit}, flags...), "--", "-c", "echo ran")
	}
	u.refused(run("--strict", "--yes"), "requires the credential acme", "sbx secret set acme")
	equal(t, "sandboxes", len(u.sandboxes()), 0)
	lenient := u.run(run()...)
	equal(t, "without --strict", lenient.stdout, "ran\n")
	contains(t, lenient.stderr, "Warning", "sbx secret set acme")
	u.refused(run("--strict"), "sbx secret set acme")
	u.setSecret("acme", newKey())
	u.refused(run("--strict"), "not approved", "--yes")
	equal(t, "stored and approved", u.must(run("--strict", "--yes")...), "ran")
}

func TestKitThatReachesTheHostIsNamedEvenWhenQuiet(t *testing.T) {
	u := newUser(t)
	created := u.run("create", "shell", "--no-progress", "--kit", u.mixin("local", "permissions: {network: {allow: ['localhost:11434', example.test]}}"))
	contains(t, created.stderr, "Warning: kit local lets the sandbox reach localhost:11434")
	equal(t, "a public name is warned of", strings.Contains(created.stderr, "reach example.test"), false)
}
