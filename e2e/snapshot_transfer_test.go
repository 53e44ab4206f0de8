package e2e

import (
	"encoding/base64"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbx/sbx/internal/bucket/buckettest"
	"github.com/sbx/sbx/internal/kittest"
)

func TestSnapshotResumesClaudeOnAnotherHome(t *testing.T) {
	first := newUser(t).withoutRaceDetector()
	needTemplate(t, "claude")
	server := buckettest.S3(t)
	first = first.with(server.Env()...)
	second := newBareUser(t, os.Getuid()).withoutRaceDetector().with(server.Env()...)

	// Each home has a model and a key of its own.
	var lastRequest atomic.Value
	prepare := func(u *user) (model *site, key string) {
		api := messagesAPI("/home/agent/workspace/greeting.txt", "hello from claude\n")
		model = u.internet().https(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if r.Body = io.NopCloser(strings.NewReader(string(body))); strings.Contains(string(body), `"name":"Write"`) {
				lastRequest.Store(string(body))
			}
			api(w, r)
		}, "api.anthropic.com", "console.anthropic.com", "mcp-proxy.anthropic.com", "claude.ai", "claude.com", "platform.claude.com")
		u.must("policy", "deny", "network", "github.com,**.github.com,**.githubusercontent.com,**.npmjs.org")
		u.must("policy", "allow", "network", "api.anthropic.com:"+model.port)
		key = newKey()
		u.setSecret("anthropic", key)
		return model, key
	}
	model, key := prepare(first)
	first.commitProject()
	writeFile(t, filepath.Join(first.work, "fixtures", "run.sh"), "#!/bin/sh\n")
	writeFile(t, filepath.Join(first.work, "sbxenv.yaml"), `schemaVersion: "1"
agent: claude
name: task
env: {ANTHROPIC_BASE_URL: "`+model.url("api.anthropic.com")+`"}
manifest:
  users: [bob]
  entries:
    TASK.md: {content: Greet., mode: "0640", owner: bob}
    fixtures: {local: ./fixtures}
    app: {git: ., ref: main}
`)
	first.must("env", "create", "--yes")
	equal(t, "the answer", first.must("run", "--name", "task", "--", "-p", "Write a greeting."), "The greeting is written.")
	first.asRoot("task", oddFiles)
	const paths = ". /home/agent/.claude/projects"
	saved := first.fingerprint("task", paths)
	contains(t, saved, "greeting.txt", "TASK.md", "fixtures/run.sh", "app/README", ".jsonl")
	first.must("snapshot", "create", "task", "monday")

	place := server.NewBucket(t) + "/sbx"
	first.refused([]string{"snapshot", "push", "monday", "s3://absent/sbx"}, "s3://absent", "does not exist")
	first.with("AWS_SECRET_ACCESS_KEY=wrong").refused([]string{"snapshot", "push", "monday", place}, "credential")
	second.refused([]string{"snapshot", "pull", place, "monday"}, "holds no snapshot")
	first.must("snapshot", "push", "monday", place)
	first.must("rm", "-f", "task")
	second.refused([]string{"snapshot", "pull", "s3://absent/sbx", "monday"}, "s3://absent", "does not exist")
	second.with("AWS_SECRET_ACCESS_KEY=wrong").refused([]string{"snapshot", "pull", place, "monday"}, "credential")
	second.wantNoSnapshot()
	second.must("snapshot", "pull", place, "monday")
	equal(t, "what the snapshot holds", second.inChunks(key, base64.StdEncoding.EncodeToString([]byte(key))[:40], buckettest.SecretKey, "Write a greeting."), "Write a greeting.")

	model, key = prepare(second)
	resume := []string{"create", "--from", "monday", "-e", "ANTHROPIC_BASE_URL=" + model.url("api.anthropic.com")}
	second.refused(resume, "consent", "--yes")
	equal(t, "sandboxes without consent", len(second.sandboxes()), 0)
	second.must(append(resume, "--yes")...)
	equal(t, "the files and history", second.fingerprint("task", paths), saved)
	second.must("run", "--name", "task", "--", "--continue", "-p", "And again.")
	contains(t, lastRequest.Load().(string), "Write a greeting.", "The greeting is written.", "And again.")
	equal(t, "the key at the second API", model.lastHeader("X-Api-Key"), key)
}

