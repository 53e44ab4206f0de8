package spec

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/sbx/sbx/internal/yamltree"
)

// lazyRegexp keeps compilation out of the program's start.
func lazyRegexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

var (
	kitName      = lazyRegexp(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	variableName = lazyRegexp(`^[A-Za-z_][A-Za-z0-9_]*$`)
	lockedPath   = lazyRegexp(`^[a-z][a-zA-Z0-9]*(\.[a-z][a-zA-Z0-9]*)*$`)
)

const maxNameBytes = 64

func validate(s *Spec, r *report) {
	validateIdentity(s, r)
	validateKind(s, r)
	if s.Sandbox != nil {
		validateSandbox(s, r)
	}
	validateInstructions(s, r)
	allowed := validateNetwork(s.Permissions.Network, r)
	validateCredentials(s.Credentials, allowed, r)
	validatePorts(s.Ports, r)
	validateVariables(s.Environment.Variables, r)
	validateVolumes(s.Volumes, r)
	validateSetup(s.Setup, r)
}

func validateIdentity(s *Spec, r *report) {
	if s.SchemaVersion == "" {
		r.errorf("schemaVersion", `is required; write schemaVersion: "2"`)
	}
	if r.require("name", s.Name) {
		r.checkKitName("name", s.Name)
	}
	r.checkDistinct("licenses", s.Licenses)
	for i, license := range s.Licenses {
		if strings.TrimSpace(license) == "" {
			r.errorf(yamltree.Item("licenses", i), "must be an SPDX identifier such as Apache-2.0")
		}
	}
	r.checkDistinct("locked", s.Locked)
	for i, locked := range s.Locked {
		if !lockedPath().MatchString(locked) {
			r.errorf(yamltree.Item("locked", i), "%.80q is not a dotted path such as sandbox.image", locked)
		}
	}
}

func validateKind(s *Spec, r *report) {
	switch s.Kind {
	case KindSandbox:
		if s.Sandbox == nil && s.Extends == "" {
			r.errorf("sandbox", "is required in a sandbox kit; give it an image, or use kind: mixin")
		}
		if s.Requires.Agent != "" {
			r.errorf("requires.agent", "is for mixins; a sandbox kit is itself the agent")
		}
	case KindMixin:
		if s.Sandbox != nil {
			r.errorf("sandbox", "is not allowed in a mixin; remove it, or use kind: sandbox")
		}
		switch {
		case s.Extends == "":
		case !s.v1:
			r.errorf("extends", "is not allowed in a mixin; to tie a mixin to one agent, use requires.agent")
		case s.Requires.Agent != "" && s.Requires.Agent != s.Extends:
			r.errorf("extends", "names another agent than requires.agent; keep one of the two")
		default:
			r.checkKitName("extends", s.Extends)
		}
		if len(s.Mixins) > 0 {
			r.errorf("mixins", "is not allowed in a mixin; pass each mixin with --kit")
		}
		if s.Requires.Agent != "" {
			r.checkKitName("requires.agent", s.Requires.Agent)
		}
	case "":
		r.errorf("kind", "is required; write sandbox for a whole agent, or mixin to add to one")
	case "agent":
		r.errorf("kind", `"agent" is from an older schema; in v2 use sandbox`)
	default:
		r.errorf("kind", "must be sandbox or mixin, not %.40q", s.Kind)
	}
	for i, mixin := range s.Mixins {
		r.require(yamltree.Item("mixins", i), mixin)
	}
}

// require reports whether value is set, and is an error otherwise.
func (r *report) require(field, value string) bool {
	if strings.TrimSpace(value) == "" {
		r.errorf(field, "is required")
		return false
	}
	return true
}

func isKitName(name string) bool { return len(name) <= maxNameBytes && kitName().MatchString(name) }

func (r *report) checkKitName(field, name string) {
	if !isKitName(name) {
		r.errorf(field, "%.80q is not a kit name; use up to %d lower-case letters, digits and inner hyphens", name, maxNameBytes)
	}
}

func (r *report) checkVariableName(field, name string) {
	if !variableName().MatchString(name) {
		r.errorf(field, `%.80q is not a variable name; use letters, digits and "_", with no digit first`, name)
	}
}

func (r *report) checkDistinct(field string, values []string) {
	seen := map[string]bool{}
	for i, value := range values {
		if seen[value] {
			r.errorf(yamltree.Item(field, i), "%.80q is listed twice", value)
		}
		seen[value] = true
	}
}

func (r *report) checkSize(field string, size Size) {
	if _, ok := size.parse(); !ok && size != "" {
		r.errorf(field, "%.40q is not a size such as 512m or 2g", size)
	}
}

func (r *report) checkMode(field string, mode Mode) {
	if _, ok := mode.parse(); !ok && mode != "" {
		r.errorf(field, `%.40q is not an octal mode such as "0644"`, mode)
	}
}

// checkSandboxPath checks a required path inside the sandbox.
func (r *report) checkSandboxPath(field, value string) {
	switch {
	case !r.require(field, value):
	case !path.IsAbs(value):
		r.errorf(field, "%.80q must be absolute, with no ~ or variable at its start; the agent's home is /home/agent", value)
	case slices.Contains(strings.Split(value, "/"), ".."):
		r.errorf(field, `must not contain ".."`)
	case path.Clean(value) == "/":
		r.errorf(field, "must be below the root directory")
	case strings.ContainsFunc(value, unicode.IsControl):
		r.errorf(field, "must not contain control characters")
	}
}
