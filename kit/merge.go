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
	plan     *Plan
	problems spec.Problems
	// kitWarnings are the problems that are about one kit, not about the set.
	kitWarnings  spec.Problems
	effective    effective
	builtinAgent bool
	variables    map[string]Variable
	volumes      map[string]Volume
	files        map[string]File
	services     map[string]*service
	// headerOwners finds two services that set one header for one domain.
	headerOwners map[[2]string]string
	// listed holds the licences and rules that a later kit need not repeat.
	listed map[listing]bool
}

type listing struct{ list, owner, value string }

func newMerger(plan *Plan) *merger {
	return &merger{
		plan: plan, variables: map[string]Variable{}, volumes: map[string]Volume{}, files: map[string]File{},
		services: map[string]*service{}, headerOwners: map[[2]string]string{}, listed: map[listing]bool{},
	}
}

// merge composes an agent and its mixins, or one mixin alone.
func merge(families []family) (*merger, error) {
	// Empty lists are [] in JSON, never null.
	m := newMerger(&Plan{
		Licenses: []License{}, Entrypoint: []string{}, DefaultArgs: []string{}, InteractiveArgs: []string{},
		Allow: []NetworkRule{}, Deny: []NetworkRule{}, Credentials: []Credential{}, Ports: []Port{},
		HomeFiles: []File{}, WorkspaceFiles: []File{}, Warnings: []string{},
		Install: []InstallStep{}, SetupFiles: []SetupFile{}, Startup: []StartupStep{},
		Instructions: Instructions{Mixins: []MixinInstructions{}},
	})
	kits := membersOf(families)
	var infos []Info
	for _, kit := range kits {
		infos = append(infos, kit.Info)
	}
	for _, f := range families[1:] {
		if f.kit.Info.Kind == spec.KindSandbox {
			return nil, twoAgents(families[0].kit.Info, f.kit.Info)
		}
	}
	agents := lineage(infos)
	m.builtinAgent = families[0].kit.Info.Builtin
	for i, kit := range kits {
		if i > 0 && kit.Info.Kind == spec.KindMixin {
			if err := checkFits(kit, infos[:i]); err != nil {
				return nil, err
			}
		}
		m.add(kit, agents)
	}
	return m, m.finish()
}

// add applies one kit. Agents names the agent in use and its parents.
func (m *merger) add(kit *Kit, agents []string) {
	plan, s, name := m.plan, kit.Spec, kit.Info.Name
	plan.Kits = append(plan.Kits, kit.Info)
	if s.Security.Privileged && !plan.Privileged {
		plan.Privileged, plan.Origins.Privileged = true, name
	}
	warnings := slices.Concat(kit.Warnings, checkLockedPaths(kit), checkManagedPaths(kit, agents))
	m.kitWarnings = append(m.kitWarnings, warnings...)
	m.problems = slices.Concat(m.problems, warnings, m.effective.apply(kit))
	if kit.Info.Kind == spec.KindSandbox {
		m.addAgent(kit)
	} else {
		m.addInstructions(kit)
	}

	for _, id := range s.Licenses {
		if m.isNew(listing{list: "license", value: id}) {
			plan.Licenses = append(plan.Licenses, License{ID: id, Kit: name})
		}
	}
	plan.Allow = append(plan.Allow, m.newRules("allow", s.Permissions.Network.Allow, kit.Info)...)
	plan.Deny = append(plan.Deny, m.newRules("deny", s.Permissions.Network.Deny, kit.Info)...)
	for variable, value := range s.Environment.Variables {
		m.variables[variable] = Variable{Name: variable, Value: value, Kit: name}
	}
	m.addPorts(kit)
	m.addVolumes(kit)
	for _, file := range kit.Files {
		if isCopied(file) {
			m.files[file.Path] = File{Path: file.Path, Mode: file.Mode, Content: append([]byte{}, file.Content...), Kit: name}
		}
	}
	for i, credential := range s.Credentials {
		m.addCredential(kit, fmt.Sprintf("credentials[%d]", i), credential)
	}
	m.addSetup(s.Setup, name)
}

func (m *merger) isNew(entry listing) bool {
	seen := m.listed[entry]
	m.listed[entry] = true
	return !seen
}

// newRules leaves out repeats within a mixin or within the agent and its
// parents, and the unusable allow entries that validation has warned about.
func (m *merger) newRules(list string, patterns []string, kit Info) (rules []NetworkRule) {
	owner := when(kit.Kind == spec.KindMixin, kit.Name)
	for _, text := range patterns {
		if pattern, err := policy.ParsePattern(text); err == nil && m.isNew(listing{list, owner, pattern.String()}) {
			rules = append(rules, NetworkRule{Pattern: pattern.String(), Kit: kit.Name})
		}
	}
	return rules
}

// addPorts publishes once a port that a child repeats from its parents.
func (m *merger) addPorts(kit *Kit) {
	inherited := map[spec.Port]bool{}
	for _, port := range m.plan.Ports {
		inherited[spec.Port{Container: port.Container, Protocol: port.Protocol}] = kit.Info.Kind == spec.KindSandbox
	}
	for _, port := range kit.Spec.Ports {
		if !inherited[portKey(port)] {
			m.plan.Ports = append(m.plan.Ports, Port{Container: port.Container, Protocol: port.Protocol, Name: port.Name, Kit: kit.Info.Name})
		}
	}
}

func (m *merger) addVolumes(kit *Kit) {
	for i, volume := range kit.Spec.Volumes {
		at := path.Clean(volume.Path)
		if inherited, repeated := m.volumes[at]; repeated && kit.Info.Kind == spec.KindSandbox {
			m.problems = append(m.problems, kit.Spec.ProblemAt(fmt.Sprintf("volumes[%d].path", i),
				"kit %s inherits a volume at %q from kit %s; remove this entry, or change the volume in a mixin", kit.Info.Name, at, inherited.Kit))
		}
		m.volumes[at] = Volume{Path: at, Tmpfs: volume.Type == "tmpfs", SizeBytes: volume.Size.Bytes(), Mode: volume.Mode.Bits(0), Kit: kit.Info.Name}
	}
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
	if content == "" {
		return
	}
	instructions.Mixins = append(instructions.Mixins, MixinInstructions{Kit: kit.Info.Name, Content: content})
	if instructions.Filename == "" && m.plan.Agent != "" {
		m.warn(kit.Spec.ProblemAt("agentInstructions.content", "the agent %s names no instructions file, so nothing points it to this text", m.plan.Agent))
	}
}

func (m *merger) warn(problem spec.Problem) {
	m.problems = append(m.problems, asWarning(problem))
}

func (m *merger) finish() error {
	plan := m.plan
	plan.Variables, plan.Volumes = valuesByKey(m.variables), valuesByKey(m.volumes)
	m.finishFiles()
	m.checkCredentialVariables()
	if m.problems.Invalid() {
		return m.problems
	}
	for _, warning := range m.problems {
		plan.Warnings = append(plan.Warnings, warning.String())
	}
	return nil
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