func TestSnapshotTravelsThroughAFolderAndARegistry(t *testing.T) {
	t.Parallel()
	tiny, _ := tinyImage(t)
	private, open := kittest.Distribution(t).Host, kittest.Referrers(t).Host
	first, second := tinyUser(t, tiny, "-e", "MINE=value"), newBareUser(t, os.Getuid())
	first.asRoot("box", oddFiles)
	saved := first.fingerprint("box", ".")
	digest := decode[struct{ Digest string }](t, first.must("snapshot", "create", "box", "one", "--json")).Digest
	logIn := func(u *user, password string) {
		u.storeLogin(password, "secret", "set", "--registry", private, "--username", kittest.Username, "--force")
	}
	first.refused([]string{"snapshot", "push", "one", private + "/team/shop"}, private, "login")
	logIn(first, kittest.Password)
	logIn(second, "wrong")
	folder := filepath.Join(first.root, "place")
	for _, place := range []string{private + "/team/shop", open + "/team/shop:tag", "file://" + folder} {
		first.must("snapshot", "push", "one", place)
		if strings.HasPrefix(place, private) {
			second.refused([]string{"snapshot", "pull", place, "theirs"}, private, "login")
			logIn(second, kittest.Password)
		}
		second.wantNoSnapshot()
		equal(t, "what came from "+place, decode[struct{ Digest string }](t, second.must("snapshot", "pull", place, "theirs", "--json")).Digest, digest)
		second.must("snapshot", "rm", "theirs")
	}

	second.wantNoSnapshot()
	blobs, _ := filepath.Glob(filepath.Join(folder, "blobs", "*"))
	damageLargest(t, blobs)
	second.refused([]string{"snapshot", "pull", folder, "one"}, "damaged", "is not what was pushed", "--repair")
	second.refused([]string{"snapshot", "pull", folder + "-absent", "one"}, folder+"-absent")
	second.wantNoSnapshot()
	first.must("snapshot", "push", "one", folder, "--repair")
	second.must("snapshot", "pull", folder, "one")

	second.must("create", "shell", "--name", "box", "--template", tiny)
	second.refused([]string{"snapshot", "restore", "box", "one", "--force"}, "came from elsewhere", "consent")
	second.must("policy", "init", "deny-all")
	asking := second.terminal(40, 200, "create", "--from", "one", "--name", "resumed")
	asking.expect("came from file://" + folder)
	asking.expect("?")
	asking.send("y\r")
	asking.expect("give these with -e: MINE")
	equal(t, "exit code", asking.wait(), 0)
	second.must("snapshot", "restore", "box", "one", "--force")
	equal(t, "the files", second.fingerprint("resumed", ".")+second.fingerprint("box", "."), saved+saved)
}

func TestSnapshotIsNotBelievedAboutItsKits(t *testing.T) {
	t.Parallel()
	tiny, _ := tinyImage(t)
	var withdrawn atomic.Bool
	registry := kittest.Referrers(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if withdrawn.Load() && strings.Contains(r.URL.Path, "/manifests/") {
				http.NotFound(w, r)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	first, second := newBareUser(t, os.Getuid()), newBareUser(t, os.Getuid())
	reference, place, allowed := registry.Host+"/team/tools:1", filepath.Join(first.root, "place"), `["`+registry.Host+`/team"]`
	first.must("settings", "set", "kit.allowedSources", allowed)
	first.must("kit", "push", first.mixin("tools", ""), reference)
	first.must("create", "shell", "--name", "box", "--template", tiny, "--kit", reference, "--yes")
	first.must("snapshot", "create", "box", "one")
	first.must("snapshot", "push", "one", place)
	second.must("snapshot", "pull", place, "one")

	resume := []string{"create", "--from", "one", "--yes"}
	second.refused(resume, "kit.allowedSources")
	second.must("settings", "set", "kit.allowedSources", allowed)
	second.must("settings", "set", "kit.allowLocalKits", "false")
	withdrawn.Store(true)
	second.refused(resume, "cannot be confirmed at its source")
	withdrawn.Store(false)
	second.with("DOCKER_SANDBOXES_KIT_REQUIRE_SIGNATURE=true").refused(resume, "not signed")
	second.must(resume...)
}
