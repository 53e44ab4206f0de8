package openapi

import (
	"cmp"
	"encoding"
	"encoding/json"
	"path"
	"reflect"
	"regexp"
	"strings"
	"time"
)

// schemas describes types as encoding/json writes them.
type schemas struct {
	named object
	// answers says that a type met from now on is never part of a request.
	answers bool
}

func newSchemas() *schemas { return &schemas{named: object{}} }

func (s *schemas) content(body Body) object {
	described := object{}
	if body.Type != nil {
		described["schema"] = s.of(body.Type)
	}
	return object{cmp.Or(body.Media, JSON): described}
}

func (s *schemas) of(t reflect.Type) object {
	switch pointer := reflect.PointerTo(t); {
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[time.Duration]():
		return object{"type": "integer", "description": "Nanoseconds"}
	case pointer.Implements(reflect.TypeFor[json.Marshaler]()), pointer.Implements(reflect.TypeFor[json.Unmarshaler]()):
		return object{}
	case pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return object{"type": "string"}
	}
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return object{"type": "boolean"}
	case kind >= reflect.Int && kind <= reflect.Uintptr:
		return object{"type": "integer"}
	case kind == reflect.Float32, kind == reflect.Float64:
		return object{"type": "number"}
	case kind == reflect.String:
		return object{"type": "string"}
	case kind == reflect.Pointer:
		return orNull(s.of(t.Elem()))
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return orNull(object{"type": "string", "contentEncoding": "base64"})
	case kind == reflect.Slice, kind == reflect.Array:
		return orNull(object{"type": "array", "items": s.of(t.Elem())})
	case kind == reflect.Map:
		return orNull(object{"type": "object", "additionalProperties": s.of(t.Elem())})
	case kind == reflect.Struct:
		return s.ofStruct(t)
	}
	return object{}
}

func orNull(schema object) object {
	if kind, plain := schema["type"].(string); plain {
		return with(schema, "type", []string{kind, "null"})
	}
	if schema["$ref"] != nil {
		return object{"anyOf": []object{schema, {"type": "null"}}}
	}
	return schema
}

func (s *schemas) ofStruct(t reflect.Type) object {
	schema, name := object{"type": "object"}, nameOf(t)
	reference := object{"$ref": "#/components/schemas/" + name}
	if s.named[name] != nil {
		return reference
	} else if name != "" {
		s.named[name] = schema // before its fields, which may lead back to it
	}
	properties := object{}
	if required := s.addFields(t, properties); s.answers && len(required) > 0 {
		schema["required"] = required
	}
	if schema["properties"] = properties; name == "" {
		return schema
	}
	return reference
}

// addFields returns the names of those that are always written.
func (s *schemas) addFields(t reflect.Type, properties object) (required []string) {
	var embedded []reflect.Type
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch inner := field.Type; {
		case field.Anonymous && name == "" && (inner.Kind() == reflect.Struct || inner.Kind() == reflect.Pointer):
			embedded = append(embedded, inner)
		case name == "-" || !field.IsExported() || properties[cmp.Or(name, field.Name)] != nil:
		case strings.Contains(options, "omit"):
			if inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			properties[cmp.Or(name, field.Name)] = s.of(inner)
		default:
			properties[cmp.Or(name, field.Name)] = s.of(inner)
			required = append(required, cmp.Or(name, field.Name))
		}
	}
	for _, inner := range embedded { // last, since an outer field hides theirs
		if inner.Kind() == reflect.Pointer {
			s.addFields(inner.Elem(), properties)
		} else {
			required = append(required, s.addFields(inner, properties)...)
		}
	}
	return required
}

// nameOf keeps the package, since many have a type called File or Info.
func nameOf(t reflect.Type) string {
	if t.Name() == "" {
		return ""
	}
	return path.Base(t.PkgPath()) + "." + camel(regexp.MustCompile(`[\w./-]+\.`).ReplaceAllString(t.Name(), ""))
}

func camel(text string) (joined string) {
	for _, word := range regexp.MustCompile(`[A-Za-z0-9]+`).FindAllString(text, -1) {
		joined += strings.ToUpper(word[:1]) + word[1:]
	}
	return joined
}
