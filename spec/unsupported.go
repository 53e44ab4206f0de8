package spec

import (
	"fmt"
	"regexp"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/spec/internal/yamltree"
)

func unsupported(feature, instead string) string {
	return fmt.Sprintf("%s is not supported by this version of sbx; %s", feature, instead)
}

var argPlaceholder = lazyRegexp(`(^|[^$])\$\{\{\s*kit\.args\b`)

// refuseUnsupported reports the parts of the grammar that sbx reads but does
// not carry out, so that none is ignored in silence.
func refuseUnsupported(s *Spec, root *yaml.Node, r *report) {
	for _, feature := range []struct {
		field   string
		used    bool
		instead string
	}{
		{"args", len(s.Args) > 0, "write the values into the kit"},
		{"extends", s.Extends != "" && s.Kind != KindMixin, "make this kit a mixin, and pass it with --kit"},
		{"mixins", len(s.Mixins) > 0 && s.Kind != KindMixin, "pass each mixin with --kit"},
		{"locked", len(s.Locked) > 0, "remove it"},
		{"sandbox.build", s.Sandbox != nil && s.Sandbox.Build != nil, "build the image yourself, and name it in sandbox.image"},
	} {
		if feature.used {
			r.errorf(feature.field, "%s", unsupported("this field", feature.instead))
		}
	}
	for i, credential := range s.Credentials {
		if credential.OAuth != nil {
			r.warnf(yamltree.Item("credentials", i)+".oauth", "%s", unsupported("OAuth", "only an API key is sent to this service"))
		}
	}
	if len(s.Args) == 0 {
		refusePlaceholders(root, "", argPlaceholder(), r)
	}
}

func refusePlaceholders(node *yaml.Node, field string, placeholder *regexp.Regexp, r *report) {
	switch node.Kind {
	case yaml.MappingNode:
		for key, value := range yamltree.Pairs(node) {
			refusePlaceholders(value, yamltree.Child(field, key.Value), placeholder, r)
		}
	case yaml.SequenceNode:
		for i, item := range node.Content {
			refusePlaceholders(item, yamltree.Item(field, i), placeholder, r)
		}
	default:
		if placeholder.MatchString(node.Value) {
			r.errorf(field, "%s", unsupported("a kit.args placeholder", "write the value into the kit"))
		}
	}
}
