package managed

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/session"
)

const repositoryToken = "ghp_never-to-be-shown"

func withRepository() object {
	return object{"resources": []object{{"type": repositoryResource, "url": "https://git.example.test/a/b.git", "authorization_token": repositoryToken}}}
}

func (r sessionRig) firstResource(path string) string {
	return fmt.Sprint(path, "/resources/", r.must("GET"+path+"/resources", nil)["data"].([]any)[0].(object)["id"])
}

func TestSessionRefusalsNameTheField(t *testing.T) {
	r := newSessionRig(t)
	repository := func(field string, value any) object {
		body := withRepository()
		body["resources"].([]object)[0][field] = value
		return body
	}
	for field, changes := range map[string]object{
		"agent:":                           {"agent": nil},
		"agent.version":                    {"agent": object{"type": "agent", "id": r.agent, "version": 0}},
		"environment_id":                   {"environment_id": ""},
		"title":                            {"title": strings.Repeat("é", maxTitle+1)},
		"budget":                           {"budget": object{"type": "limit"}},
		"async_tools":                      {"async_tools": object{"type": "enabled"}},
		"initial_events[0].type":           {"initial_events": []object{{"type": "user.interrupt"}}},
		"resources[0].type":                repository("type", "folder"),
		"resources[0].url":                 repository("url", "https://me:"+repositoryToken+"@git.example.test/a"),
		"resources[0].checkout":            repository("checkout", object{"type": "branch", "name": "--orphan"}),
		"resources[0].mount_path":          repository("mount_path", "relative"),
		"resources[0].authorization_token": repository("authorization_token", repositoryToken+"\n"),
		"resources[0]: it has a field":     repository("file_id", "file_a"),
	} {
		r.refused("POST /v1/sessions", r.body(changes), http.StatusBadRequest, field)
	}
	r.refused("POST /v1/sessions", r.body(object{"environment_id": "env_none"}), http.StatusNotFound, "env_none")
	r.wantHeld(0, 0)

	_, path := r.begin(nil)
	for field, event := range map[string]object{
		"events[0].type":            {"type": "user.define_outcome"},
		"events[0].content:":        {"type": "user.message"},
		"events[0].content[0].text": userMessage(" "),
		"events[0].content[0]: the": {"type": "user.message", "content": []object{{"type": "image", "source": object{"type": "url", "url": "https://example.test/a"}}}},
		"events[0].result":          {"type": "user.tool_confirmation", "tool_use_id": "a"},
		"events[0]: \"a\" is not":   {"type": "user.tool_confirmation", "tool_use_id": "a", "result": "allow"},
	} {
		r.refused("POST"+path+"/events", object{"events": []object{event}}, http.StatusBadRequest, field)
	}
}

func TestSessionsAreListedAndUpdated(t *testing.T) {
	r := newSessionRig(t)
	store := r.must("POST /v1/memory_stores", object{"name": "notes"})["id"]
	_, first := r.begin(object{"title": "a", "metadata": object{"old": "1"}})
	r.begin(object{"title": "b", "resources": []object{{"type": memoryResource, "memory_store_id": store}}})
	_, third := r.begin(object{"title": "c"})
	r.must("POST"+third+"/archive", nil)
	want := func(query, titles string) object {
		t.Helper()
		page, got := r.must("GET /v1/sessions?"+query, nil), ""
		for _, shown := range page["data"].([]any) {
			got += fmt.Sprint(shown.(object)["title"])
		}
		if got != titles {
			t.Errorf("%s lists %q, want %q", query, got, titles)
		}
		return page
	}
	for query, titles := range map[string]string{
		"": "ba", "order=asc&include_archived=true": "abc", "include_archived=true&statuses[]=terminated": "c", "agent_id=other": "", "deployment_id=other": "",
		fmt.Sprint("agent_version=1&agent_id=", r.agent): "ba", fmt.Sprint("memory_store_id=", store): "b",
	} {
		want(query, titles)
	}
	second := want(fmt.Sprint("limit=1&page=", want("limit=1", "b")["next_page"]), "a")
	want(fmt.Sprint("limit=1&page=", second["prev_page"]), "b")
	r.refused("GET /v1/sessions?statuses=asleep", nil, http.StatusBadRequest, "statuses")

	if got := r.must("POST"+first, object{"title": "d", "metadata": object{"old": nil, "new": "2"}})["metadata"]; fmt.Sprint(got) != "map[new:2]" {
		t.Errorf("the metadata are %v", got)
	}
	r.awaitEvent(first, "session.updated")
	r.refused("POST"+first, object{"vault_ids": []string{"vlt_a"}}, http.StatusBadRequest, "vault_ids")
	r.refused("POST"+third, object{"title": "e"}, http.StatusBadRequest, "archived")
	r.restart()
	want("", "bd")
}

