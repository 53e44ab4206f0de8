// Package schemas holds the JSON Schemas of a kit's spec.yaml, for editors.
// sbx itself validates with package spec.
package schemas

import _ "embed"

//go:embed kit-v2.schema.json
var kitV2 string

// KitV2 returns the JSON Schema of a version 2 spec. It refers to no other file.
func KitV2() string { return kitV2 }
