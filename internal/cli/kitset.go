package cli

import (
	"errors"
	"path/filepath"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/textfile"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/spec"
)

// withoutAlias replaces docker-agent's earlier name.
func withoutAlias(reference string) string {
	if reference == "cagent" {
		return "docker-agent"
	}
	return reference
}

func isBuiltin(source kit.Source) bool {
	return !filepath.IsAbs(source.Reference) && !kit.IsRemote(source.Reference)
}

// heading is what a spec says of itself, which can be read before its
// arguments have values.
type heading struct {
	SchemaVersion string `yaml:"schemaVersion"`
	Name, Kind    string
	Args          map[string]struct{}
	Extends       string
	Requires      struct{ Agent string }
}

// headingOf is empty for a broken spec, which composing reports.
func headingOf(source kit.Source) (h heading) {
	if text, err := textfile.Decode(source.Spec); err == nil && len(text) <= spec.MaxBytes {
		_ = yaml.Unmarshal(text, &h)
	}
	return h
}

// isAgent knows schema version 1's word too.
func (h heading) isAgent() bool { return h.Kind == spec.KindSandbox || h.Kind == "agent" }

// kitNames lists kits with their parents and included mixins. Unlike a plan,
// it can be had before the kits' arguments are settled.
func kitNames(sources []kit.Source) (agents, mixins []string) {
	for _, source := range sources {
		members, _ := source.Members() // an oversized tree makes no plan
		for _, member := range members {
			switch h := headingOf(member.Source); {
			case !h.isAgent():
				mixins = append(mixins, h.Name)
			case member.Source.Parent == nil && h.Extends != "": // a built-in parent is not stored
				agents = append(agents, h.Name, h.Extends)
			default:
				agents = append(agents, h.Name)
			}
		}
	}
	return agents, mixins
}

func declaresArgs(source kit.Source) bool {
	return len(headingOf(source).Args) > 0 || source.Parent != nil && declaresArgs(*source.Parent) || slices.ContainsFunc(source.Mixins, declaresArgs)
}

// checkEach reports the problems of kits that cannot be composed yet.
func checkEach(sources []kit.Source) error {
	var all spec.Problems
	for _, source := range sources {
		var problems spec.Problems
		if _, err := kit.Open(source, kit.OpenOptions{}); errors.As(err, &problems) {
			all = append(all, problems...)
		} else if err != nil {
			return err
		}
	}
	if len(all) > 0 {
		return all
	}
	return nil
}
