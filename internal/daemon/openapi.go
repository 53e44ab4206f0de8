package daemon

import (
	"encoding/json"
	"net/http"
	"reflect"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/managed"
	"github.com/sbx/sbx/internal/openapi"
)

const linesType = "application/x-ndjson"

// shape, given to a handler in place of a client, is filled in with what it reads and writes.
type shape struct {
	http.ResponseWriter
	in, out openapi.Body
}

// reads lets a handler tell a [shape] of its request, and writes of its answer.
func reads[In any](next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if asked, ok := w.(*shape); ok {
			asked.in.Type = reflect.TypeFor[In]()
		}
		next(w, r)
	}
}

func writes[Out any](media string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if asked, ok := w.(*shape); ok {
			asked.out = openapi.Body{Media: media, Type: reflect.TypeFor[Out]()}
			return
		}
		next(w, r)
	}
}

func serveOpenAPI(*http.Request) (json.RawMessage, error) { return OpenAPI(), nil }

// OpenAPI describes the routes that are open to API keys.
func OpenAPI() []byte {
	var operations []openapi.Operation
	handlers := new(daemon).allRoutes()
	for pattern, route := range keyRoutes() {
		var asked shape
		if !route.raw {
			handlers[pattern](&asked, nil)
		}
		operation := openapi.Operation{
			Pattern: pattern, Summary: route.summary, Tag: tagOf(pattern), Query: strings.Fields(route.query),
			In: asked.in, Out: asked.out, Error: reflect.TypeFor[api.Error](),
		}
		if route.in != "" {
			operation.In = openapi.Body{Media: route.in}
		}
		if route.out == api.StreamProtocol {
			operation.Upgrade = route.out
		} else if route.out == api.TerminalProtocol {
			operation.Upgrade = "websocket"
		} else if route.out != "" {
			operation.Out = openapi.Body{Media: route.out}
		}
		operations = append(operations, operation)
	}
	for _, route := range managed.Routes() {
		if route.Refusal == "" {
			operations = append(operations, describeManaged(route))
		}
	}
	return openapi.Document("sbx", api.Version, "An answer of type "+linesType+" has one JSON value a line. "+
		"Once it has begun, a failure is a last line with an error.", operations)
}

func tagOf(pattern string) string { return strings.Split(pattern, "/")[2] }
