// Package openapi describes routes and the Go types of their JSON as an OpenAPI 3.1 document.
package openapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// JSON is the media type of a [Body] that names none.
const JSON = "application/json"

// Operation is one route.
type Operation struct {
	// Pattern is as for [net/http.ServeMux], with a method.
	Pattern, Summary, Tag string
	// Family starts its ID, where two families have paths that differ only in punctuation.
	Family string
	// Query names its optional parameters.
	Query   []string
	In, Out Body
	// Error is the body of its failures.
	Error reflect.Type
	// Upgrade names the protocol to which a success switches, if any.
	Upgrade string
}

// Body is what a request or an answer holds. The zero value is nothing.
type Body struct {
	Media string
	// Type is nil for bytes. In a stream it is that of each line.
	Type reflect.Type
}

type object = map[string]any

// Document returns the same bytes for the same operations, in any order.
func Document(title, version, description string, operations []Operation) []byte {
	operations = slices.SortedFunc(slices.Values(operations), func(a, b Operation) int { return strings.Compare(a.Pattern, b.Pattern) })
	types, paths := newSchemas(), map[string]object{}
	for _, operation := range operations { // first, so that no field of a request is marked as required
		types.content(operation.In)
	}
	types.answers = true
	for _, operation := range operations {
		method, path, _ := strings.Cut(strings.ReplaceAll(operation.Pattern, "...}", "}"), " ")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = operation.describe(types, method, path)
	}
	document, _ := json.MarshalIndent(object{ // only maps, lists and strings
		"openapi":  "3.1.0",
		"info":     object{"title": title, "version": version, "description": description},
		"servers":  []object{{"url": "/"}},
		"security": []object{{"bearer": []string{}}, {"apiKey": []string{}}},
		"paths":    paths,
		"components": object{"schemas": types.named, "securitySchemes": object{
			"bearer": object{"type": "http", "scheme": "bearer"},
			"apiKey": object{"type": "apiKey", "in": "header", "name": "x-api-key"},
		}},
	}, "", "  ")
	return append(document, '\n')
}

func (o Operation) describe(types *schemas, method, path string) object {
	responses := object{"default": object{"description": "A refusal or a failure", "content": types.content(Body{Type: o.Error})}}
	if o.Upgrade != "" {
		responses["101"] = object{"description": fmt.Sprintf("The connection now carries %s, as asked with Upgrade", o.Upgrade)}
	} else {
		responses["200"] = object{"description": "Success", "content": types.content(o.Out)}
	}
	id := camel(o.Family+" "+strings.ToLower(method)) + camel(strings.ReplaceAll(strings.TrimPrefix(path, "/v1"), "{", "by/"))
	described := object{"operationId": id, "summary": o.Summary, "tags": []string{o.Tag}, "responses": responses}
	var parameters []object
	for _, name := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(path, -1) {
		parameters = append(parameters, object{"name": name[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for _, name := range o.Query {
		parameters = append(parameters, object{"name": name, "in": "query", "schema": object{"type": "string"}})
	}
	if parameters != nil {
		described["parameters"] = parameters
	}
	if o.In != (Body{}) {
		described["requestBody"] = object{"required": true, "content": types.content(o.In)}
	}
	return described
}

func with(schema object, key string, value any) object {
	schema = maps.Clone(schema)
	schema[key] = value
	return schema
}
