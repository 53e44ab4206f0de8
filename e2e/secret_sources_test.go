package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/secret"
)

// inSubtest returns the same user inside a subtest.
func (u *user) inSubtest(t *testing.T) *user {
	other := *u
	other.t = t
	return &other
}

func (u *user) mustPipe(stdin string, args ...string) result {
	u.t.Helper()
	done := u.pipe(stdin, args...)
	if done.code != 0 {
		u.t.Fatal(done)
	}
	return done
}

func basicHeader(pair string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair))
}

// echoCredentials sends back what a careless server would.
func echoCredentials(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("X-Echo", r.Header.Get("Authorization"))
	fmt.Fprintf(w, "echo %s query %s body %s", r.Header.Get("Authorization"), r.URL.RawQuery, body)
}

// secretSites are the servers that the subtests' one sandbox can reach.
type secretSites struct{ acme, custom, other, endless, company *site }

func TestSecretsOfEveryKindReachOneRunningSandbox(t *testing.T) {
	u := newUser(t)
	net := u.internet()
	sites := secretSites{
		acme:    net.https(echoCredentials, "api.acme.test"),
		custom:  net.https(echoCredentials, "api.custom.test"),
		other:   net.https(echoCredentials, "other.test"),
		endless: net.https(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, "endless.test"),
		company: net.loopback(hello),
	}
	u.create("box", "--yes", "--kit", u.mixin("acme", strings.Replace(acmeKit, "allow: [", "allow: [api.custom.test, other.test, endless.test, ", 1)))
	for name, test := range map[string]func(*testing.T, *user, secretSites){
		"custom": customSecretIsSwapped, "command": commandSourceRefreshes, "reference": referenceRunsItsProgram,
		"import": importReadsVariables, "registry": registryLoginIsShared, "proxy": proxyPasswordIsListed, "mistakes": secretMistakesAreNamed,
		"tunnel": newSecretEndsAnOpenTunnel, "login": loginIsListedAndRemoved,
	} {
		t.Run(name, func(t *testing.T) {
			u := u.inSubtest(t)
			defer func() {
				u.must("secret", "rm", "--all", "-f")
				contains(t, u.must("secret", "ls"), "No secrets found")
			}()
			test(t, u, sites)
		})
	}
}

func (s secretSites) acmeKey(u *user) string {
	u.sh("box", "curl -fsS "+s.acme.url("api.acme.test"))
	return strings.TrimPrefix(s.acme.lastHeader("Authorization"), "Bearer ")
}

func customSecretIsSwapped(t *testing.T, u *user, s secretSites) {
	key, own, address := newKey(), newKey(), s.custom.url("api.custom.test")
	set := u.mustPipe(key+"\r\n", "secret", "set-custom", "--host", "*.Custom.test", "--env", "CUSTOM_KEY", "--placeholder", "sk-{rand}", "--value-stdin")
	placeholder := u.sh("box", "printenv CUSTOM_KEY")
	equal(t, "the shape of "+placeholder, regexp.MustCompile(`^sk-\w{26}$`).MatchString(placeholder), true)
	contains(t, set.stdout, placeholder)

	echoed := u.sh("box", `curl -isS -H "Authorization: Bearer $CUSTOM_KEY" -d "$CUSTOM_KEY" "`+address+`/?key=$CUSTOM_KEY"`)
	equal(t, "the header", s.custom.lastHeader("Authorization"), "Bearer "+key)
	requests := s.custom.seen()
	equal(t, "the query", requests[len(requests)-1].URL.RawQuery, "key="+key)
	contains(t, echoed, "echo Bearer ", "body "+placeholder)
	echoed += u.sh("box", `curl -isS -u "alex:$CUSTOM_KEY" `+address)
	equal(t, "inside Basic", s.custom.lastHeader("Authorization"), basicHeader("alex:"+key))
	equal(t, "the Basic token came back", strings.Contains(echoed, basicHeader("alex:" + key)[:60]), false)
	u.sh("box", `curl -sS -H "Authorization: $CUSTOM_KEY" `+s.other.url("other.test"))
	equal(t, "at another host", s.other.lastHeader("Authorization"), placeholder)

	table := u.must("secret", "ls")
	equal(t, "the table", strings.Join(strings.Fields(table), " "),
		"CUSTOM SECRETS SCOPE TARGETS ENV PLACEHOLDER SECRET (global) *.custom.test CUSTOM_KEY "+placeholder+" (stored)")
	type listing struct {
		Custom []map[string]any `json:"custom_secrets"`
	}
	equal(t, "the JSON", fmt.Sprint(decode[listing](t, u.must("secret", "ls", "--env", "CUSTOM_KEY", "--json")).Custom),
		"[map[env:CUSTOM_KEY placeholder:"+placeholder+" scope:global secret:(stored) targets:[*.custom.test]]]")
	u.noTrace(u.sandboxes()[0], key, echoed+table+set.String())

	sent := func() string {
		u.sh("box", "curl -sS -H 'X-Key: "+placeholder+"' "+address)
		return s.custom.lastHeader("X-Key")
	}
	u.mustPipe(own, "secret", "set-custom", "box", "--host", "api.custom.test", "--env", "CUSTOM_KEY")
	equal(t, "the sandbox's own, behind the placeholder that its processes hold", sent(), own)
	u.refused([]string{"secret", "set-custom", "--host", "other.test", "--placeholder", placeholder, "-t", "x"}, "CUSTOM_KEY has that placeholder")
	u.must("secret", "rm", "--sandbox", "box", "--placeholder", placeholder, "-f")
	equal(t, "the global one again", sent(), key)
	u.must("secret", "rm", "--host", "*.custom.test", "-f")
	equal(t, "once removed", sent(), placeholder)
	equal(t, "its variable", u.sh("box", "echo ${CUSTOM_KEY-unset}"), "unset")
}

