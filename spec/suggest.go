package spec

import (
	"fmt"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/typo"
	"github.com/sbx/sbx/internal/yamltree"
)

var listIndex = lazyRegexp(`\[\d+\]`)

// explainUnknownKey says what to write instead of key. It also returns the
// sibling key that was probably meant, if there is one.
func explainUnknownKey(parent, key string, known []string, v1 bool) (message, meant string) {
	if strings.HasPrefix(key, "\u00a0") {
		return "this line is indented with no-break spaces (U+00A0), as in text copied from a web page; type plain spaces", ""
	}
	field := listIndex().ReplaceAllString(yamltree.Child(parent, key), "[]")
	if advice := v1Advice(field); v1 && advice != "" {
		return advice, ""
	}
	if replacement, old := v2Replacement(field); old && !v1 {
		if replacement == "" {
			return "this key is from an older schema, and v2 has no use for it; remove it", ""
		}
		if replacement == "sandbox" {
			meant = replacement
		}
		return "this key is from an older schema; in v2 use " + replacement, meant
	}
	if meant := typo.Closest(key, known); meant != "" {
		return fmt.Sprintf("unknown key; did you mean %q?", meant), meant
	}
	if home := usualHome(key); home != "" && !v1 {
		return "unknown key here; did you mean " + home + "?", ""
	}
	return "unknown key; the keys here are " + strings.Join(known, ", "), ""
}

// v2Replacement knows the keys of v1 and of the drafts of v2.
func v2Replacement(field string) (replacement string, old bool) {
	replacement, old = map[string]string{
		"agent":                      "sandbox",
		"agentContext":               "agentInstructions.content",
		"aiFilename":                 "agentInstructions.filename",
		"binary":                     "sandbox.entrypoint",
		"caps":                       "permissions.network.allow and permissions.network.deny",
		"commands":                   "setup.install, setup.startup and setup.files",
		"egress":                     "credentials[].apiKey.inject",
		"kitDir":                     "",
		"memory":                     "agentInstructions.content",
		"network":                    "permissions.network.allow and permissions.network.deny (and credentials[].apiKey.inject for services)",
		"oauth":                      "credentials[].oauth",
		"persistence":                "",
		"publishedPorts":             "ports",
		"runOptions":                 "sandbox.command",
		"secrets":                    "credentials",
		"settings":                   "",
		"template":                   "sandbox.image",
		"tmpfs":                      "volumes with type: tmpfs",
		"environment.proxyManaged":   "credentials[].apiKey.proxyManaged",
		"sandbox.aiFilename":         "agentInstructions.filename",
		"sandbox.persistence":        "",
		"sandbox.resources.memoryMB": "sandbox.resources.memory, with a unit such as 512m",
		"setup.initFiles":            "setup.files",

		"permissions.network.allowedDomains":        "permissions.network.allow",
		"permissions.network.deniedDomains":         "permissions.network.deny",
		"permissions.network.publishedPorts":        "ports",
		"permissions.network.serviceAuth":           "credentials[].apiKey.inject",
		"permissions.network.serviceDomains":        "credentials[].apiKey.inject",
		"credentials[].apiKey.inject[].headerName":  "header",
		"credentials[].apiKey.inject[].valueFormat": "format",
		"credentials[].oauth.passthroughResponse":   "passthrough",
		"credentials[].oauth.service":               "credentials[].service",
	}[field]
	return replacement, old
}

// v1Advice knows the keys that come before and after v1.
func v1Advice(field string) string {
	if home := map[string]string{
		"template": "agent.image", "binary": "agent.entrypoint.run", "runOptions": "agent.entrypoint.args", "aiFilename": "agent.aiFilename",
	}[field]; home != "" {
		return "this key is not allowed at the top level; in v1 use " + home
	}
	switch strings.Replace(field, "agent.", "sandbox.", 1) {
	case "args", "permissions", "setup", "ports", "agentInstructions", "sandbox.command", "sandbox.resources.memory", "oauth.resourceHosts":
		return `this key needs schemaVersion "2"; take it out, run sbx kit migrate, and put it back`
	case "oauth.passthrough":
		return "in v1 this key is passthroughResponse"
	}
	return ""
}

// usualHome knows where keys belong that are often put at the wrong depth.
func usualHome(key string) string {
	switch key {
	case "allow", "deny":
		return "permissions.network." + key
	case "install", "startup", "files":
		return "setup." + key
	case "image", "entrypoint", "resources":
		return "sandbox." + key
	case "inject", "proxyManaged":
		return "credentials[].apiKey." + key
	case "env", "variables":
		return "environment.variables"
	case "privileged":
		return "security.privileged"
	}
	return ""
}

// shapeAdvice explains the commonest values of the wrong shape.
func shapeAdvice(field string, node *yaml.Node) string {
	mapping := node.Kind == yaml.MappingNode
	switch field = listIndex().ReplaceAllString(field, "[]"); {
	case field == "sandbox.entrypoint" && mapping:
		return "in v2, run is sandbox.entrypoint itself, args is sandbox.command.default and ttyArgs is sandbox.command.interactive"
	case (field == "agent.entrypoint" || field == "sandbox.entrypoint") && node.Kind == yaml.SequenceNode:
		return "in v1, put the list under run"
	case field == "credentials" && mapping:
		return "in v2, write one entry for each service: - {service: NAME, apiKey: {name: VARIABLE}}"
	case field == "volumes" && mapping:
		return "in v2, write one entry for each volume: - {path: PATH, size: SIZE}"
	case field == "setup.startup[].command", field == "commands.startup[].command":
		return `no shell runs it, so write ["sh", "-c", "..."] to have one`
	case field == "setup.install[].command" && !mapping:
		return "write one shell command"
	case field == "setup.install[]", field == "setup.startup[]":
		return "write - command: ..."
	case field == "ports[]":
		return "write - container: PORT"
	case field == "agentInstructions":
		return "put the text under content"
	}
	return ""
}
