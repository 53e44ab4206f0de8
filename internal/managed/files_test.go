package managed

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/artifact"
)

// wantText compares a value as it prints.
func wantText(t *testing.T, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

// everyPage follows a list to its end, and returns one field of each entry. path has a query.
func (r *rig) everyPage(path, field string) (values []any) {
	r.t.Helper()
	for cursor := ""; ; {
		page := r.must("GET "+path+cursor, nil)
		for _, entry := range page["data"].([]any) {
			values = append(values, entry.(object)[field])
		}
		if page["next_page"] == nil {
			return values
		}
		cursor = fmt.Sprint("&page=", page["next_page"])
	}
}

func uploadRequest(t *testing.T, name, content string, fields ...string) *http.Request {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	part, err := form.CreateFormFile("file", name)
	check(t, err)
	_, _ = io.WriteString(part, content)
	for i := 0; i < len(fields); i += 2 {
		check(t, form.WriteField(fields[i], fields[i+1]))
	}
	check(t, form.Close())
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/files", &body)
	request.Header.Set("Content-Type", form.FormDataContentType())
	return request
}

func (r *rig) sendUpload(request *http.Request) (status int, answer object) {
	recorder := httptest.NewRecorder()
	r.serveUpload(recorder, request)
	check(r.t, json.Unmarshal(recorder.Body.Bytes(), &answer))
	return recorder.Code, answer
}

func (r *rig) downloadFile(id any) (http.Header, string) {
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, fmt.Sprint(r.url, "/v1/files/", id, "/content"), nil)
	check(r.t, err)
	response, err := http.DefaultClient.Do(request)
	check(r.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	check(r.t, err)
	return response.Header, string(content)
}

func TestUploadIsKeptUntilItExpiresOrIsDeleted(t *testing.T) {
	r := newRig(t)
	_, page := r.sendUpload(uploadRequest(t, `../site\index.html`, "<p>hi"))
	_, brief := r.sendUpload(uploadRequest(t, "", "", "expires_in_seconds", "3600"))
	wantText(t, []any{page["filename"], page["mime_type"], page["size_bytes"], page["expires_at"], brief["filename"]}, "[index.html text/html 5 <nil> unnamed]")
	r.restart()
	header, content := r.downloadFile(page["id"])
	wantText(t, []string{content, header.Get("Content-Disposition"), header.Get("X-Content-Type-Options")}, "[<p>hi attachment; filename=index.html nosniff]")
	wantText(t, r.everyPage("/v1/files?limit=1", "filename"), "[unnamed index.html]")
	wantText(t, r.everyPage(fmt.Sprint("/v1/files?ids[]=file_none&ids[]=", page["id"]), "filename"), "[index.html]")

	_, err := r.uploads().change(t.Context(), brief["id"].(string), func(f *File) error { f.ExpiresAt = new(f.ExpiresAt.Add(-time.Hour)); return nil })
	check(t, err)
	r.must(fmt.Sprint("DELETE /v1/files/", page["id"]), nil)
	for _, file := range []object{page, brief} {
		r.refused(fmt.Sprint("GET /v1/files/", file["id"], "/content"), nil, 404)
	}
	left, _ := os.ReadDir(r.uploadPath(""))
	wantText(t, left, "[]")
}

func TestBadUploadsLeaveNothing(t *testing.T) {
	r := newRig(t)
	r.refused("POST /v1/files", object{}, 400, "multipart")
	r.refused("GET /v1/files?ids=a&limit=1", nil, 400, "ids")
	cut, huge := uploadRequest(t, "a", strings.Repeat("x", 1000)), uploadRequest(t, "a", "")
	cut.Body, huge.ContentLength = io.NopCloser(io.LimitReader(cut.Body, 500)), MaxUploadBytes+1
	check(t, r.uploads().add(t.Context(), "", "file_big", now(), File{ID: "file_big", SizeBytes: maxUploadedBytes - 1}))
	for word, request := range map[string]*http.Request{
		"expires_in_seconds": uploadRequest(t, "a", "", "expires_in_seconds", "5"), "purpose": uploadRequest(t, "a", "", "purpose", "x"),
		"filename": uploadRequest(t, "a\u202eb", ""), "cut short": cut, "500 MiB": huge, "10 GiB": uploadRequest(t, "a", "12"),
	} {
		if status, answer := r.sendUpload(request); status/100 != 4 || !strings.Contains(fmt.Sprint(answer), word) {
			t.Errorf("%s: got %d %v", word, status, answer)
		}
	}
	left, _ := os.ReadDir(r.host.TempFolder)
	wantText(t, left, "[]")
}

func TestSessionFilesAreItsArtifacts(t *testing.T) {
	r := newRig(t)
	session, at := newID("sesn"), now()
	for name, sandbox := range map[string]string{"a.md": SandboxName(session), "b.md": SandboxName(session), "other.md": SandboxName(newID("sesn")), "private.md": "session-notes"} {
		added := artifact.Artifact{Name: name, Sandbox: sandbox, SandboxID: uuid.NewString(), Bytes: 4, CreatedAt: at, ExpiresAt: at.Add(time.Hour)}
		_, err := r.host.Artifacts.Put(added, strings.NewReader("done"), artifact.Limits{Count: 9, Bytes: 99})
		check(t, err)
	}
	wantText(t, len(r.everyPage("/v1/files?limit=1", "id")), "3")
	ids := r.everyPage("/v1/files?limit=1&scope_id="+session, "id")
	_, content := r.downloadFile(ids[0])
	wantText(t, []any{len(ids), content}, "[2 done]")
	r.must(fmt.Sprint("DELETE /v1/files/", ids[0]), nil)
	wantText(t, r.everyPage("/v1/files?scope_id="+session, "id"), fmt.Sprint(ids[1:]))
}
