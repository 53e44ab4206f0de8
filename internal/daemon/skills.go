package daemon

import (
	"cmp"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/skills"
	"github.com/sbx/sbx/sandbox"
)

// chooseSkills mounts no store that has nothing to give and can take nothing.
// A sandbox that exists keeps its mode, unless the administrator has fixed one since.
func (d *daemon) chooseSkills(c *checkedRequest, isNew bool) error {
	fallback := c.settings.String(settings.SkillsDefaultMode)
	mode := cmp.Or(c.Skills, fallback)
	switch {
	case !slices.Contains([]string{skills.Off, skills.ReadOnly, skills.ReadWrite}, mode):
		return refuse(api.CodeInvalid, "use --skills off, readonly or readwrite", "%.80q is not a way to share skills", mode)
	case mode == fallback || mode == skills.Off || !c.settings.Fixed(settings.SkillsDefaultMode):
	case isNew:
		return refuse(api.CodeInvalid, "leave out --skills", "your organisation fixes %s at %s", settings.SkillsDefaultMode, fallback)
	default:
		mode = fallback
	}
	c.skills = sandbox.Skills{Mode: mode}
	if store := (skills.Store{Folder: d.home.SkillsFolder()}); mode == skills.ReadWrite || mode == skills.ReadOnly && !store.IsEmpty() {
		c.skills.Store = store.Folder
	}
	return nil
}

// mountableSkills leaves the store out for an engine on another machine.
func (c checkedRequest) mountableSkills() sandbox.Skills {
	if c.lacksSkills() {
		return sandbox.Skills{Mode: c.skills.Mode}
	}
	return c.skills
}

func (c checkedRequest) lacksSkills() bool {
	return c.skills.Store != "" && c.backend.Engine().Socket == "" && !c.backend.Engine().SharesSockets
}
