package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// policyWorld is one user with the sandboxes "box", which has a kit, and "other".
type policyWorld struct {
	*user
	web, local *site
}

func TestPolicy(t *testing.T) {
	u := newUser(t)
	net := u.internet()
	web := net.https(hello, "kit.test", "api.test", "shadowed.test", "asked.test", "dismissed.test", "own.test", "wanted.test", "never.test")
	local := net.loopback(hello)
	u.must("policy", "init", "deny-all")
	u.create("box", "--kit", u.mixin("opener", "permissions: {network: {allow: [kit.test]}}"))
	u.create("other")
	for _, step := range []struct {
		name string
		run  func(policyWorld)
	}{
		{"each rule shows its source, and no other agent's hosts are open", policyWorld.sources},
		{"check agrees with the proxy", policyWorld.checks},
		{"a deny over an allow wins and names it", policyWorld.shadowing},
		{"approvals", policyWorld.approvals},
		{"the log has every request", policyWorld.log},
		{"rules outlast a restart, even for a name that is gone", policyWorld.restart},
		{"a suggestion is a kit that works", policyWorld.suggestion},
		{"a flood fills only its own queue", policyWorld.flood},
		{"reset", policyWorld.reset},
	} {
		t.Run(step.name, func(t *testing.T) {
			own := *u
			own.t = t
			step.run(policyWorld{&own, web, local})
		})
	}
}

func (w policyWorld) status(sandbox, url string, flags ...string) string {
	w.t.Helper()
	return w.must(slices.Concat([]string{"exec", sandbox, "curl", "-sS", "--path-as-is", "-o", "/dev/null", "-w", "%{http_code}", url}, flags)...)
}

type approval struct{ ID, Kind, Sandbox, Subject, Detail string }

func (w policyWorld) waiting(words string) []approval {
	w.t.Helper()
	all := decode[[]approval](w.t, w.must("policy", "approval", "ls", "--json"))
	return slices.DeleteFunc(all, func(a approval) bool { return !strings.Contains(a.Sandbox+" "+a.Subject, words) })
}

func (w policyWorld) only(words string) approval {
	w.t.Helper()
	found := w.waiting(words)
	if len(found) != 1 {
		w.t.Fatalf("approvals for %s: %v", words, found)
	}
	return found[0]
}

func (w policyWorld) sources() {
	contains(w.t, w.must("policy", "ls", "box", "--source", "kit", "--wide"), "provisioned", "kit:opener", "sandbox:box", "kit.test")
	equal(w.t, "the kit's host", w.status("box", w.web.url("kit.test")), "200")
	equal(w.t, "from another sandbox", w.status("other", w.web.url("kit.test")), "403")
	equal(w.t, "rules of a bare shell under deny-all", w.must("policy", "ls", "other", "-q"), "")
	w.refused([]string{"policy", "rm", "network", "--id", "kit:opener:allow", "-f"}, "belongs to kit opener")
}

func (w policyWorld) checks() {
	w.must("policy", "allow", "network", "localhost:"+w.local.port)
	w.must("policy", "allow", "network", "api.test", "--method", "get,HEAD", "--path", "/v1/**")
	w.must("policy", "deny", "network", "api.test", "--method", "ANY", "--path", "/v1/admin/**")
	w.must("policy", "deny", "network", "api.test", "--method", "GET", "--query", "debug=1")
	w.refused([]string{"policy", "allow", "network", "127.0.0.1", "--method", "GET"}, "host names only")
	api := w.web.url("api.test")
	for request, allowed := range map[string]bool{
		"GET http://host.docker.internal:" + w.local.port: true, "GET http://HOST.docker.internal.:" + w.local.port: true,
		"GET " + w.web.url("KIT.test"): true, "GET " + w.web.url("never.test"): false,
		"GET " + api + "/v1/items?debug=0": true, "GET " + api + "/v1/items?debug=%31": false, "POST " + api + "/v1/items": false,
		"GET " + api + "/v1/../v2": false, "GET " + api + "/v1//%41dmin/keys": false,
	} {
		method, url, _ := strings.Cut(request, " ")
		equal(w.t, "the proxy on "+request, w.status("box", url, "-X", method), map[bool]string{true: "200", false: "403"}[allowed])
		checked := w.run("policy", "check", "http", url, "--method", method, "--sandbox", "box", "--json")
		equal(w.t, "the check of "+request, decode[struct{ Allowed bool }](w.t, checked.stdout).Allowed, allowed)
		equal(w.t, "its success", checked.code == 0, allowed)
	}
	for _, alias := range []string{"localhost", "host.docker.internal", "127.0.0.1", "[::1]"} {
		contains(w.t, w.must("policy", "check", "network", alias+":"+w.local.port), "Allowed")
	}
	contains(w.t, w.run("policy", "check", "network", "kit.test").stdout, "Denied: kit.test:443")

	w.refused([]string{"policy", "rm", "network", "--resource", "api.test", "-f"}, "--method")
	w.must("policy", "rm", "network", "--resource", "api.test", "--method", "any", "--path", "/v1/admin/**", "-f")
	equal(w.t, "without that deny", w.status("box", api+"/v1/admin/keys"), "200")
	equal(w.t, "the other deny", w.status("box", api+"/v1/items?debug=1"), "403")
}

