package spec

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/spec/internal/placeholder"
	"github.com/sbx/sbx/spec/internal/yamltree"
)

const (
	maxValueBytes   = 64 << 10
	maxPatternBytes = 1024
)

// resolveArgs reads the args block ahead of the rest, and sets ArgValues for
// every argument that has an acceptable value.
func resolveArgs(root *yaml.Node, given func(kitName, argName string) (string, bool), r *report) {
	s, kit := r.spec, ""
	if name := yamltree.Lookup(root, "name"); name != nil {
		kit = name.Value
	}
	for key, value := range yamltree.Pairs(root) {
		if key.Value == "args" && !isNull(value) {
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
			r.errorf(field, "%s", missingValue(name, arg))
		}
	}
}

func missingValue(name string, arg Arg) string {
	message := "needs a value"
	if description := strings.Join(strings.Fields(arg.Description), " "); description != "" {
		message += fmt.Sprintf(" (%.300s)", description)
	}
	message += "; pass --kit-arg " + name + "=VALUE"
	if len(arg.Enum) > 0 {
		message += fmt.Sprintf(", with one of %.300s", strings.Join(arg.Enum, ", "))
	}
	return message
}

// validateArg checks a declaration. If it is sound, refusal says why a value
// is not acceptable, or returns "".
func validateArg(name string, arg Arg, r *report) (refusal func(value string) string, sound bool) {
	field, before := "args."+name, len(r.problems)
	if !placeholder.IsName(name) {
		r.errorf(field, `an argument's name holds letters, digits, "_" and "-", and starts with a letter or "_"`)
	}
	if (arg.Default != nil) == arg.Required {
		r.errorf(field, "needs exactly one of default and required: true")
	}
	r.checkDistinct(field+".enum", arg.Enum)
	pattern := compileArgPattern(arg, field+".pattern", r)
	refusal = func(value string) string {
		switch {
		case len(value) > maxValueBytes:
			return fmt.Sprintf("is longer than %d KiB", maxValueBytes>>10)
		case !utf8.ValidString(value) || strings.ContainsRune(value, 0):
			return "is not UTF-8 text"
		case len(arg.Enum) > 0 && !slices.Contains(arg.Enum, value):
			return fmt.Sprintf("is not one of %.300s", strings.Join(arg.Enum, ", "))
		case pattern != nil && !slices.Equal(pattern.FindStringIndex(value), []int{0, len(value)}):
			return "does not match the whole pattern " + arg.Pattern
		}
		return ""
	}
	if arg.Default != nil && refusal(*arg.Default) != "" {
		r.errorf(field+".default", "%.80q %s", *arg.Default, refusal(*arg.Default))
	}
	return refusal, len(r.problems) == before
}

func compileArgPattern(arg Arg, field string, r *report) *regexp.Regexp {
	if arg.Pattern == "" {
		return nil
	}
	if len(arg.Enum) > 0 {
		r.errorf(field, "cannot be combined with enum; keep one of the two")
	}
	if len(arg.Pattern) > maxPatternBytes {
		r.errorf(field, "is longer than %d bytes", maxPatternBytes)
		return nil
	}
	pattern, err := regexp.Compile(arg.Pattern)
	if err != nil {
		r.errorf(field, "%v", err)
		return nil
	}
	pattern.Longest()
	return pattern
}
