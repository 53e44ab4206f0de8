package apply

import (
	"maps"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/yamltree"
)

const builtinToolset = "agent_toolset_20260401"

// expandTools gathers entries such as "read" and "bash: ask" into the built-in
// toolset, where the tools that are not named are off.
func (d *Document) expandTools() {
	setDefault(d.Body, "tools", object{"default": "allow"})
	_, isList := d.Body["tools"].([]any)
	tools, configs, defaults, short := []any{}, []any{}, object{"enabled": false}, false
	var configLines []int
	add := func(field, name string, word any) {
		policy, known := map[string]string{"allow": "always_allow", "ask": "always_ask", "off": "always_allow"}[d.text(field, word)]
		if !known {
			d.fault(field, "it is allow, ask or off; an entry in the API's own form needs a type")
		}
		config := object{"enabled": word != "off", "permission_policy": object{"type": policy}}
		if short = true; name == "default" {
			defaults = config
			return
		}
		config["name"] = strings.ToLower(strings.TrimSpace(name))
		configs, configLines = append(configs, config), append(configLines, d.lines[field])
	}
	for i, entry := range listOf(d.Body["tools"]) {
		field := "tools"
		if isList {
			field = yamltree.Item(field, i)
		}
		if names, isText := entry.(string); isText {
			for name := range strings.SplitSeq(names, ",") {
				add(field, name, "allow")
			}
		} else if words := d.mapping(field, entry); words["type"] == nil {
			for _, name := range slices.Sorted(maps.Keys(words)) {
				add(field+"."+name, name, words[name])
			}
		} else {
			d.move(field, yamltree.Item("tools", len(tools)))
			tools = append(tools, entry)
		}
	}
	if short {
		for i, line := range configLines {
			d.lines[yamltree.Item(yamltree.Item("tools", len(tools))+".configs", i)] = line
		}
		tools = append(tools, object{"type": builtinToolset, "default_config": defaults, "configs": configs})
	}
	d.Body["tools"] = tools
}

// expandServers takes "NAME: URL", and gives each server the toolset that the API requires.
func (d *Document) expandServers() {
	servers := listOf(d.Body["mcp_servers"])
	if urls, short := d.Body["mcp_servers"].(object); short {
		servers = []any{}
		for i, name := range slices.Sorted(maps.Keys(urls)) {
			d.move("mcp_servers."+name, yamltree.Item("mcp_servers", i))
			servers = append(servers, object{"name": name, "url": urls[name]})
		}
	}
	tools := listOf(d.Body["tools"])
	for i, entry := range servers {
		field := yamltree.Item("mcp_servers", i)
		server := d.mapping(field, entry)
		setDefault(server, "type", "url")
		name := d.text(field+".name", server["name"])
		if !slices.ContainsFunc(tools, func(tool any) bool { return tool.(object)["mcp_server_name"] == name }) {
			tools = append(tools, object{"type": "mcp_toolset", "mcp_server_name": name})
		}
	}
	d.Body["mcp_servers"], d.Body["tools"] = servers, tools
}
