// Package schemas holds the JSON Schemas of a kit's spec.yaml and of
// sbxenv.yaml, for editors. sbx itself does not validate with them.
package schemas

import _ "embed"

//go:embed kit-v2.schema.json
var kitV2 string

// KitV2 returns the JSON Schema of a version 2 spec. It refers to no other file.
func KitV2() string { return kitV2 }

//go:embed sbxenv.schema.json
var environment string

// Environment returns the JSON Schema of sbxenv.yaml. It refers to no other file.
func Environment() string { return environment }
