package managed

import (
	"cmp"
	"encoding/json"
	"slices"
)

const maxName, maxDescription, maxSystem, maxSkills = 256, 2048, 100_000, 64

// A model's name is an argument of a command, and a value in TOML.
var isModelName = matcher(256, `^[A-Za-z0-9][A-Za-z0-9._:/@\[\]-]*$`)

// AgentSettings is what an agent and a session's copy of it have in common.
type AgentSettings struct {
	Name              string      `json:"name"`
	Description       *string     `json:"description"`
	Model             AgentModel  `json:"model"`
	System            *string     `json:"system"`
	Tools             []AgentTool `json:"tools"`
	MCPServers        []MCPServer `json:"mcp_servers"`
	Skills            []Skill     `json:"skills"`
	ExecutionIdentity Choice      `json:"execution_identity"`
	// Multiagent is always null.
	Multiagent *Choice `json:"multiagent"`
}

// Choice is an object that has only a type.
type Choice struct {
	Type string `json:"type"`
}

// AgentModel leaves the effort to the kit's agent unless it has one.
type AgentModel struct {
	ID     string  `json:"id"`
	Effort *Choice `json:"effort,omitempty"`
	Speed  string  `json:"speed"`
}

// Skill names one of the shared skills.
type Skill struct {
	Type    string `json:"type"`
	SkillID string `json:"skill_id"`
	Version string `json:"version"`
}

// AgentOverrides are the fields that a session may replace as well.
type AgentOverrides struct {
	Model      json.RawMessage `json:"model,omitempty"`
	System     json.RawMessage `json:"system,omitempty"`
	Tools      json.RawMessage `json:"tools,omitempty"`
	MCPServers json.RawMessage `json:"mcp_servers,omitempty"`
	Skills     json.RawMessage `json:"skills,omitempty"`
}

func (a *AgentSettings) describe(body AgentRequest) error {
	if !isNull(body.Multiagent) {
		return invalid("multiagent", "a session is one agent in one sandbox; leave it out, and start a session for each agent")
	}
	a.ExecutionIdentity = Choice{"service_account"}
	if !isNull(body.ExecutionIdentity) {
		var identity Choice
		if _ = json.Unmarshal(body.ExecutionIdentity, &identity); identity != a.ExecutionIdentity {
			return invalid("execution_identity", "sbx assumes no cloud role, so the only type is service_account; give credentials in a vault")
		} else if err := decode("execution_identity", body.ExecutionIdentity, &identity); err != nil {
			return err
		}
	}
	if err := patch("name", body.Name, &a.Name); err != nil {
		return err
	}
	return cmp.Or(checkText("name", a.Name, 1, maxName), patchOptionalText("description", body.Description, &a.Description, maxDescription))
}

// patchOptionalText takes an empty text for none.
func patchOptionalText(field string, raw json.RawMessage, value **string, most int) error {
	if err := patch(field, raw, value); err != nil || *value == nil {
		return err
	}
	text := **value
	if text == "" {
		*value = nil
	}
	return checkText(field, text, 0, most)
}

// override changes no slice in place, since a is a shallow copy of what is stored.
func (s *Service) override(at string, a *AgentSettings, o AgentOverrides) error {
	if err := cmp.Or(
		a.Model.patch(below(at, "model"), o.Model),
		patchOptionalText(below(at, "system"), o.System, &a.System, maxSystem),
		patchList(below(at, "tools"), o.Tools, &a.Tools, maxTools, readTool),
		patchList(below(at, "mcp_servers"), o.MCPServers, &a.MCPServers, maxServers, readServer),
		patchList(below(at, "skills"), o.Skills, &a.Skills, maxSkills, s.readSkill),
	); err != nil {
		return err
	}
	return a.checkTools(at)
}

// patchList replaces a list if one is given, and never leaves it nil.
func patchList[T any](field string, raw json.RawMessage, values *[]T, most int, read func(string, json.RawMessage) (T, error)) (err error) {
	if !given(raw) && *values != nil {
		return nil
	}
	var items []json.RawMessage
	if err := patch(field, raw, &items); err != nil {
		return err
	} else if len(items) > most {
		return invalid(field, "it has more than the limit of %d entries", most)
	}
	*values = make([]T, len(items))
	for i := range items {
		if (*values)[i], err = read(item(field, i), items[i]); err != nil {
			return err
		}
	}
	return nil
}

func (m *AgentModel) patch(field string, raw json.RawMessage) error {
	if !given(raw) && m.ID != "" {
		return nil
	}
	var sent struct {
		ID           string          `json:"id"`
		Effort       json.RawMessage `json:"effort"`
		InferenceGeo string          `json:"inference_geo"`
		Speed        string          `json:"speed"`
	}
	if json.Unmarshal(raw, &sent.ID) != nil {
		if err := patch(field, raw, &sent); err != nil {
			return err
		}
	}
	switch {
	case sent.ID == "":
		return invalid(field, "it is required")
	case !isModelName(sent.ID):
		return invalid(field, "a model's name starts with a letter or digit, and has up to 256 of those and . _ : / @ [ ] -")
	case sent.InferenceGeo != "":
		return invalid(field+".inference_geo", "the kit's agent makes the model's requests, and sbx cannot choose their region; leave it out")
	case cmp.Or(sent.Speed, "standard") != "standard":
		return invalid(field+".speed", "the kit's agent makes the model's requests, and sbx cannot choose their speed; use standard")
	}
	m.ID, m.Speed = sent.ID, "standard"
	if !given(sent.Effort) {
		return nil
	}
	if m.Effort = nil; isNull(sent.Effort) {
		return nil
	}
	m.Effort = &Choice{}
	if json.Unmarshal(sent.Effort, &m.Effort.Type) != nil {
		if err := decode(field+".effort", sent.Effort, m.Effort); err != nil {
			return err
		}
	}
	if !slices.Contains([]string{"low", "medium", "high", "xhigh", "max"}, m.Effort.Type) {
		return invalid(field+".effort", "it is low, medium, high, xhigh or max")
	}
	return nil
}

func (s *Service) readSkill(field string, raw json.RawMessage) (skill Skill, err error) {
	err = decode(field, raw, &skill)
	switch skill.Version = cmp.Or(skill.Version, "latest"); {
	case err != nil:
	case skill.Type != "custom":
		err = invalid(field+".type", "sbx has none of Anthropic's hosted skills; add one with `sbx skills add`, and name it with the type custom")
	case !s.host.HasSkill(skill.SkillID):
		err = invalid(field+".skill_id", "there is no shared skill %.100q; `sbx skills ls` lists them", skill.SkillID)
	case skill.Version != "latest":
		err = invalid(field+".version", "the shared skills keep no versions; leave it out")
	}
	return skill, err
}
