package kit

import "github.com/sbx/sbx/spec"

// addAgent copies into the plan what the agent, or a parent of it, has just
// made effective, and notes which values this kit decided.
func (m *merger) addAgent(kit *Kit) {
	plan, name := m.plan, kit.Info.Name
	sandbox, instructions := m.effective.spec.Sandbox, m.effective.spec.AgentInstructions
	plan.Agent, plan.Image, plan.Build = name, sandbox.Image, m.effective.build
	plan.Entrypoint = append([]string{}, sandbox.Entrypoint...)
	plan.DefaultArgs = append([]string{}, sandbox.Command.Default...)
	plan.InteractiveArgs = append([]string{}, sandbox.Command.Interactive...)
	if sandbox.Command.Interactive == nil {
		plan.InteractiveArgs = append(plan.InteractiveArgs, sandbox.Command.Default...)
	}
	plan.Resources = Resources{CPU: sandbox.Resources.CPU, MemoryBytes: sandbox.Resources.Memory.Bytes(), GPU: sandbox.Resources.GPU}

	decides := func(origin *string, sets bool) {
		if sets {
			*origin = name
		}
	}
	if own := kit.Spec.Sandbox; own != nil {
		decides(&plan.Origins.Image, setsImage(own))
		decides(&plan.Origins.Command, own.Entrypoint != nil || setsCommand(own))
		decides(&plan.Origins.CPU, own.Resources.CPU != 0)
		decides(&plan.Origins.Memory, own.Resources.Memory != "")
		decides(&plan.Origins.GPU, own.Resources.GPU != "")
	}
	own := kit.Spec.AgentInstructions
	decides(&plan.Instructions.Kit, own.Content != "" || (own.Filename != "" && instructions.Content == ""))
	if instructions.Filename != "" {
		plan.Instructions.Filename, plan.Instructions.Content = instructions.Filename, instructions.Content
	} else if kit.Info.Role == RoleAgent && kit.Spec.Extends != "" && own.Content != "" {
		warning := asWarning(kit.Spec.ProblemAt("agentInstructions.filename",
			"is missing here and in every parent, so the content is not written; name the file that the agent reads, such as AGENTS.md"))
		m.problems, m.kitWarnings = append(m.problems, warning), append(m.kitWarnings, warning)
	}
}

func asWarning(problem spec.Problem) spec.Problem {
	problem.Warning = true
	return problem
}
