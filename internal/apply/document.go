// Package apply turns files that describe agents, environments and deployments
// into calls of the API. Start with [Read], then [NewPlan] and [Plan.Commit].
package apply

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/textfile"
	"github.com/sbx/sbx/internal/yamltree"
)

// The kinds of [Document].
const (
	Environment = "environment"
	Agent       = "agent"
	Deployment  = "deployment"
)

// kinds is in the order in which they are applied.
func kinds() []string { return []string{Environment, Agent, Deployment} }

var errForeign = errors.New("it describes no agent, environment or deployment; say which with the key type")

type object = map[string]any

// Document is one file, with its short forms written out.
type Document struct {
	File, Kind, Name string
	// Body is the API's request, but for references to other documents.
	Body object
	// Kits and KitArgs are an agent's.
	Kits    []string
	KitArgs map[string]string

	// paused is nil where a deployment's file leaves that to others.
	paused *bool
	// lines says where each field is written.
	lines  map[string]int
	faults []error
}

// Fault says where in the file a field, or the nearest one around it, is written.
func (d *Document) Fault(field string, err error) error {
	at := field
	for d.lines[at] == 0 && at != "" {
		at = at[:max(0, strings.LastIndexAny(at, ".["))]
	}
	return fmt.Errorf("%s:%d: %s: %w", d.File, max(1, d.lines[at]), field, err)
}

func (d *Document) fault(field, format string, args ...any) {
	d.faults = append(d.faults, d.Fault(field, fmt.Errorf(format, args...)))
}

// Parse reads YAML, or Markdown with front matter if the file's name says so.
func Parse(file string, data []byte) (*Document, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	d := &Document{File: file, lines: map[string]int{}}
	prose, proseLine := "", 0
	markdown := strings.EqualFold(filepath.Ext(file), ".md")
	if markdown {
		if text, prose, err = splitFrontMatter(text); err != nil {
			return nil, fmt.Errorf("%s:1: %w", file, err)
		}
		proseLine = bytes.Count(text, []byte("\n")) + 2
	}
	root, faults := yamltree.Parse(text, "file")
	for _, f := range faults {
		d.faults = append(d.faults, fmt.Errorf("%s:%d: %s", file, max(1, f.Line), strings.TrimPrefix(f.Field+": "+f.Message, ": ")))
	}
	if len(faults) > 0 {
		return nil, errors.Join(d.faults...)
	}
	if d.Body = (object{}); root != nil && root.Kind == yaml.MappingNode {
		d.Body = d.value(root, "").(object)
	}
	if d.Kind = kindOf(d.Body, markdown); d.Kind == "" {
		return nil, fmt.Errorf("%s:1: %w", file, errForeign)
	}
	delete(d.Body, "type")
	setDefault(d.Body, "name", strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)))
	d.Name = d.text("name", d.Body["name"])
	if field := map[string]string{Agent: "system", Deployment: "message", Environment: "description"}[d.Kind]; prose != "" {
		if d.Body[field] != nil {
			d.fault(field, "the text below the front matter gives it too; keep one")
		}
		d.Body[field], d.lines[field] = prose, proseLine
	}
	map[string]func(){Agent: d.expandAgent, Environment: d.expandEnvironment, Deployment: d.expandDeployment}[d.Kind]()
	d.checkCommon()
	if len(d.faults) > 0 {
		return nil, errors.Join(d.faults...)
	}
	return d, nil
}

// splitFrontMatter keeps the first "---", so that line numbers hold.
func splitFrontMatter(text []byte) (front []byte, prose string, err error) {
	end := 0
	for line := range bytes.Lines(text) {
		switch isFence := string(bytes.TrimRight(line, " \t\n")) == "---"; {
		case end == 0 && !isFence:
			return nil, "", fmt.Errorf("%w, in front matter between two lines of ---", errForeign)
		case end > 0 && isFence:
			return text[:end], strings.TrimSpace(string(text[end+len(line):])), nil
		}
		end += len(line)
	}
	if end == 0 {
		return nil, "", errForeign
	}
	return nil, "", errors.New("the front matter does not end; close it with a line of ---")
}

func kindOf(body object, markdown bool) string {
	has := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { _, found := body[key]; return found })
	}
	switch kind, _ := body["type"].(string); {
	case slices.Contains(kinds(), kind):
		return kind
	case has("type", "schemaVersion"): // a kit, or the file of `sbx env`
		return ""
	case has("agent", "schedule", "initial_events"):
		return Deployment
	case has("model", "kits", "tools", "system") || markdown && has("name"):
		return Agent
	case has("config", "networking", "packages", "sandbox"):
		return Environment
	}
	return ""
}

// value turns a node into what JSON would hold, and notes the lines.
func (d *Document) value(node *yaml.Node, field string) any {
	switch {
	case node.Kind == yaml.MappingNode:
		values := object{}
		for key, child := range yamltree.Pairs(node) {
			at := strings.TrimPrefix(field+"."+key.Value, ".")
			d.lines[at] = key.Line
			values[key.Value] = d.value(child, at)
		}
		return values
	case node.Kind == yaml.SequenceNode:
		values := []any{}
		for i, child := range node.Content {
			d.lines[yamltree.Item(field, i)] = child.Line
			values = append(values, d.value(child, yamltree.Item(field, i)))
		}
		return values
	case yamltree.IsNull(node):
		return nil
	case wantsText(field) || !slices.Contains([]string{"!!bool", "!!int", "!!float"}, node.ShortTag()):
		return node.Value
	}
	var value any
	err := node.Decode(&value)
	if number, _ := value.(float64); err != nil || math.IsInf(number, 0) || math.IsNaN(number) {
		return node.Value
	}
	return value
}

// wantsText is true where 1.10 or true is meant as it is written.
func wantsText(field string) bool {
	return slices.Contains([]string{"name", "description", "agent", "environment", "message", "sandbox.memory"}, field) ||
		slices.ContainsFunc([]string{"metadata.", "kit_args.", "sandbox.variables."}, func(prefix string) bool { return strings.HasPrefix(field, prefix) })
}
