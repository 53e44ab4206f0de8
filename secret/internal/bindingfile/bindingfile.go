// Package bindingfile reads and edits the text of credentials.yaml.
package bindingfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/textfile"
	"github.com/sbx/sbx/internal/version"
)

// Mechanism is a way to authenticate, by its key in the file.
type Mechanism string

// The mechanisms.
const (
	APIKey Mechanism = "apiKey"
	OAuth  Mechanism = "oauth"
)

// Approvals is the set of services and domains that a file approves.
type Approvals map[approval]bool

type approval struct {
	how             Mechanism
	service, domain string
}

// Has ignores the case of the domain.
func (a Approvals) Has(how Mechanism, service, domain string) bool {
	return a[approval{how, service, lower(domain)}]
}

// lower folds ASCII alone, as DNS does.
func lower(domain string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, domain)
}

// formatVersion is also that of a file with no "version". The key is not
// written, since Docker's sbx reads the same file.
const formatVersion = 1

type file struct {
	Bindings map[string]binding `yaml:"bindings"`
}

type binding struct {
	APIKey         mechanism `yaml:"apiKey"`
	OAuth          mechanism `yaml:"oauth"`
	AllowedDomains []string  `yaml:"allowedDomains"` // the older shape
}

type mechanism struct {
	Domains []string `yaml:"domains"`
}

// Parse reads a file of either shape.
func Parse(data []byte) (Approvals, error) {
	_, approvals, err := parse(data)
	return approvals, err
}

// parse returns a nil node for a file of nothing but comments.
func parse(data []byte) (*yaml.Node, Approvals, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, nil, err
	}
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, Approvals{}, nil
	} else if err != nil {
		return nil, nil, err
	}
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return nil, nil, errors.New("there is more than one YAML document")
	}
	var header struct{ Version int }
	if _ = document.Decode(&header); header.Version > formatVersion { // what follows reports a wrong shape
		return nil, nil, version.CheckFormat("the file", header.Version, formatVersion)
	}
	var content file
	if err := document.Decode(&content); err != nil {
		return nil, nil, withoutValues(err)
	}
	approvals := Approvals{}
	for service, binding := range content.Bindings {
		lists := map[Mechanism][]string{APIKey: slices.Concat(binding.APIKey.Domains, binding.AllowedDomains), OAuth: binding.OAuth.Domains}
		for how, domains := range lists {
			for _, domain := range domains {
				if domain != "" {
					approvals[approval{how, service, lower(domain)}] = true
				}
			}
		}
	}
	return &document, approvals, nil
}

// withoutValues drops the library's quotation of a misplaced value: in a file
// with this name, it may well be a key.
func withoutValues(err error) error {
	var mismatch *yaml.TypeError
	if !errors.As(err, &mismatch) || len(mismatch.Errors) == 0 {
		return errors.New("a YAML tag, anchor or merge is not valid")
	}
	if line, _, ok := strings.Cut(mismatch.Errors[0], ": cannot unmarshal"); ok {
		return fmt.Errorf("%s: the value has the wrong shape", line)
	}
	return errors.New(mismatch.Errors[0])
}

// Add returns the file with these domains approved too, and nothing else changed
// in meaning. If they are all approved already, it returns data itself.
func Add(data []byte, how Mechanism, service string, domains []string) ([]byte, error) {
	document, wanted, err := parse(data)
	if err != nil {
		return nil, err
	}
	var added []*yaml.Node
	for _, domain := range domains {
		if domain == "" {
			return nil, errors.New("an empty domain cannot be approved")
		}
		if !wanted.Has(how, service, domain) {
			wanted[approval{how, service, lower(domain)}] = true
			added = append(added, scalar(domain))
		}
	}
	if len(added) == 0 {
		return data, nil
	}
	var out bytes.Buffer
	if document == nil {
		comments, _ := textfile.Decode(data) // parse has decoded it
		if comments = bytes.TrimSpace(comments); len(comments) > 0 {
			fmt.Fprintf(&out, "%s\n", comments)
		}
		document = &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{}}}
	}
	list := domainList(document.Content[0], how, service)
	list.Content = append(list.Content, added...)
	return encode(&out, document, wanted, service)
}

// Remove returns the file without the service's entry, or data itself if it approves nothing for it.
func Remove(data []byte, service string) ([]byte, error) {
	document, wanted, err := parse(data)
	if err != nil {
		return nil, err
	}
	before := len(wanted)
	if maps.DeleteFunc(wanted, func(a approval, _ bool) bool { return a.service == service }); len(wanted) == before {
		return data, nil
	}
	if all := find(document.Content[0], "bindings"); all != nil {
		if at := slices.Index(all.Content, find(all, service)); at > 0 {
			all.Content = slices.Delete(all.Content, at-1, at+1)
		}
	}
	return encode(new(bytes.Buffer), document, wanted, service)
}

// encode appends a document in which the service's entry was edited, and checks its meaning.
func encode(out *bytes.Buffer, document *yaml.Node, wanted Approvals, service string) ([]byte, error) {
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(document), encoder.Close()); err != nil {
		return nil, err
	}
	// Through an anchor, one edit could approve a domain for other services too.
	if got, err := Parse(out.Bytes()); err != nil || !maps.Equal(got, wanted) {
		return nil, fmt.Errorf("the entry for %s cannot be edited alone; write it out without YAML anchors, aliases or merges", service)
	}
	return out.Bytes(), nil
}

// domainList finds or makes the service's list. An entry of the older shape keeps it.
func domainList(root *yaml.Node, how Mechanism, service string) *yaml.Node {
	entry := child(child(root, "bindings"), service)
	if how == APIKey && find(entry, "allowedDomains") != nil && find(entry, "apiKey") == nil {
		return become(child(entry, "allowedDomains"), yaml.SequenceNode)
	}
	return become(child(child(entry, string(how)), "domains"), yaml.SequenceNode)
}

func find(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

func child(mapping *yaml.Node, key string) *yaml.Node {
	value := find(become(mapping, yaml.MappingNode), key)
	if value == nil {
		value = &yaml.Node{}
		mapping.Content = append(mapping.Content, scalar(key), value)
	}
	return value
}

// become turns a new or null node into an empty collection.
func become(node *yaml.Node, kind yaml.Kind) *yaml.Node {
	if node.Kind == 0 || node.Kind == yaml.ScalarNode {
		node.Kind, node.Tag, node.Value, node.Style = kind, "", "", 0
	}
	return node
}

func scalar(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}
