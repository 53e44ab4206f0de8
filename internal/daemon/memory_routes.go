package daemon

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/plaintext"
)

func (d *daemon) memoryRoutes() routeTable {
	return routeTable{
		"GET /v1/memory/stores":      answerMemory(d, d.listStores),
		"DELETE /v1/memory/stores":   answerMemory(d, d.removeStore),
		"GET /v1/memory/notes":       answerMemory(d, memoryCall.listNotes),
		"GET /v1/memory/note":        answerMemory(d, memoryCall.readNote),
		"PUT /v1/memory/note":        answerMemoryBody(d, memoryCall.putNote),
		"POST /v1/memory/remove":     answerMemoryBody(d, memoryCall.removeNotes),
		"GET /v1/memory/versions":    answerMemory(d, memoryCall.listVersions),
		"DELETE /v1/memory/versions": answerMemory(d, memoryCall.forget),
		"POST /v1/memory/revert":     answerMemoryBody(d, memoryCall.revert),
		"GET /v1/memory/pending":     answerMemory(d, memoryCall.listPending),
		"POST /v1/memory/accept":     answerMemoryBody(d, memoryCall.accept),
		"POST /v1/memory/reject":     answerMemoryBody(d, memoryCall.reject),
		"GET /v1/memory/export":      d.exportStore,
		"POST /v1/memory/compare":    answerMemory(d, memoryCall.compare),
		"POST /v1/memory/import":     answerMemory(d, memoryCall.importStore),
	}
}

// memoryCall is a request about one store, or about all if it names none.
type memoryCall struct {
	*http.Request
	db    *memory.DB
	store string
}

// withMemory runs work on stores that hold what the running sandboxes have
// written, and then passes any change on to them.
func (d *daemon) withMemory(r *http.Request, work func(memoryCall) error) error {
	db, err := d.notes.open(r.Context())
	if err != nil {
		return err
	}
	store := r.URL.Query().Get("store")
	d.exchangeStore(r.Context(), store)
	if err := work(memoryCall{r, db, store}); err != nil {
		return explainMemory(err)
	}
	if r.Method != http.MethodGet {
		d.exchangeStore(r.Context(), store)
	}
	return nil
}

func answerMemory[Out any](d *daemon, handle func(memoryCall) (Out, error)) http.HandlerFunc {
	return answer(func(r *http.Request) (result Out, err error) {
		err = d.withMemory(r, func(c memoryCall) (err error) {
			result, err = handle(c)
			return err
		})
		return result, err
	})
}

func answerMemoryBody[In, Out any](d *daemon, handle func(memoryCall, In) (Out, error)) http.HandlerFunc {
	return reads[In](answerMemory(d, func(c memoryCall) (result Out, err error) {
		body, err := readBody[In](c.Request)
		if err != nil {
			return result, err
		}
		return handle(c, body)
	}))
}

func explainMemory(err error) error {
	switch {
	case errors.Is(err, memory.ErrNotFound):
		return refuse(api.CodeNotFound, hint.Of(err), "%v", err)
	case errors.Is(err, memory.ErrConflict):
		return refuse(api.CodeExists, hint.Of(err), "%v", err)
	case errors.Is(err, memory.ErrInvalid), errors.Is(err, memory.ErrFull):
		return invalid(err)
	}
	return err
}

func (d *daemon) listStores(c memoryCall) ([]api.MemoryStore, error) {
	stores, err := c.db.Stores(c.Context())
	described := []api.MemoryStore{}
	for _, store := range stores {
		described = append(described, api.MemoryStore{Store: store, Sandboxes: append([]string{}, d.storeUsers(store.Name)...)})
	}
	return described, err
}

func (d *daemon) removeStore(c memoryCall) (struct{}, error) {
	if err := memory.CheckName(c.store); err != nil {
		return struct{}{}, err
	}
	if users := d.storeUsers(c.store); len(users) > 0 {
		return struct{}{}, refuse(api.CodeInUse, "remove each first, with: sbx rm SANDBOX", "memory store %s is used by %s", c.store, plaintext.Some(users))
	}
	return struct{}{}, c.db.RemoveStore(c.Context(), c.store)
}

func (d *daemon) exportStore(w http.ResponseWriter, r *http.Request) {
	body := &begunWriter{Writer: w}
	err := d.withMemory(r, func(c memoryCall) error {
		w.Header().Set("Content-Type", "application/octet-stream")
		return c.db.Export(c.Context(), c.store, body)
	})
	switch {
	case err != nil && body.begun:
		panic(http.ErrAbortHandler) // a clean end would pass half a store off as whole
	case err != nil:
		writeError(w, err)
	}
}

type begunWriter struct {
	io.Writer
	begun bool
}

func (w *begunWriter) Write(data []byte) (int, error) {
	w.begun = true
	return w.Writer.Write(data)
}

func (c memoryCall) filter() memory.Filter {
	return memory.Filter{Sandbox: c.FormValue("sandbox"), Run: c.FormValue("run")}
}

func (c memoryCall) listNotes() ([]memory.Note, error) { return c.db.Notes(c.Context(), c.store) }

func (c memoryCall) readNote() (api.MemoryNote, error) {
	version, err := strconv.Atoi(cmp.Or(c.FormValue("version"), "0"))
	if err != nil {
		return api.MemoryNote{}, refuse(api.CodeInvalid, "list them with: sbx memory log STORE", "%.40q is not a version's number", c.FormValue("version"))
	}
	content, err := c.db.Read(c.Context(), c.store, c.FormValue("path"), version)
	return api.MemoryNote{Path: c.FormValue("path"), Content: string(content)}, err
}

func (c memoryCall) putNote(note api.MemoryNote) (memory.Result, error) {
	return c.db.Put(c.Context(), c.store, note.Path, []byte(note.Content))
}

func (c memoryCall) removeNotes(removal api.MemoryRemoval) (memory.Result, error) {
	return c.db.Remove(c.Context(), c.store, removal.Paths...)
}

func (c memoryCall) listVersions() ([]memory.Version, error) {
	return c.db.Log(c.Context(), c.store, c.filter())
}

func (c memoryCall) forget() (memory.Result, error) { return c.db.Forget(c.Context(), c.store) }

func (c memoryCall) revert(to api.MemoryRevert) (memory.Result, error) {
	return c.db.Revert(c.Context(), c.store, to.Version)
}

func (c memoryCall) listPending() ([]memory.Pending, error) {
	return c.db.Pending(c.Context(), c.store, c.filter())
}

func (c memoryCall) accept(verdict api.MemoryVerdict) (struct{}, error) {
	return struct{}{}, c.db.Accept(c.Context(), verdict.IDs, verdict.Force)
}

func (c memoryCall) reject(verdict api.MemoryVerdict) (struct{}, error) {
	return struct{}{}, c.db.Reject(c.Context(), verdict.IDs)
}

func (c memoryCall) compare() (memory.Divergence, error) {
	defer c.drain()
	return c.db.Compare(c.Context(), c.store, c.Body)
}

func (c memoryCall) importStore() (memory.Imported, error) {
	defer c.drain()
	return c.db.Import(c.Context(), c.store, c.Body)
}

// drain lets a client that is still sending hear the refusal, not a broken pipe.
func (c memoryCall) drain() { _, _ = io.Copy(io.Discard, c.Body) }
