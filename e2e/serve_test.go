package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx/sbx/client"
	"github.com/sbx/sbx/internal/openapi/openapitest"
)

// serveAPI starts `sbx serve`, and returns a client with a new key of that name.
func (u *user) serveAPI(key string) *client.Client {
	c := &client.Client{Key: u.must("api-key", "create", key)}
	server := u.command("serve", "--port", "0")
	server.Stderr = os.Stderr
	stdout, err := server.StdoutPipe()
	check(u.t, err)
	check(u.t, server.Start())
	u.t.Cleanup(func() { check(u.t, errors.Join(server.Process.Signal(syscall.SIGTERM), server.Wait())) })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	check(u.t, err)
	c.URL = strings.TrimSpace(line[strings.Index(line, "http"):])
	return c
}

func TestServeLetsAProgramDriveSandboxesAndNoMore(t *testing.T) {
	u, ctx := newUser(t), t.Context()
	u.refused([]string{"serve", "--port", "0"}, "sbx api-key create")
	c := u.serveAPI("ci")
	c.Transport = openapitest.New(t, []byte(readFile(t, "../docs/openapi.json")), &http.Transport{})
	read := func(body io.ReadCloser, err error) string {
		t.Helper()
		check(t, err)
		defer body.Close()
		text, err := io.ReadAll(body)
		check(t, err)
		return string(text)
	}
	do := func(method, path, body string) (io.ReadCloser, error) {
		response, err := c.Do(ctx, method, path, strings.NewReader(body), nil)
		if err != nil {
			return nil, err
		}
		return response.Body, nil
	}
	forbidden := func(err error, words string) {
		t.Helper()
		if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Code != "forbidden" || !strings.Contains(refusal.Message, words) {
			t.Errorf("got %v, want a refusal with %q", err, words)
		}
	}

	_, err := c.Create(ctx, client.NewSandbox{Name: "job", Kits: []string{"shell"}})
	check(t, err)
	check(t, c.WriteFile(ctx, "job", "/tmp/job.sh", []byte("tr a-z A-Z | tee /tmp/out; sbx-publish /tmp/out >&2; exit 3")))
	var stdout strings.Builder
	code, err := c.Exec(ctx, "job", client.Command{Args: []string{"sh", "/tmp/job.sh"}, Stdin: strings.NewReader("hello"), Stdout: &stdout})
	check(t, err)
	equal(t, "the command", fmt.Sprint(stdout.String(), code), "HELLO3")
	equal(t, "the file", read(c.OpenFile(ctx, "job", "/tmp/out")), "HELLO")
	contains(t, read(do("POST", "/v1/sandboxes/job/exec", `{"command": ["cat"], "stdin": "plain"}`)), `"exit_code":0,"stdout":"plain"`)
	contains(t, read(do("GET", "/v1/sandboxes/job", "")), `"running"`)
	artifacts, err := c.Artifacts(ctx, "job")
	if err != nil || len(artifacts) != 1 {
		t.Fatal(artifacts, err)
	}
	equal(t, "the artifact", read(c.OpenArtifact(ctx, artifacts[0])), "HELLO")
	served := service{u, c.URL, c.Key}.request("GET /v1/artifacts/"+artifacts[0].SandboxID+"/"+artifacts[0].ID, "", nil)
	check(t, served.Body.Close())
	for name, want := range map[string]string{"Content-Type": "application/octet-stream", "Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff"} {
		equal(t, "what keeps a browser from rendering it: "+name, served.Header.Get(name), want)
	}
	check(t, c.RemoveArtifact(ctx, artifacts[0]))
	rule, err := c.AddRule(ctx, client.Rule{Effect: "allow", Resources: []string{"a.test"}, Sandbox: "job"})
	check(t, err)
	check(t, c.RemoveRule(ctx, rule.ID))

	// No rule and no key lets a sandbox in, with this daemon or the next.
	port := c.URL[strings.LastIndex(c.URL, ":"):]
	u.must("policy", "allow", "network", "--sandbox", "job", "localhost"+port)
	probe := fmt.Sprintf("curl -sS -H 'Host: localhost' -H 'x-api-key: %s' http://host.docker.internal%s/v1/sandboxes", c.Key, port)
	contains(t, u.sh("job", probe), "its own API")
	daemonPID := func() int { return decode[struct{ PID int }](t, read(do("GET", "/v1/daemon", ""))).PID }
	killed := daemonPID()
	check(t, syscall.Kill(killed, syscall.SIGKILL))
	if daemonPID() == killed {
		t.Error("the daemon was not replaced")
	}
	contains(t, u.sh("job", probe), "its own API")
	u.must("daemon", "stop")
	eventually(t, "a daemon, with no request", func() bool { return strings.Contains(u.run("daemon", "status").stdout, "Status: running") })

	u.must("create", u.smallKit(), ".", "--name", "mine") // small, for its snapshots
	_, err = c.Exec(ctx, "mine", client.Command{Args: []string{"true"}})
	forbidden(err, "api.allowedMounts")
	_, err = c.Create(ctx, client.NewSandbox{Name: "copy", Fork: "mine"})
	forbidden(err, "api.allowedMounts")
	_, err = c.CreateSnapshot(ctx, "mine", "taken")
	forbidden(err, "api.allowedMounts")
	forbidden(c.WriteFile(ctx, "mine", "/tmp/x", nil), "api.allowedMounts")
	_, err = do("POST", "/v1/sandboxes/job/mounts", fmt.Sprintf(`{"mount": {"source": %q}}`, u.work))
	forbidden(err, "api.allowedMounts")
	u.must("snapshot", "create", "mine", "private")
	u.sh("mine", "echo x > /tmp/private && sbx-publish /tmp/private")
	if artifacts, err = c.Artifacts(ctx, "mine"); err != nil || len(artifacts) != 1 {
		t.Fatal(artifacts, err)
	}
	for _, request := range [][3]string{
		{"GET", "/v1/artifacts/" + artifacts[0].SandboxID + "/" + artifacts[0].ID},
		{"GET", "/v1/snapshots/private/chunks"},
		{"POST", "/v1/snapshots/private/export", "[]"},
		{"DELETE", "/v1/snapshots/private"},
		{"POST", "/v1/sandboxes", `{"name": "copy", "from": "private"}`},
		{"POST", "/v1/sandboxes/job/changes", `{"snapshot": "private"}`},
		{"POST", "/v1/sandboxes/job/snapshots", `{"name": "private", "force": true}`},
	} {
		_, err = do(request[0], request[1], request[2])
		forbidden(err, "api.allowedMounts")
	}

	type object struct {
		ID      string
		Sandbox any
	}
	post := func(path, body string) object { return decode[object](t, read(do("POST", path, body))) }
	session := post("/v1/sessions", fmt.Sprintf(`{"agent": %q, "environment_id": %q}`,
		post("/v1/agents", `{"name": "a", "model": "m", "kits": ["shell"]}`).ID, post("/v1/environments", `{"name": "e"}`).ID))
	eventually(t, "the session's sandbox", func() bool { return len(u.sandboxes()) == 3 })
	eventually(t, "a mount in it", func() bool {
		mounted := u.run("mount", fmt.Sprint(session.Sandbox), u.work) // refused while the sandbox is being set up
		if mounted.code != 0 {
			t.Log(mounted)
		}
		return mounted.code == 0
	})
	_, err = do("POST", "/v1/sessions/"+session.ID+"/events", `{"events": [{"type": "user.message", "content": [{"type": "text", "text": "ls"}]}]}`)
	contains(t, fmt.Sprint(err), "api.allowedMounts")
	contains(t, read(do("GET", "/v1/sessions/"+session.ID, "")), session.ID)

	u.must("settings", "set", "api.allowedMounts", fmt.Sprintf("[%q]", u.work))
	check(t, c.WriteFile(ctx, "mine", "/tmp/x", nil))
	check(t, c.RemoveSnapshot(ctx, "private"))
	read(do("DELETE", "/v1/sessions/"+session.ID, ""))

	saved, err := c.CreateSnapshot(ctx, "mine", "saved")
	check(t, err)
	check(t, c.RemoveSnapshot(ctx, saved.Name))
	check(t, c.Remove(ctx, "job", false))
	u.must("api-key", "rm", "ci")
	if _, err := c.Sandboxes(ctx); err == nil {
		t.Error("a removed key still works")
	}
}
