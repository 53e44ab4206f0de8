package org

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/textfile"
	"github.com/sbx/sbx/policy"
)

const (
	version  = 1
	maxDepth = 16
)

var (
	yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	ruleName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
)

// Parse decodes the file strictly, since a misspelt rule would protect nothing.
// Nil data stands for no file.
func Parse(path string, data []byte) (*File, error) {
	p := &parser{File: &File{Path: path}}
	if data == nil {
		return p.File, nil
	}
	if root := p.document(data); p.err == nil {
		p.top(root)
	}
	if p.err != nil {
		return nil, p.err
	}
	return p.File, nil
}

// parser keeps the first error, and reads on harmlessly after it.
type parser struct {
	*File
	err error
}

func (p *parser) fail(line int, next, format string, args ...any) {
	if p.err == nil {
		p.err = hint.With(fmt.Errorf("%s:%d: %s", p.Path, max(line, 1), plaintext.Line(fmt.Sprintf(format, args...))), "%s", next)
	}
}

func (p *parser) document(data []byte) *yaml.Node {
	text, err := textfile.Decode(data)
	if err != nil {
		p.err = hint.With(fmt.Errorf("%s: %w", p.Path, err), "save it as UTF-8")
		return nil
	}
	var first, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err = decoder.Decode(&first); err == nil {
		err = decoder.Decode(&second)
	}
	switch {
	case err == nil:
		p.fail(second.Line, "remove the --- that starts it", "the file holds a second YAML document")
	case !errors.Is(err, io.EOF):
		line := 0
		if match := yamlError.FindStringSubmatch(err.Error()); match != nil {
			line, _ = strconv.Atoi(match[1])
		}
		p.fail(line, "correct the YAML there: indent with spaces, and quote a value that starts with *", "%s", yamlError.ReplaceAllString(err.Error(), ""))
	case len(first.Content) == 0:
		p.fail(1, "start it with `version: 1`, or delete it", "the file is empty")
	default:
		return first.Content[0]
	}
	return nil
}

func (p *parser) top(root *yaml.Node) {
	// The version comes first, since a newer format may have any other key.
	number, line := 0, 1
	for pair := range slices.Chunk(root.Content, 2) {
		if root.Kind == yaml.MappingNode && pair[0].Value == "version" {
			number, _ = strconv.Atoi(pair[1].Value)
			line = pair[0].Line
		}
	}
	if number > version {
		p.fail(line, "upgrade sbx", "the file is for a newer release of sbx (format %d)", number)
	} else if number != version {
		p.fail(line, "start the file with `version: 1`", "version must be %d", version)
	}
	p.checkPlain(root, 0)
	fields := p.fields(root, "the file", "version", "contact", "settings", "mixins", "deny")
	p.Contact = plaintext.Line(p.text(fields["contact"], "contact"))
	for _, pair := range p.pairs(fields["settings"], "settings") {
		p.setting(pair[0], pair[1])
	}
	for _, node := range p.list(fields["mixins"], "mixins") {
		p.mixin(node)
	}
	for _, node := range p.list(fields["deny"], "deny") {
		p.rule(node)
	}
}

func (p *parser) checkPlain(node *yaml.Node, depth int) {
	switch {
	case node.Kind == yaml.AliasNode:
		p.fail(node.Line, "write the value out", "aliases are not supported")
	case depth > maxDepth:
		p.fail(node.Line, "remove what is nested there", "values are nested more than %d deep", maxDepth)
	default:
		for _, child := range node.Content {
			p.checkPlain(child, depth+1)
		}
	}
}

func isAbsent(node *yaml.Node) bool { return node == nil || node.Tag == "!!null" }

func (p *parser) pairs(node *yaml.Node, what string) (pairs [][]*yaml.Node) {
	if isAbsent(node) {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		p.fail(node.Line, "write lines of KEY: VALUE", "%s must be a mapping", what)
		return nil
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := p.text(pair[0], "a key")
		if seen[key] {
			p.fail(pair[0].Line, "keep one of them", "%.80q is given twice", key)
		}
		seen[key], pairs = true, append(pairs, pair)
	}
	return pairs
}

