// Package starter writes the first spec of a new kit.
package starter

import (
	"embed"
	"encoding/json"
	"regexp"
	"strings"
	"text/template"

	"github.com/sbx/sbx/spec"
)

//go:embed *.yaml
var templates embed.FS

// Kit is what the user chooses of a starter.
type Kit struct {
	Kind, Name string
	// Extends is the parent of a sandbox kit, or empty.
	Extends string
}

// Spec returns the text of the kit's spec.yaml. It does not validate it.
func (k Kit) Spec() ([]byte, error) {
	file := "sandbox.yaml"
	if k.Kind == spec.KindMixin {
		file = "mixin.yaml"
	} else if k.Extends != "" {
		file = "fork.yaml"
	}
	parsed, err := template.New(file).Delims("[[", "]]").Funcs(template.FuncMap{"quote": quote}).ParseFS(templates, file)
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	err = parsed.Execute(&text, k)
	return []byte(text.String()), err
}

// quote keeps any text a YAML string.
func quote(text string) (string, error) {
	quoted, err := json.Marshal(text)
	return string(quoted), err
}

// NameFor makes a kit's name out of its folder's.
func NameFor(folder string) string {
	name := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(folder), "-")
	if name = strings.Trim(name[:min(len(name), 64)], "-"); name == "" {
		return "my-kit"
	}
	return name
}
