// Package console holds the web console's files. They are the same for
// everyone, and reach sbx only through the public API.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
	"strings"
)

// Path is where the console is served.
const Path = "/dashboard"

//go:embed web
var files embed.FS

// policy lets no text become markup or script, and nothing load from elsewhere.
const policy = "default-src 'none'; script-src 'self'; img-src 'self'; connect-src 'self'; font-src 'self'; frame-src 'self'; " +
	"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; "

// Serves reports whether a path is the console's.
func Serves(urlPath string) bool { return urlPath == Path || strings.HasPrefix(urlPath, Path+"/") }

// Serve answers with one of the files.
func Serve(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, Path), "/")
	if name == "" {
		name = "index.html"
	}
	content, err := fs.ReadFile(files, "web/"+name)
	if err != nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
		http.Error(w, "The console has no such page. It begins at "+Path, http.StatusNotFound)
		return
	}
	header := w.Header()
	header.Set("Content-Security-Policy", policy+"style-src 'self'; frame-ancestors 'none'")
	if name == "terminal.html" { // the emulator writes its colours as styles, in a frame of its own
		header.Set("Content-Security-Policy", policy+"style-src 'self' 'unsafe-inline'; frame-ancestors 'self'")
	}
	header.Set("Content-Type", typeOf(name))
	header.Set("Cache-Control", "no-cache")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	_, _ = w.Write(content) //nolint:gosec // it is one of our own files
}

// typeOf does not ask the host's tables, which differ between machines.
func typeOf(name string) string {
	switch path.Ext(name) {
	case ".html":
		return "text/html; charset=utf-8"
	case ".js", ".mjs":
		return "text/javascript; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	}
	return "text/plain; charset=utf-8"
}
