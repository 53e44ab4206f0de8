package kit

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/sbx/sbx/spec"
)

// effective is what the kits so far amount to, as one spec, with their locks.
type effective struct {
	spec  spec.Spec
	build *Build
	locks []lock
}

type lock struct{ path, kit string }

// apply merges kit in, and reports each lock that this breaks.
func (e *effective) apply(kit *Kit) (problems spec.Problems) {
	before := *e
	if kit.Info.Kind == spec.KindMixin {
		e.spec = overlay(e.spec, kit.Spec)
	} else {
		e.spec = inherit(e.spec, kit.Spec)
	}
	if own := kit.Spec.Sandbox; own != nil && setsImage(own) {
		e.build = buildOf(kit)
	}
	for _, held := range e.locks {
		if e.differs(before, held.path) {
			problems = append(problems, kit.Spec.ProblemAt(held.path,
				"kit %s changes %s, which kit %s locks; leave it as that kit has it", kit.Info.Name, held.path, held.kit))
		}
	}
	for _, path := range kit.Spec.Locked {
		path = v2Path(path)
		if _, named := valueAt(&e.spec, path); named {
			e.locks = append(e.locks, lock{path, kit.Info.Name})
		}
	}
	return problems
}

func (e *effective) differs(before effective, path string) bool {
	// What is built decides the image too, and the spec does not show its files.
	if path == "sandbox" || path == "sandbox.image" || path == "sandbox.build" {
		if was, is := before.build, e.build; was != is && (was == nil || is == nil || was.Digest() != is.Digest()) {
			return true
		}
	}
	was, _ := valueAt(&before.spec, path)
	is, _ := valueAt(&e.spec, path)
	return !reflect.DeepEqual(was, is)
}

// v2Path keeps a lock working that names its field as v1 does.
func v2Path(path string) string {
	for _, rename := range [][2]string{
		{"agent", "sandbox"},
		{"sandbox.aiFilename", "agentInstructions.filename"},
		{"sandbox.entrypoint.run", "sandbox.entrypoint"},
		{"sandbox.entrypoint.args", "sandbox.command.default"},
		{"sandbox.entrypoint.ttyArgs", "sandbox.command.interactive"},
		{"sandbox.resources.memoryMB", "sandbox.resources.memory"},
		{"commands", "setup"},
		{"setup.initFiles", "setup.files"},
		{"network.allowedDomains", "permissions.network.allow"},
		{"network.deniedDomains", "permissions.network.deny"},
		{"caps", "permissions"},
		{"publishedPorts", "ports"},
	} {
		if strings.HasPrefix(path+".", rename[0]+".") {
			path = rename[1] + path[len(rename[0]):]
		}
	}
	return path
}

// valueAt returns the value at a dotted path, and whether a spec has such a
// place, set or not. A path cannot lead into a list.
func valueAt(s *spec.Spec, path string) (any, bool) {
	value := reflect.ValueOf(s)
	for key := range strings.SplitSeq(path, ".") {
		if value.Kind() == reflect.Pointer {
			value = orZero(value.Elem(), value.Type().Elem())
		}
		switch value.Kind() {
		case reflect.Struct:
			value = fieldByKey(value, key)
		case reflect.Map:
			value = orZero(value.MapIndex(reflect.ValueOf(key)), value.Type().Elem())
		default:
			return nil, false
		}
	}
	if !value.IsValid() {
		return nil, false
	}
	return value.Interface(), true
}

func orZero(value reflect.Value, of reflect.Type) reflect.Value {
	if value.IsValid() {
		return value
	}
	return reflect.Zero(of)
}

func fieldByKey(value reflect.Value, key string) reflect.Value {
	for i := range value.NumField() {
		if name, _, _ := strings.Cut(value.Type().Field(i).Tag.Get("json"), ","); name == key {
			return value.Field(i)
		}
	}
	return reflect.Value{}
}

func checkLockedPaths(kit *Kit) (warnings spec.Problems) {
	for i, path := range kit.Spec.Locked {
		if _, named := valueAt(kit.Spec, v2Path(path)); !named {
			warnings = append(warnings, asWarning(kit.Spec.ProblemAt(fmt.Sprintf("locked[%d]", i),
				"%.80q names no field of a v2 spec, so it locks nothing; write a path such as sandbox.image, and lock a list as a whole", path)))
		}
	}
	return warnings
}
