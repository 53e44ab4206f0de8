package spec

import (
	"maps"
	"reflect"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/argument"
	"github.com/sbx/sbx/internal/yamltree"
)

// resolveArgs reads the args block ahead of the rest, and sets ArgValues for
// every argument that has an acceptable value.
func resolveArgs(root *yaml.Node, given func(kitName, argName string) (string, bool), r *report) {
	s, kit := r.spec, ""
	if name := yamltree.Lookup(root, "name"); name != nil {
		kit = name.Value
	}
	for key, value := range yamltree.Pairs(root) {
		if key.Value == "args" && !yamltree.IsNull(value) {
			s.places["args"] = placeOf(key)
			decode(value, "args", reflect.ValueOf(&s.Args).Elem(), r)
			s.ArgValues = map[string]string{}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Args)) {
		arg, field := s.Args[name], "args."+name
		value, isGiven := "", false
		if given != nil {
			value, isGiven = given(kit, name)
		}
		refusal, sound := validateArg(name, arg, r)
		switch {
		case !sound, r.unbound:
		case isGiven && refusal(value) != "":
			r.errorf(field, "the value %.80q %s; pass another with --kit-arg %s=VALUE", value, refusal(value), name)
		case isGiven:
			s.ArgValues[name] = value
		case arg.Default != nil:
			s.ArgValues[name] = *arg.Default
		default:
			r.errorf(field, "%s", argument.Declaration(arg).Ask("--kit-arg", name))
		}
	}
}

// validateArg checks a declaration. If it is sound, refusal says why a value
// is not acceptable, or returns "".
func validateArg(name string, arg Arg, r *report) (refusal func(value string) string, sound bool) {
	field, before := "args."+name, len(r.problems)
	refusal = argument.Declaration(arg).Check(name, func(suffix, message string) { r.errorf(field+suffix, "%s", message) })
	r.checkDistinct(field+".enum", arg.Enum)
	if arg.Default != nil && refusal(*arg.Default) != "" {
		r.errorf(field+".default", "%.80q %s", *arg.Default, refusal(*arg.Default))
	}
	return refusal, len(r.problems) == before
}
