package daemon

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/managed"
)

// identify marks the requests that `sbx serve` passes on.
func identify(next http.Handler) http.Handler {
	keyed := http.StripPrefix(api.KeyedPrefix, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, api.KeyedPrefix) {
			next.ServeHTTP(w, r.WithContext(asActor(r.Context(), "user")))
			return
		}
		name := cmp.Or(r.Header.Get(api.KeyHeader), "unnamed")
		w.Header().Set(api.KeyHeader, name)
		actor := "key:" + name
		if r.Header.Get(api.ConsoleHeader) != "" {
			actor, name = consoleActor, consoleActor
		}
		keyed.ServeHTTP(w, r.WithContext(asKey(asActor(r.Context(), actor), name)))
	})
}

// explainNoRoute gives a key's client an error that it can read, in place of the mux's text.
func explainNoRoute(mux *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if keyOf(r.Context()) != "" {
			if _, pattern := mux.Handler(r); pattern == "" {
				api.WriteRefusal(w, http.StatusNotFound, &api.Error{Code: api.CodeNotFound, Message: "the API has no such method and path", Next: "see /v1/openapi.json"})
				return
			}
		}
		mux.ServeHTTP(w, r)
	})
}

// keyGate returns what stands between a key and each route.
func (d *daemon) keyGate() func(pattern string, next http.HandlerFunc) http.HandlerFunc {
	open := keyRoutes()
	for _, route := range managed.Routes() {
		open[route.Pattern] = keyRoute{looks: true}
	}
	return func(pattern string, next http.HandlerFunc) http.HandlerFunc {
		route, isOpen := open[pattern]
		return func(w http.ResponseWriter, r *http.Request) {
			if isOpen && actorOf(r.Context()) == consoleActor && consoleIsOwner(pattern) {
				r = r.WithContext(asKey(r.Context(), ""))
			}
			if keyOf(r.Context()) == "" {
				next(w, r)
				return
			}
			if !isOpen {
				api.WriteRefusal(w, http.StatusForbidden, explain(ownersAlone("use "+pattern)))
				return
			}
			if r.PathValue("name") != "" && !route.looks {
				if err := d.admitToSandbox(r); err != nil {
					writeError(w, err)
					return
				}
			}
			if err := d.limitHoldings(r, pattern); err != nil && tagOf(pattern) == "sessions" {
				managed.WriteError(w, asForbidden(err))
				return
			} else if err != nil {
				writeError(w, err)
				return
			}
			vet := func(body any) error { return d.vetBody(r, body) }
			next(w, r.WithContext(context.WithValue(r.Context(), vetInContext{}, vet)))
		}
	}
}

// admitToSandbox leaves the request with an ID, since the name could pass to another sandbox.
func (d *daemon) admitToSandbox(r *http.Request) error {
	e, err := d.sandboxes.find(r.PathValue("name"))
	if err == nil && r.Method != http.MethodDelete { // a removal cancels a creation, and must not wait for it
		e, err = d.sandboxes.ready(r.Context(), e.id)
	}
	if err != nil {
		return err
	}
	r.SetPathValue("name", e.id)
	return d.limitSandbox(r.Context(), e)
}