func (w policyWorld) shadowing() {
	w.must("policy", "allow", "network", "shadowed.test")
	allow := decode[struct{ Rule string }](w.t, w.must("policy", "check", "network", "shadowed.test", "--json")).Rule
	contains(w.t, w.run("policy", "allow", "network", "shadowed.test", "--method", "GET").stderr, allow, "does not narrow")
	contains(w.t, w.run("policy", "deny", "network", "shadowed.test").stderr, "beats allow rule "+allow)
	equal(w.t, "the host", w.status("box", w.web.url("shadowed.test")), "403")
	equal(w.t, "approvals for a denied host", len(w.waiting("shadowed.test")), 0)
}

func (w policyWorld) approvals() {
	for _, name := range []string{"asked.test", "asked.test", "dismissed.test"} {
		equal(w.t, name, w.status("box", w.web.url(name)), "403")
	}
	asked := w.only("box asked.test:" + w.web.port)
	contains(w.t, w.must("policy", "approval", "inspect", asked.ID), "network", "asked.test")
	w.refused([]string{"policy", "approval", "respond", asked.ID, "--option", "maybe"}, "no option")
	w.must("policy", "approval", "respond", asked.ID, "--option", "allow")
	w.refused([]string{"policy", "approval", "respond", asked.ID, "--option", "allow"}, "not found")
	equal(w.t, "once allowed", w.status("box", w.web.url("asked.test")), "200")
	equal(w.t, "for another sandbox", w.status("other", w.web.url("asked.test")), "403")
	contains(w.t, w.must("policy", "ls", "--created-via", "approval"), "sandbox:box", "allow asked.test:"+w.web.port)

	w.must("policy", "approval", "respond", w.only("dismissed.test").ID, "--option", "dismiss")
	equal(w.t, "after dismissing", len(w.waiting("dismissed.test")), 0)
	equal(w.t, "the dismissed host", w.status("box", w.web.url("dismissed.test")), "403")
	w.must("policy", "deny", "network", "dismissed.test")
	equal(w.t, "after a rule answers it", len(w.waiting("dismissed.test")), 0)

	orders := w.web.url("api.test") + "/orders"
	equal(w.t, "a request beyond the HTTP rules", w.status("box", orders, "-X", "PUT"), "403")
	w.must("policy", "approval", "respond", w.only("/orders").ID, "--option", "allow")
	equal(w.t, "that request", w.status("box", orders, "-X", "PUT"), "200")
	equal(w.t, "another method", w.status("box", orders, "-X", "DELETE"), "403")
}

