// Package schemas holds the JSON Schemas of a kit's spec.yaml, for editors. It
// has no API: sbx itself validates with package spec.
package schemas
