package kit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/typo"
	"github.com/sbx/sbx/spec"
)

// arguments holds the values on offer to kits, by "name" or "KIT.name".
type arguments struct {
	given, remembered map[string]string
	// unbound is [spec.ParseOptions.Unbound].
	unbound bool
}

func (a arguments) lookup(kit, name string) (string, bool) {
	for _, values := range []map[string]string{a.given, a.remembered} {
		for _, key := range []string{kit + "." + name, name} {
			if value, ok := values[key]; ok {
				return value, true
			}
		}
	}
	return "", false
}

// offeredTo names the arguments of s that have a value on offer.
func (a arguments) offeredTo(s *spec.Spec) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Args)) {
		if _, ok := a.lookup(s.Name, name); ok {
			names = append(names, name)
		}
	}
	return names
}

// checkDeclared refuses the given values that reach none of kits. It never
// shows a value, in case a secret was passed by mistake.
func (a arguments) checkDeclared(kits []*Kit) error {
	declared := map[string]bool{}
	var scoped []string
	for _, kit := range kits {
		for _, name := range slices.Sorted(maps.Keys(kit.Spec.Args)) {
			declared[name], declared[kit.Spec.Name+"."+name] = true, true
			scoped = append(scoped, kit.Spec.Name+"."+name)
		}
	}
	var unknown []string
	for _, key := range slices.Sorted(maps.Keys(a.given)) {
		if !declared[key] {
			unknown = append(unknown, key)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	err := fmt.Errorf("no kit declares the argument %.140q", unknown[0])
	if len(unknown) > 1 {
		err = fmt.Errorf("%w, nor %s", err, listSome(unknown[1:]))
	}
	if meant := typo.Closest(unknown[0], slices.Sorted(maps.Keys(declared))); meant != "" {
		return hint.With(err, "did you mean %s?", meant)
	}
	if len(scoped) == 0 {
		return hint.With(err, "leave it out: these kits take no arguments")
	}
	return hint.With(err, "the arguments are %s", listSome(slices.Compact(scoped)))
}

// explainMissing adds, to the problem of an argument with no value, the given
// key that misspells it. Such a kit never gets as far as checkDeclared.
func (a arguments) explainMissing(sources []Source, problems spec.Problems) spec.Problems {
	if len(a.given) == 0 {
		return problems
	}
	declared, missing := map[string]bool{}, map[string]int{}
	for _, source := range sources {
		for _, member := range source.appendMembers(nil, false) {
			outline, _ := parseSpec(member.Source, unbound)
			if outline == nil {
				continue
			}
			for name := range outline.Args {
				scoped, at := outline.Name+"."+name, outline.ProblemAt("args."+name, "")
				declared[name], declared[scoped] = true, true
				i := slices.IndexFunc(problems, func(p spec.Problem) bool { return p.File == at.File && p.Field == at.Field })
				if _, hasValue := a.lookup(outline.Name, name); i >= 0 && !hasValue {
					missing[name], missing[scoped] = i, i
				}
			}
		}
	}
	candidates := slices.Sorted(maps.Keys(missing))
	for _, key := range slices.Sorted(maps.Keys(a.given)) {
		if meant := typo.Closest(key, candidates); meant != "" && !declared[key] {
			problems[missing[meant]].Message += fmt.Sprintf("; no kit declares %.140q: did you mean %s?", key, meant)
		}
	}
	return problems
}

func listSome(words []string) string {
	const most = 10
	var quoted []string
	for _, word := range words[:min(len(words), most)] {
		quoted = append(quoted, fmt.Sprintf("%.140q", word))
	}
	return strings.Join(quoted, ", ") + when(len(words) > most, fmt.Sprintf(" and %d more", len(words)-most))
}

// substituteFiles fills in the placeholders of the files that go into a
// sandbox, and leaves the source as it is.
func substituteFiles(source Source, s *spec.Spec) ([]File, spec.Problems) {
	files := sortedByPath(source.Files)
	if s.FromV1() {
		return files, nil
	}
	var problems spec.Problems
	values, total := s.ArgValues, 0
	for i, file := range files {
		if !isCopied(file) {
			continue
		}
		content, found := spec.Substitute(source.locate(file.Path), file.Content, values)
		files[i].Content, problems = content, append(problems, found...)
		if total += len(content); total > MaxFileBytes {
			return nil, append(problems, spec.Problem{File: source.locate(file.Path), Message: "with its arguments filled in, " + tooManyBytes()})
		}
		if len(problems) >= maxUnreadable && problems.Invalid() {
			break
		}
	}
	return files, problems
}
