package apply

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/yamltree"
)

func setDefault(values object, key string, value any) {
	if values[key] == nil {
		values[key] = value
	}
}

// take removes a short form's key.
func (d *Document) take(key string) any {
	defer delete(d.Body, key)
	return d.Body[key]
}

func (d *Document) text(field string, value any) string {
	text, _ := value.(string)
	if text == "" {
		d.fault(field, "it needs a text")
	}
	return text
}

func (d *Document) mapping(field string, value any) object {
	values, isMapping := value.(object)
	if !isMapping && value != nil {
		d.fault(field, "it needs keys with values")
	}
	if values == nil {
		return object{}
	}
	return values
}

// listOf lets one value stand for a list of it.
func listOf(value any) []any {
	if values, isList := value.([]any); isList {
		return values
	} else if value == nil {
		return []any{}
	}
	return []any{value}
}

// move lets errors about a field that is written out find the line of its short form.
func (d *Document) move(from, to string) {
	moved := map[string]int{}
	for field, line := range d.lines {
		if rest, found := strings.CutPrefix(field, from); found && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			moved[to+rest] = line
			delete(d.lines, field)
		}
	}
	maps.Copy(d.lines, moved)
}

// lift puts a key of the top level where the API has it.
func (d *Document) lift(key string, into object, field string) {
	if value := d.take(key); value != nil {
		name := field[strings.LastIndex(field, ".")+1:]
		if into[name] != nil {
			d.fault(key, "%s gives it too; keep one", field)
		}
		into[name] = value
		d.move(key, field)
	}
}

// reset names the fields that a file leaves out, since an update would otherwise keep them.
func (d *Document) reset(fields ...string) {
	for _, field := range fields {
		setDefault(d.Body, field, nil)
	}
}

func (d *Document) checkCommon() {
	metadata := d.mapping("metadata", d.Body["metadata"])
	if _, found := metadata[Mark]; found {
		d.fault("metadata."+Mark, "sbx sets it; choose another key")
	}
	d.Body["metadata"] = metadata
	d.reset("description")
	for _, field := range []string{"version", "kit_sources"} {
		if _, found := d.Body[field]; found {
			d.fault(field, "sbx sets it; leave it out")
		}
	}
}

func (d *Document) expandEnvironment() {
	config := d.mapping("config", d.Body["config"])
	d.lift("networking", config, "config.networking")
	d.lift("packages", config, "config.packages")
	packages := d.mapping("config.packages", config["packages"])
	wantsPackages := false
	for manager, names := range packages {
		if manager != "type" {
			packages[manager], wantsPackages = listOf(names), wantsPackages || len(listOf(names)) > 0
		}
	}
	var networking object
	switch written := config["networking"].(type) {
	case nil:
		networking, wantsPackages = object{"host_policy": true}, false
	case string:
		networking = object{"type": written}
	case []any:
		networking = object{"allowed_hosts": written}
		d.move("config.networking", "config.networking.allowed_hosts")
	default:
		networking = d.mapping("config.networking", written)
	}
	if setDefault(networking, "type", "limited"); networking["type"] == "limited" {
		setDefault(networking, "allowed_hosts", []any{})
		setDefault(networking, "allow_mcp_servers", false)
		setDefault(networking, "allow_package_managers", wantsPackages)
	}
	setDefault(config, "type", "cloud")
	config["networking"], config["packages"], d.Body["config"] = networking, packages, config
	d.reset("sandbox")
}

func (d *Document) expandDeployment() {
	d.lift("environment", d.Body, "environment_id")
	d.text("environment_id", d.Body["environment_id"])
	if reference, pinned := d.Body["agent"].(object); pinned {
		d.text("agent.id", reference["id"])
		setDefault(reference, "type", "agent")
	} else {
		d.text("agent", d.Body["agent"])
	}
	if expression, short := d.Body["schedule"].(string); short {
		d.Body["schedule"] = object{"expression": expression}
	}
	if d.Body["schedule"] != nil {
		schedule := d.mapping("schedule", d.Body["schedule"])
		d.lift("timezone", schedule, "schedule.timezone")
		setDefault(schedule, "type", "cron")
		setDefault(schedule, "timezone", "UTC")
	} else if d.take("timezone") != nil {
		d.fault("timezone", "it needs a schedule")
	}
	events := listOf(d.Body["initial_events"])
	if message := d.take("message"); message != nil {
		events = slices.Insert(events, 0, any(object{"type": "user.message", "content": []any{object{"type": "text", "text": d.text("message", message)}}}))
		d.lines["initial_events"] = cmp.Or(d.lines["initial_events"], d.lines["message"])
	}
	if d.Body["initial_events"] = events; len(events) == 0 {
		d.fault("message", "a deployment needs a first message")
	}
	switch paused := d.take("paused").(type) {
	case nil:
	case bool:
		d.paused = &paused
	default:
		d.fault("paused", "it is true or false")
	}
	d.reset("schedule", "resources", "vault_ids", "budget")
}

func (d *Document) expandAgent() {
	setDefault(d.Body, "model", "default")
	if id, short := d.Body["model"].(string); short {
		d.Body["model"] = object{"id": id}
	}
	model := d.mapping("model", d.Body["model"])
	d.lift("effort", model, "model.effort")
	setDefault(model, "effort", nil)

	setDefault(d.Body, "kits", "claude")
	for i, reference := range listOf(d.Body["kits"]) {
		d.Kits = append(d.Kits, d.text(yamltree.Item("kits", i), reference))
	}
	if len(d.Kits) == 0 {
		d.fault("kits", "it needs an agent's kit, such as claude")
	}
	d.KitArgs = map[string]string{}
	for name, value := range d.mapping("kit_args", d.Body["kit_args"]) {
		if value == "" {
			d.KitArgs[name] = ""
		} else {
			d.KitArgs[name] = d.text("kit_args."+name, value)
		}
	}
	d.Body["kits"], d.Body["kit_args"] = d.Kits, d.KitArgs

	skills := listOf(d.Body["skills"])
	for i, skill := range skills {
		if name, short := skill.(string); short {
			skills[i] = object{"type": "custom", "skill_id": name}
		}
	}
	d.Body["skills"] = skills
	d.expandTools()
	d.expandServers()
	d.reset("system")
}
