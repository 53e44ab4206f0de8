// Package planview words a plan, and the changes between two, for people and
// for programs.
package planview

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
)

// Title names a kit with its version, its origin and how it came into the plan.
func Title(info kit.Info) string {
	origin := info.Reference
	if info.Builtin {
		origin = "built in"
	}
	role := map[string]string{kit.RoleParent: ", which the agent extends", kit.RoleIncluded: ", a mixin that the agent includes"}[info.Role]
	return fmt.Sprintf("%s (%s)%s", strings.TrimSpace(info.Name+" "+info.Version), origin, role)
}

// Step is a set-up command.
type Step struct {
	// Heading says when it runs, and as whom.
	Heading      string
	Command, Kit string
}

// Steps returns a plan's install commands, then its startup commands.
func Steps(plan *kit.Plan) (steps []Step) {
	for _, step := range plan.Install {
		steps = append(steps, Step{"once, as " + userName(step.User), step.Command, step.Kit})
	}
	for _, step := range plan.Startup {
		heading := "at every start, as " + userName(step.User) + when(step.Background, ", in the background")
		steps = append(steps, Step{heading, plaintext.ShellWords(step.Command...), step.Kit})
	}
	return steps
}

func userName(user string) string {
	return cmp.Or(map[string]string{"0": "root", "1000": "agent"}[user], user)
}

// Port gives a port's number, protocol and name.
func Port(port kit.Port) string {
	return fmt.Sprintf("%d/%s", port.Container, cmp.Or(port.Protocol, "tcp4")) + when(port.Name != "", " ("+port.Name+")")
}

// Dockerfile returns the text of a build's Dockerfile.
func Dockerfile(build *kit.Build) string {
	for _, file := range build.Files {
		if file.Path == build.Dockerfile {
			return string(file.Content)
		}
	}
	return ""
}

// BuildOptions returns a build's target and arguments as `docker build` takes them.
func BuildOptions(build *kit.Build) (words []string) {
	if build.Target != "" {
		words = append(words, "--target", build.Target)
	}
	for _, name := range slices.Sorted(maps.Keys(build.Args)) {
		words = append(words, "--build-arg", name+"="+build.Args[name])
	}
	return words
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
