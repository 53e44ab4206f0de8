package envfile

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/placeholder"
	"github.com/sbx/sbx/internal/typo"
	"github.com/sbx/sbx/internal/yamltree"
)

const (
	argFlag    = "--env-arg"
	projectDir = "env.projectDir"
	fileDir    = "env.fileDir"
	// maxGrowthBytes is how much placeholders may add to one file.
	maxGrowthBytes = 4 << 20
)

// resolveArgs takes the args blocks out of the layers, and returns a value for
// every argument that has an acceptable one. It quotes none, since one may be a secret.
func resolveArgs(f *File, layers []*layer, given map[string]string, r *report) map[string]string {
	block := &yaml.Node{Kind: yaml.MappingNode}
	for _, l := range layers {
		if args := lookup(l.root, "args"); args != nil {
			block, r.places["args"] = merge(block, args, []string{"args"}), args
			remove(l.root, "args")
		}
	}
	yamltree.Decode(block, "args", reflect.ValueOf(&f.Args).Elem(), &grammar{report: r})
	declared, values := slices.Sorted(maps.Keys(f.Args)), map[string]string{}
	for _, name := range declared {
		arg, field, before := f.Args[name], "args."+name, len(r.problems)
		refusal := arg.Check(name, func(suffix, message string) { r.errorf(field+suffix, "%s", message) })
		if arg.Default != nil && refusal(*arg.Default) != "" {
			r.errorf(field+".default", "%s", refusal(*arg.Default))
		}
		switch value, isGiven := given[name]; {
		case len(r.problems) > before:
		case isGiven && refusal(value) != "":
			r.errorf(field, "the given value %s; pass another with %s %s=VALUE", refusal(value), argFlag, name)
		case isGiven:
			values[name] = value
		case arg.Default != nil:
			values[name] = *arg.Default
		default:
			r.errorf(field, "%s", arg.Ask(argFlag, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, known := f.Args[name]; !known {
			advice := "leave it out, or declare it under args"
			if meant := typo.Closest(name, declared); meant != "" {
				advice = fmt.Sprintf("did you mean %q?", meant)
			}
			r.errorf("args", "%s gives %.80q, which is not declared; %s", argFlag, name, advice)
		}
	}
	return values
}

// fill replaces placeholders in scalars, and so cannot change the file's structure.
func (l *layer) fill(f *File, values map[string]string, r *report) {
	s := substitution{report: r, room: maxGrowthBytes, scope: placeholder.Scope{
		Namespace: "env.args", Reserved: "env", Args: values,
		Fixed: map[string]string{projectDir: f.ProjectDir, fileDir: filepath.Dir(l.path)},
	}}
	s.fill(l.root)
}

type substitution struct {
	*report
	scope placeholder.Scope
	// room is how much the text may still grow; full says that it has overflowed.
	room int
	full bool
}

func (s *substitution) fill(node *yaml.Node) {
	for key, value := range yamltree.Pairs(node) {
		text, faults := placeholder.Scope{Namespace: s.scope.Namespace, Reserved: s.scope.Reserved}.Fill([]byte(key.Value), 0)
		if key.Value = string(text); len(faults) > 0 {
			s.errorAt(key, "a placeholder cannot be in a key; only values are substituted")
		}
		s.fill(value)
	}
	for _, item := range items(node) {
		s.fill(item)
	}
	if strings.Contains(node.Value, "${{") {
		s.fillScalar(node)
	}
}

func (s *substitution) fillScalar(node *yaml.Node) {
	if s.full {
		s.unfilled[node] = true
		return
	}
	// It would pass for another program's placeholder, and silently stay.
	if strings.Contains(node.Value, "${{\u00a0env.") {
		s.errorAt(node, "this placeholder holds a no-break space (U+00A0), as in text copied from a web page; type a plain space")
		s.unfilled[node] = true
		return
	}
	text, faults := s.scope.Fill([]byte(node.Value), s.room)
	s.room -= max(0, len(text)-len(node.Value))
	for _, fault := range faults {
		// A declared argument with no value has been reported already.
		if _, declared := s.file.Args[fault.Name]; !declared || fault.Name == "" {
			s.errorAt(node, fault.Message)
		}
	}
	if len(faults) > 0 {
		s.unfilled[node], s.full = true, text == nil
		return
	}
	yamltree.SetFilled(node, string(text))
}