func commandSourceRefreshes(t *testing.T, u *user, s secretSites) {
	first, second := newKey(), newKey()
	const command = "echo >> runs; cat token"
	prints := func(text string) { writeFile(t, filepath.Join(u.home, "token"), text) }
	runs := func() int { return len(readFile(t, filepath.Join(u.home, "runs"))) }

	prints(first + "\n")
	u.must("secret", "set", "acme", "--command", command)
	prints(second)
	equal(t, "the first value", s.acmeKey(u), first)
	u.must("daemon", "stop")
	contains(t, u.must("secret", "ls"), "(command, 55m)")
	equal(t, "runs after a try, a request and a listing", runs(), 1)
	equal(t, "after the daemon has restarted", s.acmeKey(u), second)

	u.must("secret", "set", "acme", "-f", "--command", command, "--refresh", "1s")
	prints(first)
	eventually(t, "the refreshed value", func() bool { return s.acmeKey(u) == first })

	prints(`{"token": "` + second + `",` + "\n" + `"expires_in": 1}`)
	u.must("secret", "set", "acme", "-f", "--command", command, "--refresh", "8h")
	prints(`{"token": "` + first + `", "expires_in": 3600}`)
	equal(t, "after the stated expiry", s.acmeKey(u), first)

	failing := []string{"secret", "set", "acme", "-f", "--command", "echo vault sealed >&2; exit 3"}
	quiet := u.run(failing...)
	contains(t, quiet.stderr, "exit status 3", "--show-error")
	equal(t, "its complaint was shown unasked", strings.Contains(quiet.stderr, "sealed"), false)
	u.refused(append(failing, "--show-error"), "vault sealed")
	equal(t, "the old source stays", s.acmeKey(u), first)
	u.must(append(failing, "--no-verify")...)
	told := u.sh("box", "curl -sS "+s.acme.url("api.acme.test"))
	contains(t, told, "acme could not be fetched")
	equal(t, "the sandbox saw the complaint", strings.Contains(told, "sealed"), false)
}

func referenceRunsItsProgram(t *testing.T, u *user, s secretSites) {
	key, bin := newKey(), filepath.Join(u.root, "bin")
	writeFile(t, filepath.Join(bin, "op"), "#!/bin/sh\n[ \"$1 $3\" = 'read op://My Work/acme/key' ] && printf %s \"$OP_SESSION\"")
	u.with("PATH="+bin, "OP_SESSION="+key).must("secret", "set", "acme", "--ref", "op://My Work/acme/key", "--refresh", "on-demand")
	equal(t, "the key, by a daemon that has neither variable", s.acmeKey(u), key)
	contains(t, u.must("secret", "ls"), "(ref, on-demand)")
}

func importReadsVariables(t *testing.T, u *user, s secretSites) {
	key, later := newKey(), newKey()
	shell := u.with("ACME_API_KEY="+key, "GITHUB_TOKEN="+newKey(), "GEMINI_API_KEY="+newKey(), "XAI_API_KEY=proxy-managed")
	shell.refused([]string{"secret", "import"}, "github, google", "--all")
	contains(t, shell.must("secret", "import", "--dry-run"), "Would import GITHUB_TOKEN as github")
	contains(t, shell.must("secret", "ls", "--json"), `"secrets": []`, `"env_only_count": 3`)
	shell.must("secret", "import", "--all")
	equal(t, "imported", u.must("secret", "ls", "-q"), "github\ngoogle")
	shell.must("secret", "import", "acme")
	equal(t, "the key", s.acmeKey(u), key)
	contains(t, u.with("ACME_API_KEY="+later).must("secret", "import", "acme"), "Skipped")
	equal(t, "without --force", s.acmeKey(u), key)
	u.with("ACME_API_KEY="+later).must("secret", "import", "acme", "--force")
	equal(t, "with --force", s.acmeKey(u), later)
	u.refused([]string{"secret", "import", "droid"}, "FACTORY_API_KEY")

	u.setSecret("acme", key, "--sandbox", "box")
	contains(t, u.mustPipe(later, "secret", "set", "acme").stderr, "keep using their own acme secret: box")
	type listing struct {
		Shadowed []string `json:"shadowed_services"`
	}
	equal(t, "shadowed", fmt.Sprint(decode[listing](t, u.must("secret", "ls", "--json")).Shadowed), "[acme]")
}

