// Package openapitest holds real answers to an OpenAPI document.
package openapitest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Checker is a transport that fails its test for an answer that the document does not describe.
type Checker struct {
	t        testing.TB
	next     http.RoundTripper
	routes   *http.ServeMux
	mu       sync.Mutex
	compiler *jsonschema.Compiler
}

// New also compiles every named schema. A field that a schema lacks is an error.
func New(t testing.TB, document []byte, next http.RoundTripper) *Checker {
	t.Helper()
	parsed, err := jsonschema.UnmarshalJSON(bytes.NewReader(document))
	if err != nil {
		t.Fatal(err)
	}
	c := &Checker{t: t, next: next, routes: http.NewServeMux(), compiler: jsonschema.NewCompiler()}
	root := parsed.(map[string]any)
	for path, methods := range root["paths"].(map[string]any) {
		for method := range methods.(map[string]any) {
			c.routes.Handle(strings.ToUpper(method)+" "+path, http.NotFoundHandler())
		}
	}
	named := root["components"].(map[string]any)["schemas"].(map[string]any)
	for name, schema := range named {
		if name != "client.Error" { // to which the front adds the fields of the SDKs' errors
			schema.(map[string]any)["additionalProperties"] = false
		}
	}
	err = c.compiler.AddResource("urn:api", root)
	for name := range named {
		_, problem := c.compiler.Compile("urn:api#/components/schemas/" + name)
		err = errors.Join(err, problem)
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// RoundTrip reads the whole of an answer that is JSON, or lines of it.
func (c *Checker) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(r)
	_, pattern := c.routes.Handler(r)
	if err != nil || pattern == "" || !strings.HasSuffix(response.Header.Get("Content-Type"), "json") {
		return response, err
	}
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	if err := c.check(pattern, response, body); err != nil {
		c.t.Errorf("%s answered %s with %.500s: %v", pattern, response.Status, body, err)
	}
	return response, nil
}

func (c *Checker) check(pattern string, response *http.Response, body []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	escape := func(key string) string { return url.PathEscape(strings.ReplaceAll(key, "/", "~1")) }
	method, path, _ := strings.Cut(pattern, " ")
	status := "default"
	if response.StatusCode == http.StatusOK {
		status = "200"
	}
	schema, err := c.compiler.Compile(fmt.Sprintf("urn:api#/paths/%s/%s/responses/%s/content/%s/schema",
		escape(path), strings.ToLower(method), status, escape(response.Header.Get("Content-Type"))))
	if err != nil {
		return err
	}
	for line := range bytes.Lines(body) {
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(line))
		if err := errors.Join(err, schema.Validate(value)); err != nil {
			return err
		}
	}
	return nil
}
