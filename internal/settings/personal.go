package settings

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// The keys that make sandboxes the user's own.
const (
	SSHAgentForwardingEnabled = "ssh.agentForwardingEnabled"
	SSHAgentSocketPath        = "ssh.agentSocketPath"
	SSHAutoCreate             = "ssh.autoCreate"
	SSHDefaultAgent           = "ssh.defaultAgent"
	SSHDefaultTemplate        = "ssh.defaultTemplate"
	SSHWorkspaceRoot          = "ssh.workspaceRoot"
	KitDefaults               = "kit.defaults"
	// KitShortcuts is followed by a name.
	KitShortcuts      = "kit.shortcuts."
	SkillsDefaultMode = "skills.defaultMode"
)

func personalDefinitions() []definition {
	return []definition{
		{
			key: SSHAgentForwardingEnabled, kind: kindBool, fallback: false,
			description: "Let every sandbox sign with the keys in your SSH agent",
		},
		{
			key: SSHAgentSocketPath, kind: kindString, fallback: "", prepare: eachText(absolute), check: eachText(wholePath),
			description: "The SSH agent to forward, in place of your shell's SSH_AUTH_SOCK",
		},
		{
			key: SSHAutoCreate, kind: kindBool, fallback: false,
			description: "Create the sandbox that an SSH connection names, if there is none",
		},
		{
			key: SSHDefaultAgent, kind: kindString, fallback: "shell", prepare: eachText(absoluteKit), check: eachText(placedKit),
			description: "The agent of a sandbox that an SSH connection creates",
		},
		{
			key: SSHDefaultTemplate, kind: kindString, fallback: "",
			description: "The image of such a sandbox, in place of its agent's",
		},
		{
			key: SSHWorkspaceRoot, kind: kindString, fallback: "", prepare: eachText(absolute), check: eachText(wholePath),
			description: "The folder in which such a sandbox gets a workspace of its name; if empty, it shares none",
		},
		{
			key: KitDefaults, kind: kindList, fallback: []string{}, prepare: eachText(absoluteKit), check: eachText(placedKit),
			description: "Mixins that every new sandbox gets, where they fit its agent",
		},
		{
			key: KitShortcuts + "*", kind: kindString, fallback: "", prepare: eachText(absoluteKit), check: eachText(placedKit),
			description: "The sandbox kit that this name stands for in run and create",
		},
		{
			key: SkillsDefaultMode, kind: kindString, fallback: "readonly", check: oneOf("off", "readonly", "readwrite"),
			description: "How a new sandbox gets the shared skills: off, readonly or readwrite",
		},
	}
}

// eachText converts a string, or each of a list. Empty ones mean nothing.
func eachText(convert func(string) (string, error)) func(any) (any, error) {
	return func(value any) (any, error) {
		if text, isText := value.(string); isText {
			if text == "" {
				return text, nil
			}
			return convert(text)
		}
		given, _ := value.([]string)
		list := []string{}
		for _, text := range given {
			if text == "" {
				continue
			}
			text, err := convert(text)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(list, text) {
				list = append(list, text)
			}
		}
		return list, nil
	}
}

func wholePath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		return "", fmt.Errorf("%.200q is not an absolute path", path)
	}
	return path, nil
}

func isRelativeKit(reference string) bool {
	first, _, _ := strings.Cut(reference, "/")
	return first == "." || first == ".." || first == "~"
}

func absoluteKit(reference string) (string, error) {
	if isRelativeKit(reference) {
		return absolute(reference)
	}
	return reference, nil
}

// placedKit refuses a path that each project could fill with a kit of its own.
func placedKit(reference string) (string, error) {
	if isRelativeKit(reference) {
		return wholePath(reference)
	}
	return reference, nil
}