func registryLoginIsShared(t *testing.T, u *user, s secretSites) {
	hostOnly, shared, own := newKey(), newKey(), newKey()
	registry, issuer := "api.custom.test:"+s.custom.port, s.other.url("other.test")
	set := []string{"secret", "set", "--registry", registry, "--password-stdin"}
	sent := func(to *site, arguments string) string {
		equal(t, "an echo of the login", strings.Contains(u.sh("box", "curl -fsS "+arguments), basicHeader("alex:" + shared)[:60]), false)
		return to.lastHeader("Authorization")
	}
	v2 := "https://" + registry + "/v2/"
	u.mustPipe(hostOnly, set...)
	equal(t, "a login for the host alone", sent(s.custom, v2), "")
	u.mustPipe(shared, append(set, "--all-sandboxes", "--username", "alex", "--registry-auth-endpoint", issuer+"/jwt/auth")...)
	equal(t, "at the registry", sent(s.custom, v2), basicHeader("alex:"+shared))
	equal(t, "a token that it issued", sent(s.custom, "-H 'Authorization: Bearer issued' "+v2), "Bearer issued")
	equal(t, "at the endpoint", sent(s.other, issuer+"/jwt/auth?scope=pull"), basicHeader("alex:"+shared))
	equal(t, "beside the endpoint", sent(s.other, issuer+"/jwt/auth/"), "")
	u.mustPipe(own, append(set, "--sandbox", "box")...)
	equal(t, "the sandbox's own", sent(s.custom, v2), basicHeader("token:"+own))
	equal(t, "rows", strings.Count(u.must("secret", "ls", "--registry", registry), " registry "), 3)
	u.must("secret", "rm", "--registry", registry, "--sandbox", "box", "-f")
	u.must("secret", "rm", "--registry", registry, "--all-sandboxes", "-f")
	equal(t, "once removed", sent(s.custom, v2), "")
	contains(t, u.must("secret", "ls"), "(host-only)")
}

func proxyPasswordIsListed(t *testing.T, u *user, s secretSites) {
	address := "http://alex@127.0.0.1:" + s.company.port
	u.must("settings", "set", "proxy", address)
	defer u.must("settings", "unset", "proxy")
	u.must("policy", "allow", "network", "outside.test")
	sent := func() string {
		u.sh("box", "curl -fsS http://outside.test/")
		return s.company.lastHeader("Proxy-Authorization")
	}
	u.mustPipe("p@ss: word", "secret", "set", "--proxy", address)
	equal(t, "the password", sent(), basicHeader("alex:p@ss: word"))
	contains(t, u.must("secret", "ls"), "(host-only)", " proxy ", address)
	u.must("secret", "rm", "--proxy", address, "-f")
	equal(t, "once removed", sent(), basicHeader("alex:"))
}

func secretMistakesAreNamed(t *testing.T, u *user, _ secretSites) {
	contains(t, u.mustPipe("x", "secret", "set", "ANTHROPIC_API_KEY").stderr, "did you mean `sbx secret set anthropic`")
	u.refused([]string{"secret", "set-custom", "--host", "other.test", "--env", "PATH", "-t", "x"}, "its own PATH")
	contains(t, u.mustPipe("x", "secret", "set-custom", "--host", "**").stderr, "any host")
	u.refused([]string{"secret", "rm", "--env-name", "", "-f"}, "is empty")
	equal(t, "secrets left", len(strings.Fields(u.must("secret", "ls", "-q"))), 2)
}

// A client that kept its tunnel would go on sending the placeholder.
func newSecretEndsAnOpenTunnel(t *testing.T, u *user, s secretSites) {
	ended := make(chan result)
	go func() {
		ended <- u.run("exec", "box", "curl", "-sS", "--max-time", "100", s.endless.url("endless.test"))
	}()
	eventually(t, "the request", func() bool { return len(s.endless.seen()) > 0 })
	u.mustPipe(newKey(), "secret", "set-custom", "--host", "endless.test")
	const timedOut = 28
	if done := <-ended; done.code == timedOut {
		t.Error(done)
	}
}

func loginIsListedAndRemoved(t *testing.T, u *user, _ secretSites) {
	u.setSecret("acme", newKey())
	store := secret.Open(secret.Options{Folder: home.Home{Folder: u.state}.SecretsFolder()})
	check(t, store.Set(secret.Key{Service: "openai", Kind: secret.KindLogin}, "{}"))
	contains(t, u.must("secret", "ls", "--service", "openai"), "(oauth configured)")
	contains(t, u.with("OPENAI_API_KEY="+newKey()).must("secret", "import", "--all"), "Skipped", "openai login")
	contains(t, u.mustPipe(newKey(), "secret", "set", "openai").stderr, "in place of the openai login")
	u.must("secret", "rm", "openai", "-f")
	equal(t, "secrets left", u.must("secret", "ls", "-q"), "acme")
}
