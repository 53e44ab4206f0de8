//nolint:bodyclose // request closes each when the test ends
package e2e

import (
	"bytes"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// shellAgent runs each message as a script.
const shellAgent = `"kits": ["shell"]`

func (s service) upload(name, content string) (id string) {
	s.t.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	part, err := form.CreateFormFile("file", name)
	check(s.t, err)
	_, _ = io.WriteString(part, content)
	check(s.t, form.Close())
	answer, err := io.ReadAll(s.request("POST /v1/files", form.FormDataContentType(), &body).Body)
	check(s.t, err)
	return decode[struct{ ID string }](s.t, string(answer)).ID
}

// prints has a script's output come as one message.
func (c *talk) prints(script, want string) {
	c.t.Helper()
	// One write, since output streams in the pieces that it is read in.
	c.turn("echo \"<$( {\n"+script+"\n} 2>&1)>\" >/tmp/said; cat /tmp/said", "<"+want+">", "end_turn")
}

func TestSessionHasFilesAndNotesAndOutlivesItsDaemon(t *testing.T) {
	u := newUser(t)
	api := u.service()
	notes := fmt.Sprintf(`{"type": "memory_store", "memory_store_id": %q}`, api.add("memory_stores", `{"name": "diary"}`))
	c := api.begin(shellAgent, "", fmt.Sprintf(`"resources": [%s, {"type": "file", "file_id": %q, "mount_path": "/workspace/my data/café.txt"}]`, notes, api.upload("a.txt", "first")))
	session := "sessions/" + c.id
	diary := decode[struct{ Data []map[string]any }](t, c.call(http.StatusOK, "GET /v1/"+session+"/resources", "")).Data[0]["mount_path"]
	c.prints(fmt.Sprintf(`cat "my data/café.txt"; touch "my data/mine"; echo remembered >%s/day.md; echo 1 >"/mnt/session/outputs/the résumé.txt"`, diary), "first")

	later := api.add(session+"/resources", `{"type": "file", "file_id": %q, "mount_path": "/srv/it's $HOME/b"}`, api.upload("b.txt", "second"))
	c.prints(`cat /srv/it*/b; echo 2 >/mnt/session/outputs/other.txt`, "second")
	c.call(http.StatusOK, "DELETE /v1/"+session+"/resources/"+later, "")
	c.prints(`ls /srv/it*`, "")
	equal(t, "files handed out", len(decode[struct{ Data []any }](t, c.call(http.StatusOK, "GET /v1/files?scope_id="+c.id, "")).Data), 2)

	c.say("echo begun; sleep 1234")
	c.until("agent.message")
	c.send(`{"type": "user.interrupt"}`)
	c.idle("end_turn")
	c.prints(`grep -ls '123[4]' /proc/[0-9]*/cmdline`, "")

	c.request("GET /v1/"+session+"/events/stream", "", nil) // never read
	c.turn(`head -c 12M /dev/zero | tr '\0' x`, "end_turn")
	c.call(http.StatusOK, "POST /v1/"+session+"/archive", "")

	next := api.begin(shellAgent, "", `"resources": [`+notes+`], "initial_events": [{"type": "user.message", "content": [{"type": "text", "text": "cat `+fmt.Sprint(diary)+`/day.md"}]}]`)
	u.killDaemon()
	u.must("ls")
	next.idle("agent.message remembered", "end_turn")
	equal(t, "sandboxes", len(u.sandboxes()), 1)

	api.call(http.StatusOK, "DELETE /v1/sessions/"+api.begin(shellAgent, "", "").id, "")
	equal(t, "sandboxes after a deletion during the making", len(u.sandboxes()), 1)
	api.begin(shellAgent, "", "")
	box := u.sandboxes()[0]
	u.must("reset", "--force")
	u.nothingLeft(box.ID)
	equal(t, "sandboxes after a reset", len(u.sandboxes()), 0)
}

func TestSessionClonesWithATokenAndStaysConfined(t *testing.T) {
	u := newUser(t)
	n, repositories, token, key := u.internet(), t.TempDir(), newKey(), newKey()
	origin := filepath.Join(repositories, "repo")
	newRepository(t, origin, 1)
	git := func(args ...string) string { return onHost(t, "git", append([]string{"-C", origin}, args...)...) }
	topic, proposed := git("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "on topic"), git("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "proposed")
	git("update-ref", "refs/pull/1/head", proposed)
	serveGit := gitOverHTTP(t, repositories)
	site := n.https(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case password == token:
			serveGit(w, r)
		case r.Header.Get("X-Key") == key:
			hello(w, r)
		default:
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		}
	}, "git.example.test", "api.example.test", "owners.example.test", "denied.example.test")
	at := func(name string) string { return name + ".example.test:" + site.port }
	u.must("policy", "allow", "network", at("owners"))
	u.must("policy", "deny", "network", at("denied"))

	api := u.service()
	vault := api.add("vaults", `{"display_name": "v"}`)
	api.add("vaults/"+vault+"/credentials", `{"auth": {"type": "environment_variable", "secret_name": "ACME_KEY", "secret_value": %q,
		"networking": {"type": "limited", "allowed_hosts": [%q]}}}`, key, at("api"))
	repository := func(token, more string) string {
		return fmt.Sprintf(`{"type": "github_repository", "url": "https://%s/repo", "authorization_token": %q%s}`, at("git"), token, more)
	}
	c := api.begin(shellAgent, fmt.Sprintf(`"config": {"type": "cloud", "networking": {"type": "limited", "allowed_hosts": [%q, %q]}}`, at("api"), at("denied")),
		fmt.Sprintf(`"vault_ids": [%q], "resources": [%s]`, vault, strings.Join([]string{
			fmt.Sprintf(`{"type": "file", "file_id": %q, "mount_path": "/workspace/repo/.env"}`, api.upload("env", "A=1")),
			repository("wrong", ""),
			repository(token, `, "mount_path": "/workspace/a topic", "checkout": {"type": "branch", "name": "topic"}`),
			repository(token, fmt.Sprintf(`, "mount_path": "/opt/proposed", "checkout": {"type": "commit", "sha": %q}`, proposed)),
		}, ", ")))
	c.turn("true", "repository_authentication_error")
	resources := "/v1/sessions/" + c.id + "/resources"
	wrong := decode[struct{ Data []struct{ ID string } }](t, c.call(http.StatusOK, "GET "+resources, "")).Data[1].ID
	c.call(http.StatusOK, "POST "+resources+"/"+wrong, `{"authorization_token": %q}`, token)
	c.turn("true", "repository_checkout_error")
	git("branch", "topic", topic)
	c.prints(`for d in repo "a topic" /opt/proposed; do git -C "$d" log -1 --format=%s; done; git -C repo push -q origin HEAD:pushed`, "hello on topic proposed")
	equal(t, "the pushed commit", git("rev-parse", "pushed"), git("rev-parse", "HEAD"))

	reach := fmt.Sprintf(`for h in %s %s %s; do curl -so /dev/null -w '%%{http_code},' -H "X-Key: $ACME_KEY" https://$h; done`, at("api"), at("owners"), at("denied"))
	c.prints(reach, "200,403,403,")
	u.must("kit", "add", c.sandbox, u.mixin("extra", ""), "--yes")
	u.must("recreate", c.sandbox, "--yes")
	c.prints(reach+"; cat /workspace/repo/.env; git -C /opt/proposed log -1 --format=%s; touch /mnt/session/outputs/a", "200,403,403,A=1proposed")
	if held := u.sh(c.sandbox, "env; cat /workspace/*/.git/config") + c.call(http.StatusOK, "GET /v1/sessions/"+c.id+"/events", ""); strings.Contains(held, token) || strings.Contains(held, key) {
		t.Error("the sandbox or the events hold a secret")
	}
}

func TestSessionAndKeyAreGivenTheOrganisationsMixin(t *testing.T) {
	m := newTeam(t)
	m.followPage()
	api := m.service()
	api.begin(shellAgent, `"config": {"type": "cloud", "networking": {"type": "limited"}}`, "").prints("echo $COMPANY_REGION", "eu")
	colleague := newBareUser(t, os.Getuid()).with("SBX_HOST="+api.url, "SBX_API_KEY="+api.key)
	colleague.must("create", "shell", "--name", "theirs", "--yes")
	colleague.must("recreate", "theirs", "--no-kits", "--yes")
	equal(t, "the mixin's variable", colleague.sh("theirs", "echo $COMPANY_REGION"), "eu")
}