func TestAnEndedSessionHoldsNothing(t *testing.T) {
	r := newSessionRig(t)
	for _, step := range []string{"create", foldersScript, cloneScript} {
		for _, end := range []string{"POST%s/archive", "DELETE%s"} {
			reached, _ := r.boxes.hold(step)
			_, path := r.begin(withRepository())
			r.send(path, userMessage("go"))
			<-reached
			r.must(fmt.Sprintf(end, path), nil)
			r.wantHeld(0, 0)
		}
	}
	r.boxes.on("create", func(context.Context) error { return errors.New("the disk is full") })
	_, failed := r.begin(withRepository())
	r.awaitEvent(failed, "could not be made: the disk is full")
	r.wantHeld(0, 0)
	r.refused("POST"+r.firstResource(failed), object{"authorization_token": "new"}, http.StatusBadRequest, "has ended")
	r.boxes.on("", nil)

	id, path := r.begin(withRepository())
	r.awaitMade(id)
	check(t, r.boxes.Remove(t.Context(), SandboxName(id)))
	r.send(path, userMessage("go"))
	r.awaitEvent(path, "session.status_terminated")
	r.wantHeld(0, 0)

	cutShort, _ := r.begin(withRepository())
	other, _ := r.begin(withRepository())
	r.awaitMade(cutShort)
	r.awaitMade(other)
	check(t, r.engine.Terminate(t.Context(), cutShort, nil))
	r.restart()
	r.wantHeld(1, 1)
}

func TestLiveSessionsAreBounded(t *testing.T) {
	r := newSessionRig(t)
	check(t, os.WriteFile(filepath.Join(r.host.Folder, "settings.json"), []byte(`{"version": 1, "settings": {"session.maxLive": 1}}`), 0o600))
	r.boxes.hold("create")
	_, path := r.begin(nil)
	r.refused("POST /v1/sessions", r.body(withRepository()), http.StatusTooManyRequests, "session.maxLive")
	r.wantHeld(0, 0)
	r.must("POST"+path+"/archive", nil)
	r.begin(nil)
}

func TestARestartFinishesTheSandboxAndTheStreamResumes(t *testing.T) {
	r := newSessionRig(t)
	reached, proceed := r.boxes.hold("create")
	id, path := r.begin(object{"initial_events": []object{userMessage("go")}})
	<-reached
	closed := r.Service
	r.restart()
	closed.provision(t.Context(), id)
	if _, started := closed.provisions.Load(id); started {
		t.Error("a closed service started work")
	}
	close(proceed)
	r.awaitEvent(path, "session.status_idle")
	r.wantHeld(1, 0)
	r.must("POST"+path+"/archive", nil)

	after := func(last string) (ids []string, status int) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, r.url+path[1:]+"/events/stream", nil)
		check(t, err)
		request.Header.Set("Last-Event-ID", last)
		response, err := http.DefaultClient.Do(request)
		check(t, err)
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if id, ok := strings.CutPrefix(lines.Text(), "id: "); ok {
				ids = append(ids, id)
			}
		}
		return ids, response.StatusCode
	}
	all, _ := after("0")
	if listed := r.must("GET"+path+"/events", nil)["data"].([]any); len(all) != len(listed) {
		t.Fatalf("the stream has %v, and the list %v", all, listed)
	}
	for i, id := range all {
		if rest, _ := after(id); !slices.Equal(rest, all[i+1:]) {
			t.Errorf("after %s come %v", id, rest)
		}
	}
	if _, status := after("sevt_other"); status != http.StatusBadRequest {
		t.Errorf("another session's event gives %d", status)
	}
}

