package kit

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/spec"
)

// The users that steps run as by default. "1000" always means the agent.
const (
	rootUser  = "0"
	agentUser = "1000"
)

// merger builds a plan one kit at a time. Its maps hold what the last kit wins.
type merger struct {
	plan      *Plan
	problems  spec.Problems
	variables map[string]Variable
	volumes   map[string]Volume
	files     map[string]File
	services  map[string]*service
	// headerOwners finds two services that set one header for one domain.
	headerOwners map[[2]string]string
}

func newMerger(agent *Kit) *merger {
	sandbox := agent.Spec.Sandbox
	interactive := sandbox.Command.Interactive
	if interactive == nil {
		interactive = sandbox.Command.Default
	}
	plan := &Plan{
		Agent:           agent.Info.Name,
		Image:           sandbox.Image,
		Entrypoint:      append([]string{}, sandbox.Entrypoint...),
		DefaultArgs:     append([]string{}, sandbox.Command.Default...),
		InteractiveArgs: append([]string{}, interactive...),
		Resources:       Resources{CPU: sandbox.Resources.CPU, MemoryBytes: sandbox.Resources.Memory.Bytes(), GPU: sandbox.Resources.GPU},

		// Empty lists are [] in JSON, never null.
		Allow: []NetworkRule{}, Deny: []NetworkRule{}, Credentials: []Credential{}, Ports: []Port{},
		HomeFiles: []File{}, WorkspaceFiles: []File{}, Warnings: []string{},
		Install: []InstallStep{}, SetupFiles: []SetupFile{}, Startup: []StartupStep{},
		Instructions: Instructions{Mixins: []MixinInstructions{}},
	}
	if own := agent.Spec.AgentInstructions; own.Filename != "" {
		plan.Instructions.Filename, plan.Instructions.Content = own.Filename, own.Content
	}
	return &merger{
		plan: plan, variables: map[string]Variable{}, volumes: map[string]Volume{}, files: map[string]File{},
		services: map[string]*service{}, headerOwners: map[[2]string]string{},
	}
}

func (m *merger) add(kit *Kit) {
	plan, s, name := m.plan, kit.Spec, kit.Info.Name
	plan.Kits = append(plan.Kits, kit.Info)
	plan.Privileged = plan.Privileged || s.Security.Privileged
	m.problems = append(m.problems, kit.Warnings...)

	plan.Allow = appendRules(plan.Allow, s.Permissions.Network.Allow, name)
	plan.Deny = appendRules(plan.Deny, s.Permissions.Network.Deny, name)
	for variable, value := range s.Environment.Variables {
		m.variables[variable] = Variable{Name: variable, Value: value, Kit: name}
	}
	for _, port := range s.Ports {
		plan.Ports = append(plan.Ports, Port{Container: port.Container, Protocol: port.Protocol, Name: port.Name, Kit: name})
	}
	for _, volume := range s.Volumes {
		at := path.Clean(volume.Path)
		m.volumes[at] = Volume{Path: at, Tmpfs: volume.Type == "tmpfs", SizeBytes: volume.Size.Bytes(), Mode: volume.Mode.Bits(0), Kit: name}
	}
	for _, file := range kit.Source.Files {
		if strings.HasPrefix(file.Path, homePrefix) || strings.HasPrefix(file.Path, workspacePrefix) {
			m.files[file.Path] = File{Path: file.Path, Mode: file.Mode, Content: append([]byte{}, file.Content...), Kit: name}
		}
	}
	for i, credential := range s.Credentials {
		m.addCredential(kit, fmt.Sprintf("credentials[%d]", i), credential)
	}
	m.addSetup(s.Setup, name)
	m.addInstructions(kit)
}

// appendRules leaves out repeats within the kit, and the unusable allow entries
// that validation has warned about.
func appendRules(rules []NetworkRule, patterns []string, kit string) []NetworkRule {
	seen := map[string]bool{}
	for _, text := range patterns {
		if pattern, err := policy.ParsePattern(text); err == nil && !seen[pattern.String()] {
			seen[pattern.String()] = true
			rules = append(rules, NetworkRule{Pattern: pattern.String(), Kit: kit})
		}
	}
	return rules
}

func (m *merger) addSetup(setup spec.Setup, kit string) {
	for _, step := range setup.Install {
		m.plan.Install = append(m.plan.Install, InstallStep{
			Command: step.Command, User: cmp.Or(step.User, rootUser), Description: step.Description, Kit: kit,
		})
	}
	for _, file := range setup.Files {
		m.plan.SetupFiles = append(m.plan.SetupFiles, SetupFile{
			Path: path.Clean(file.Path), Content: file.Content, Mode: file.Mode.Bits(modePlain),
			OnlyIfMissing: file.OnlyIfMissing, Description: file.Description, Kit: kit,
		})
	}
	for _, step := range setup.Startup {
		m.plan.Startup = append(m.plan.Startup, StartupStep{
			Command: step.Command, User: cmp.Or(step.User, agentUser), Background: step.Background, Description: step.Description, Kit: kit,
		})
	}
}

func (m *merger) addInstructions(kit *Kit) {
	content, instructions := kit.Spec.AgentInstructions.Content, &m.plan.Instructions
	if kit.Info.Kind != spec.KindMixin || content == "" {
		return
	}
	instructions.Mixins = append(instructions.Mixins, MixinInstructions{Kit: kit.Info.Name, Content: content})
	if instructions.Filename == "" {
		m.warn(kit.Spec.ProblemAt("agentInstructions.content", "the agent %s names no instructions file, so nothing points it to this text", m.plan.Agent))
	}
}

func (m *merger) warn(problem spec.Problem) {
	problem.Warning = true
	m.problems = append(m.problems, problem)
}

func (m *merger) finish() (*Plan, error) {
	plan := m.plan
	plan.Variables, plan.Volumes = valuesByKey(m.variables), valuesByKey(m.volumes)
	m.finishFiles()
	m.checkCredentialVariables()
	if m.problems.Invalid() {
		return nil, m.problems
	}
	for _, warning := range m.problems {
		plan.Warnings = append(plan.Warnings, warning.String())
	}
	return plan, nil
}

func (m *merger) finishFiles() {
	reported := map[string]bool{}
	for _, file := range valuesByKey(m.files) {
		if parent := fileAbove(file.Path, m.files); parent != "" && !reported[parent] {
			reported[parent] = true
			m.problems = append(m.problems, spec.Problem{
				Message: fmt.Sprintf("%q is a file in kit %s and a folder in kit %s; rename one of them", parent, m.files[parent].Kit, file.Kit),
			})
		}
		var inHome bool
		if file.Path, inHome = strings.CutPrefix(file.Path, homePrefix); inHome {
			m.plan.HomeFiles = append(m.plan.HomeFiles, file)
		} else {
			file.Path = strings.TrimPrefix(file.Path, workspacePrefix)
			m.plan.WorkspaceFiles = append(m.plan.WorkspaceFiles, file)
		}
	}
}

func valuesByKey[V any](items map[string]V) []V {
	values := make([]V, 0, len(items))
	for _, key := range slices.Sorted(maps.Keys(items)) {
		values = append(values, items[key])
	}
	return values
}
