package home

// SSHHostKey is the key that `sbx ssh proxy` shows to the user's SSH client.
func (h Home) SSHHostKey() string { return h.path("ssh-host-key") }

// SkillsFolder holds the skills that sandboxes share.
func (h Home) SkillsFolder() string { return h.path("skills") }

// PersonalFolder holds the mixins made from the user's agent settings.
func (h Home) PersonalFolder() string { return h.path("personal") }