func (w policyWorld) log() {
	type record struct {
		Sandbox, Target, Method, Path, Verdict, Rule string
		Open                                         bool
		Received                                     int `json:"bytes_received"`
	}
	const count = 300
	w.sh("box", fmt.Sprintf("curl -sSZ '%s/v1/load/[1-%d]?token=private'", w.web.url("api.test"), count))
	var listing string
	eventually(w.t, "a record of each request", func() bool {
		listing = w.must("policy", "log", "box", "--requests", "--limit", "0", "--json")
		return len(slices.DeleteFunc(decode[[]record](w.t, listing), func(r record) bool {
			return !strings.HasPrefix(r.Path, "/v1/load/") || r.Open || r.Method != "GET" || r.Verdict != "allowed" || r.Rule == "" || r.Received != len("hello")
		})) == count
	})
	equal(w.t, "a query is in the log", strings.Contains(listing, "private"), false)

	follow := w.command("policy", "log", "box", "--follow", "--limit", "1", "--json")
	output, err := follow.StdoutPipe()
	check(w.t, err)
	check(w.t, follow.Start())
	defer func() {
		_ = follow.Process.Kill()
		_ = follow.Wait()
	}()
	lines := json.NewDecoder(output)
	var last record
	check(w.t, lines.Decode(&last))
	w.status("other", w.web.url("api.test")+"/v1/elsewhere")
	w.status("box", w.web.url("api.test")+"/followed")
	for last.Path != "/followed" {
		check(w.t, lines.Decode(&last))
		equal(w.t, "the followed sandbox", last.Sandbox, "box")
	}
	equal(w.t, "its verdict and target", last.Verdict+" "+last.Target, "blocked api.test:"+w.web.port)
}

func (w policyWorld) restart() {
	// No resolver is asked about an .onion name (RFC 7686).
	w.must("policy", "allow", "network", "--sandbox", "other", "own.test,gone.onion")
	before := w.waiting("")
	w.must("stop", "other")
	w.must("daemon", "stop")
	w.must("start", "other")
	equal(w.t, "approvals", fmt.Sprint(w.waiting("")), fmt.Sprint(before))
	equal(w.t, "its own rule", w.status("other", w.web.url("own.test")), "200")
	contains(w.t, w.run("policy", "check", "network", w.web.url("own.test"), "--sandbox", "box").stdout, "Denied")
	contains(w.t, w.must("policy", "check", "network", "gone.onion", "--sandbox", "other", "-v"), "Allowed", "cannot be reached")
}

func (w policyWorld) suggestion() {
	w.must("policy", "rm", "network", "--resource", "localhost:"+w.local.port, "-f")
	w.must("policy", "allow", "network", "asked.test")
	for _, url := range []string{w.web.url("wanted.test"), w.web.url("shadowed.test"), "http://host.docker.internal:" + w.local.port} {
		equal(w.t, url, w.status("other", url), "403")
	}
	contains(w.t, w.only("other localhost").Detail, "NOT A PUBLIC HOST")
	spec := w.must("policy", "suggest", "other")
	contains(w.t, spec, `- "wanted.test:`+w.web.port, "#   shadowed.test:", "#   localhost:")
	equal(w.t, "a host that is allowed by now is suggested", strings.Contains(spec, "asked.test"), false)
	writeFile(w.t, filepath.Join(w.root, "hosts", "spec.yaml"), spec)
	w.must("kit", "add", "other", filepath.Join(w.root, "hosts"), "--yes")
	equal(w.t, "with the kit", w.status("other", w.web.url("wanted.test")), "200")
	equal(w.t, "this machine", w.status("other", "http://host.docker.internal:"+w.local.port), "403")
	equal(w.t, "approvals that the kit answers", len(w.waiting("wanted.test")), 0)
}

func (w policyWorld) flood() {
	earlier := w.only("other localhost")
	w.sh("other", "curl -sS 'http://flood[1-120].test/' >/dev/null")
	equal(w.t, "the flooded queue", len(w.waiting("other ")), 100)
	equal(w.t, "an earlier approval", w.only("other localhost"), earlier)
	w.status("box", w.web.url("wanted.test"))
	w.only("box wanted.test")
	w.must("rm", "-f", "other")
	equal(w.t, "a removed sandbox's approvals", len(w.waiting("other ")), 0)
	contains(w.t, w.must("policy", "log", "other"), "flood120.test:80")
}

func (w policyWorld) reset() {
	w.must("policy", "reset", "-f")
	equal(w.t, "rules", w.must("policy", "ls", "-q"), "kit:opener:allow")
	equal(w.t, "approvals", len(w.waiting("")), 0)
	equal(w.t, "a host that was allowed", w.status("box", w.web.url("asked.test")), "403")
	equal(w.t, "the kit's host", w.status("box", w.web.url("kit.test")), "200")
}