func TestAnInterruptDoesNotWaitForAClone(t *testing.T) {
	r := newSessionRig(t)
	reached, _ := r.boxes.hold(cloneScript)
	_, path := r.begin(withRepository())
	<-reached
	r.send(path, userMessage("go"))
	r.awaitEvent(path, "session.status_running")
	r.send(path, object{"type": "user.interrupt"})
	r.awaitEvent(path, "session.status_idle")
}

func TestAResourceDeletedOnItsWayInFailsNoTurn(t *testing.T) {
	r := newSessionRig(t)
	r.boxes.on(cloneScript, func(context.Context) error { return errors.New("Authentication failed") })
	id, path := r.begin(withRepository())
	r.awaitMade(id)
	reached, proceed := r.boxes.hold(cloneScript)
	r.send(path, userMessage("go"))
	<-reached
	r.must("DELETE"+r.firstResource(path), nil)
	close(proceed)
	r.awaitEvent(path, session.ErrNoProcess.Error())
	r.wantHeld(1, 0)
}

func TestARepositorysTokenIsOnlyInTheSecretStore(t *testing.T) {
	r := newSessionRig(t)
	created := r.must("POST /v1/sessions", r.body(withRepository()))
	path := fmt.Sprint(" /v1/sessions/", created["id"])
	seen := fmt.Sprint(created, r.must("POST"+r.firstResource(path), object{"authorization_token": repositoryToken + "2"}), r.must("GET /v1/sessions", nil),
		r.must("POST /v1/deployments", deploymentBody(r.body(withRepository()))))
	r.wantHeld(1, 2)
	databases, _ := filepath.Glob(filepath.Join(r.host.Folder, "*.db*"))
	for _, name := range databases {
		content, err := os.ReadFile(name)
		check(t, err)
		seen += string(content)
	}
	if strings.Contains(seen, repositoryToken) || !strings.Contains(seen, "has_token") {
		t.Error("the token is in an answer or a database, or those were not read")
	}
}

func FuzzSessionInput(f *testing.F) {
	f.Add(`{"type": "user.message", "content": [{"type": "document", "source": {"type": "base64", "media_type": "a/b", "data": "YQ=="}}]}`)
	f.Add(`{"type": "user.tool_confirmation", "tool_use_id": "a", "result": "deny"}`)
	f.Add(`{"type": "file", "file_id": "a", "mount_path": "/a/../b c"}`)
	f.Add(`{"type": "github_repository", "url": "https://[::1]:8/a.git", "checkout": {"type": "commit", "sha": "abcdef0"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		r, err := readResource("at", json.RawMessage(text))
		for _, err := range []error{err, readEvent("at", json.RawMessage(text), new(session.Input))} {
			if err != nil && (!hasStatus(err, http.StatusBadRequest) || !strings.HasPrefix(err.Error(), "at")) {
				t.Errorf("the refusal names no field: %v", err)
			}
		}
		if err == nil && r.Type != memoryResource && (!path.IsAbs(r.MountPath) || path.Clean(r.MountPath) != r.MountPath) {
			t.Errorf("it would be put at %q", r.MountPath)
		}
		if err == nil && r.Type == repositoryResource && strings.Contains(r.host(), "*") {
			t.Errorf("its token would go to %s", r.host())
		}
	})
}