func (p *parser) fields(node *yaml.Node, what string, known ...string) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	for _, pair := range p.pairs(node, what) {
		if !slices.Contains(known, pair[0].Value) {
			p.fail(pair[0].Line, "its keys are "+strings.Join(known, ", "), "%s has no key %.80q", what, pair[0].Value)
		}
		fields[pair[0].Value] = pair[1]
	}
	return fields
}

func (p *parser) list(node *yaml.Node, what string) []*yaml.Node {
	if isAbsent(node) {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		p.fail(node.Line, "write it as [one, two], or as lines that start with -", "%s must be a list", what)
		return nil
	}
	return node.Content
}

func (p *parser) text(node *yaml.Node, what string) string {
	if isAbsent(node) {
		return ""
	}
	if node.Kind != yaml.ScalarNode {
		p.fail(node.Line, "write one value there", "%s must be text", what)
	}
	return node.Value
}

func (p *parser) texts(node *yaml.Node, what string) (texts []string) {
	for _, item := range p.list(node, what) {
		texts = append(texts, p.text(item, "each of "+what))
	}
	return texts
}

func (p *parser) setting(key, node *yaml.Node) {
	if p.err != nil {
		return // it may hold aliases
	}
	var value any
	var raw []byte
	err := node.Decode(&value)
	if err == nil {
		raw, err = json.Marshal(value)
	}
	if err != nil {
		p.fail(key.Line, "use text, numbers, true, false, lists, and mappings that name each key once", "the value of %.80q cannot be read", key.Value)
	}
	p.Settings = append(p.Settings, Setting{Key: key.Value, Value: raw, Line: key.Line})
}

func (p *parser) mixin(node *yaml.Node) {
	mixin := Mixin{Line: node.Line, Args: map[string]string{}, Reference: node.Value}
	if node.Kind != yaml.ScalarNode {
		fields := p.fields(node, "a mixin", "kit", "args")
		mixin.Reference = p.text(fields["kit"], "kit")
		for _, pair := range p.pairs(fields["args"], "args") {
			mixin.Args[pair[0].Value] = p.text(pair[1], "an argument's value")
		}
	}
	switch reference := mixin.Reference; {
	case filepath.IsAbs(reference):
		mixin.Reference = filepath.Clean(reference)
	case !strings.Contains(reference, "/") || strings.IndexAny(reference, ".~") == 0 || strings.HasPrefix(reference, "file:"):
		p.fail(node.Line, "write one such as registry.example.com/team/kit:1.0", "a mixin must be a registry reference, a git reference or an absolute path")
	}
	if slices.ContainsFunc(p.Mixins, func(other Mixin) bool { return other.Reference == mixin.Reference }) {
		p.fail(node.Line, "keep one of them", "this mixin is given twice")
	}
	p.Mixins = append(p.Mixins, mixin)
}

func (p *parser) rule(node *yaml.Node) {
	fields := p.fields(node, "a deny rule", "name", "hosts", "methods", "path", "query")
	name := p.text(fields["name"], "name")
	rule := policy.Rule{
		ID: "org:" + name, Name: name, Effect: policy.Deny, Source: policy.SourceOrg, Resources: p.texts(fields["hosts"], "hosts"),
		Path: p.text(fields["path"], "path"), Query: p.texts(fields["query"], "query"),
	}
	for _, method := range p.texts(fields["methods"], "methods") {
		rule.Methods = append(rule.Methods, strings.ToUpper(method))
	}
	for i, host := range rule.Resources {
		if _, err := policy.ParsePattern(host); err != nil {
			p.fail(fields["hosts"].Content[i].Line, `write a host such as example.com, "**.example.com" or 192.0.2.0/24`, "%v", err)
		}
	}
	switch err := rule.Check(); {
	case !ruleName.MatchString(name):
		p.fail(node.Line, "add one such as `name: no-paste-sites`", "a deny rule needs a name of at most 63 ASCII letters, digits, dots, - and _")
	case slices.ContainsFunc(p.Deny, func(other policy.Rule) bool { return other.Name == name }):
		p.fail(node.Line, "rename one of them", "two deny rules are named %s", name)
	case len(rule.Resources) == 0:
		p.fail(node.Line, "add `hosts: [example.com]`", "deny rule %s names no host", name)
	case err != nil:
		p.fail(node.Line, "correct its methods, path or query", "deny rule %s: %v", name, err)
	}
	p.Deny = append(p.Deny, rule)
}
