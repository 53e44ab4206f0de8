package starter

import _ "embed"

//go:generate cp ../../../schemas/kit-v2.schema.json .
//go:embed kit-v2.schema.json
var schema string

// Schema returns the JSON Schema of a version 2 spec.
func Schema() string { return schema }
