package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"sync"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/internal/version"
	"github.com/sbx/sbx/sandbox"
)

// maxRequestBytes holds several kits of the largest size.
const maxRequestBytes = 1 << 30

// routeTable maps ServeMux patterns to their handlers.
type routeTable map[string]http.HandlerFunc

func (d *daemon) routes() http.Handler {
	mux, gate, audited := http.NewServeMux(), d.keyGate(), d.auditing()
	for pattern, handler := range d.allRoutes() {
		mux.Handle(pattern, d.delaysRetirement(pattern, gate(pattern, d.counted(pattern, audited(pattern, handler)))))
	}
	return identify(handshake(d.afterOwnersFiles(d.noteSSHAgent(explainNoRoute(mux)))))
}

func (d *daemon) allRoutes() routeTable {
	all := routeTable{openAPIRoute: answer(serveOpenAPI)}
	own := routeTable{"GET /v1/daemon": answer(d.describe), "DELETE /v1/daemon": answer(d.stop)}
	own["POST /v1/health"] = answerBody(d.health)
	own["POST "+api.RetirePath] = answer(d.retire)
	for _, table := range []routeTable{
		own, d.housekeepingRoutes(), d.sandboxRoutes(), d.fileRoutes(), d.serviceRoutes(), d.gitRoutes(), d.policyRoutes(), d.governingRoutes(), d.secretRoutes(), d.auditRoutes(), d.upstreamRoutes(),
		d.memoryRoutes(), d.mcpRoutes(), d.snapshotRoutes(), d.workspaceRoutes(), d.usageRoutes(), d.managedRoutes(),
		d.consoleRoutes(),
	} {
		maps.Copy(all, table)
	}
	return all
}

// handshake lets a client of any version ask about the daemon and stop it.
func handshake(next http.Handler) http.Handler {
	build, revision := version.Current()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(api.VersionHeader, api.Version)
		w.Header().Set(api.BuildHeader, build+" "+revision)
		if theirs := r.Header.Get(api.VersionHeader); theirs != "" && theirs != api.Version && r.URL.Path != "/v1/daemon" && r.URL.Path != api.RetirePath {
			writeError(w, refuse(api.CodeVersion, "use the newer sbx, and with it run `sbx daemon restart`; sandboxes keep running",
				"the daemon (%s) speaks API version %s, and this command %s", build, api.Version, theirs))
			return
		}
		if !api.IsUpload(r) {
			r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
		}
		atomicfile.Changed() // the caller may just have edited the settings
		next.ServeHTTP(w, r)
	})
}

func (d *daemon) describe(*http.Request) (api.Daemon, error) {
	build, revision := version.Current()
	return api.Daemon{Version: build, Revision: revision, APIVersion: api.Version, PID: os.Getpid(), StartedAt: d.startedAt}, nil
}

func (d *daemon) stop(*http.Request) (struct{}, error) {
	d.shutdown()
	return struct{}{}, nil
}

func answer[Out any](handle func(*http.Request) (Out, error)) http.HandlerFunc {
	return writes[Out]("", func(w http.ResponseWriter, r *http.Request) {
		result, err := handle(r)
		if err != nil {
			writeError(w, err)
			return
		}
		writeJSON(w, http.StatusOK, result)
	})
}

func answerBody[In, Out any](handle func(*http.Request, In) (Out, error)) http.HandlerFunc {
	return reads[In](answer(func(r *http.Request) (result Out, err error) {
		body, err := readBody[In](r)
		if err != nil {
			return result, err
		}
		return handle(r, body)
	}))
}

func answerEvents[In any](handle func(*http.Request, In, func(sandbox.Progress)) (api.Sandbox, error)) http.HandlerFunc {
	return answerProgress(func(r *http.Request, body In, report func(sandbox.Progress)) (api.Event, error) {
		result, err := handle(r, body, report)
		return api.Event{Sandbox: &result}, err
	})
}

