package managed

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/memory"
)

func (r *rig) noteDB() *memory.DB {
	db, err := r.host.Memory(r.t.Context())
	check(r.t, err)
	return db
}

func (r *rig) newMemoryStore(name string) (path string) {
	return fmt.Sprint("/v1/memory_stores/", r.must("POST /v1/memory_stores", object{"name": name})["id"])
}

func TestMemoryStoresAreThoseOfTheCLI(t *testing.T) {
	r := newRig(t, func(h *Host) {
		h.MemoryUsers = func(store string) []string { return map[string][]string{"team-notes": {"claude-shop"}}[store] }
	})
	_, err := r.noteDB().Put(t.Context(), "team-notes", "a.md", []byte("from the CLI"))
	check(t, err)
	adopted := fmt.Sprint("/v1/memory_stores/", r.everyPage("/v1/memory_stores?", "id")[0])
	made := r.newMemoryStore("Team: Notes!")
	wantText(t, r.everyPage("/v1/memory_stores?limit=1", "store"), "[team-notes-2 team-notes]")
	wantText(t, r.everyPage(adopted+"/memories?view=full", "content"), "[from the CLI]")
	r.refused("DELETE "+adopted, nil, 409, "claude-shop")

	note := fmt.Sprint(made, "/memories/", r.must("POST "+made+"/memories", object{"path": "/b.md", "content": "from the API"})["id"])
	content, err := r.noteDB().Read(t.Context(), "team-notes-2", "b.md", 0)
	wantText(t, []any{string(content), err}, "[from the API <nil>]")

	id := r.must("POST "+made+"/archive", nil)["id"].(string)
	_, _, err = r.liveMemoryStore(t.Context(), id)
	wantText(t, err, "memory store "+id+" is archived")
	r.refused("POST "+note, object{"content": "x"}, 400, "archived")
	r.refused("POST "+made, object{"name": "x"}, 400, "archived")
	r.must("DELETE "+note, nil)
	r.must("DELETE "+made, nil)
	check(t, r.noteDB().RemoveStore(t.Context(), "team-notes"))
	r.refused("GET "+adopted, nil, 404)
	wantText(t, r.everyPage("/v1/memory_stores?include_archived=true", "id"), "[]")
}

func TestMemoryKeepsItsIDAndHistory(t *testing.T) {
	r := newRig(t)
	store, session := r.newMemoryStore("notes"), newID("sesn")
	first := r.must("POST "+store+"/memories", object{"path": "/a", "content": "one"})
	note := fmt.Sprint(store, "/memories/", first["id"])
	update := object{"path": "/a/b.md", "content": "two", "precondition": object{"type": "content_sha256", "content_sha256": first["content_sha256"]}}
	moved := r.must("POST "+note, update)
	wantText(t, []any{moved["id"], moved["content"], r.must("POST "+note, update)["memory_version_id"]}, fmt.Sprint([]any{first["id"], nil, moved["memory_version_id"]}))

	conflictType := func(route string, body any) any {
		status, answer := r.call(route, body)
		return []any{status, answer["error"].(object)["type"]}
	}
	update["content"] = "three"
	wantText(t, conflictType("POST "+note, update), "[409 memory_precondition_failed_error]")
	wantText(t, conflictType(fmt.Sprint("DELETE ", note, "?expected_content_sha256=", first["content_sha256"]), nil), "[409 memory_precondition_failed_error]")
	for _, path := range []string{"/a", "/a/b.md", "/a/b.md/c"} {
		wantText(t, conflictType("POST "+store+"/memories", object{"path": path, "content": ""}), "[409 memory_path_conflict_error]")
	}

	own := memory.Copy{Attachment: memory.Attachment{Store: "notes", Mode: memory.ReadWrite}, SandboxID: "1", Sandbox: SandboxName(session)}
	for _, content := range []string{"two", "by the agent"} {
		_, err := r.noteDB().Exchange(t.Context(), own, memory.Folder{Notes: map[string][]byte{"a/b.md": []byte(content)}})
		check(t, err)
	}
	wantText(t, r.must("GET "+note, nil)["content"], "by the agent")
	r.must("DELETE "+note, nil)
	r.must("POST "+store+"/memories", object{"path": "/a", "content": "another"})
	r.refused("GET "+note, nil, 404)
	versions := store + "/memory_versions"
	wantText(t, r.everyPage(fmt.Sprint(versions, "?limit=3&memory_id=", first["id"]), "operation"), "[deleted modified modified created]")
	wantText(t, r.everyPage(versions+"?view=full&session_id="+session, "content"), "[by the agent]")
	wantText(t, r.must(fmt.Sprint("GET ", versions, "/", first["memory_version_id"]), nil)["content"], "one")
	r.refused(fmt.Sprint("POST ", versions, "/", first["memory_version_id"], "/redact"), nil, 404, "sbx memory forget")
}

func TestMemoryListsAndLimits(t *testing.T) {
	r := newRig(t)
	all := r.newMemoryStore("notes") + "/memories"
	for _, path := range []string{"/a-b.md", "/a/1.md", "/a/b/2.md", "/a/b/3.md", "/z.md"} {
		r.must("POST "+all, object{"path": path, "content": ""})
	}
	wantText(t, r.everyPage(all+"?limit=1&depth=1", "path"), "[/a-b.md /a/ /z.md]")
	wantText(t, r.everyPage(all+"?depth=1&path_prefix="+url.QueryEscape("/a/"), "type"), "[memory memory_prefix]")
	wantText(t, r.everyPage(all+"?limit=2&path_prefix=/a/", "path"), "[/a/1.md /a/b/2.md /a/b/3.md]")
	for _, field := range []string{"depth", "path_prefix", "view", "page", "limit"} {
		r.refused("GET "+all+"?"+field+"=x", nil, 400, field)
	}
	for _, path := range []string{"a.md", "", "/", "/../a", "/.hidden", "/a\n"} {
		r.refused("POST "+all, object{"path": path, "content": ""}, 400, "path")
	}
	r.refused("POST "+all, object{"path": "/big", "content": strings.Repeat("x", memory.MaxNoteBytes+1)}, 400, "content", "256 KiB")
}