// answerProgress sends each report as it comes, and then the event that handle returns.
func answerProgress[In any](handle func(*http.Request, In, func(sandbox.Progress)) (api.Event, error)) http.HandlerFunc {
	return reads[In](writes[api.Event](linesType, func(w http.ResponseWriter, r *http.Request) {
		body, err := readBody[In](r)
		if err != nil {
			writeError(w, err)
			return
		}
		w.Header().Set("Content-Type", linesType)
		var mu sync.Mutex
		begun, finished := false, false
		send := func(event api.Event) {
			mu.Lock()
			defer mu.Unlock()
			if !begun && event.Error != nil { // it can still have a status
				writeError(w, event.Error)
				finished = true
			}
			// A failed write means that the client left, which cancels the request.
			if !finished && json.NewEncoder(w).Encode(event) == nil {
				_ = http.NewResponseController(w).Flush()
			}
			begun, finished = true, finished || event.Progress == nil
		}
		result, err := handle(r, body, func(progress sandbox.Progress) { send(api.Event{Progress: &progress}) })
		if err != nil {
			send(api.Event{Error: explain(err)})
			return
		}
		send(result)
	}))
}

func readBody[In any](r *http.Request) (body In, err error) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields() // a newer client's restriction must not be dropped
	if err = decoder.Decode(&body); err == nil {
		// Only at the body's end does the server begin to notice a client leaving.
		_, _ = decoder.Token()
		if vet, isKeys := r.Context().Value(vetInContext{}).(func(any) error); isKeys {
			err = vet(&body)
		}
		return body, err
	}
	var tooLarge *http.MaxBytesError
	if errors.As(err, &tooLarge) {
		return body, refuse(api.CodeInvalid, "use fewer or smaller kits", "the request is larger than %d MiB", maxRequestBytes>>20)
	}
	next := "if sbx was upgraded, run: sbx daemon restart"
	if keyOf(r.Context()) != "" {
		next = "send the JSON that /v1/openapi.json describes"
	}
	return body, refuse(api.CodeInvalid, next, "the daemon cannot read the request: %v", err)
}

func refuse(code api.Code, next, format string, args ...any) error {
	return &api.Error{Code: code, Message: fmt.Sprintf(format, args...), Next: next}
}

func invalid(err error) error {
	return &api.Error{Code: api.CodeInvalid, Message: err.Error(), Next: hint.Of(err)}
}

func explain(err error) *api.Error {
	code := api.CodeFailed
	var known *api.Error
	switch {
	case errors.As(err, &known):
		code = known.Code
	case errors.Is(err, sandbox.ErrCommandNotFound):
		code = api.CodeCommandNotFound
	case errors.Is(err, sandbox.ErrNotExecutable):
		code = api.CodeNotExecutable
	case errors.Is(err, sandbox.ErrNoProcess), errors.Is(err, sandbox.ErrStopped), errors.Is(err, sandbox.ErrRemoved), errors.Is(err, snapshot.ErrNotFound):
		code = api.CodeNotFound
	case errors.Is(err, snapshot.ErrExists):
		code = api.CodeExists
	case errors.Is(err, snapshot.ErrDamaged), errors.Is(err, snapshot.ErrTooLarge):
		code = api.CodeInvalid
	}
	return &api.Error{Code: code, Message: err.Error(), Next: hint.Of(err)}
}

func writeError(w http.ResponseWriter, err error) {
	failure, status := explain(err), http.StatusInternalServerError
	switch failure.Code {
	case api.CodeNotFound:
		status = http.StatusNotFound
	case api.CodeExists, api.CodeInUse, api.CodeVersion:
		status = http.StatusConflict
	case api.CodeConsent, api.CodeForbidden:
		status = http.StatusForbidden
	case api.CodeInvalid, api.CodeUnsupported, api.CodeCannotMount, api.CodeCommandNotFound, api.CodeNotExecutable:
		status = http.StatusBadRequest
	}
	writeJSON(w, status, failure)
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the client has left
}
