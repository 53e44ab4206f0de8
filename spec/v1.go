package spec

import (
	"cmp"
	"reflect"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/yamltree"
	"github.com/sbx/sbx/spec/internal/v1fold"
)

// v1Spec is the grammar of version 1. It serves only to check keys and shapes:
// the fold works on the node tree, to keep positions.
type v1Spec struct {
	SchemaVersion string   `json:"schemaVersion"`
	Kind          string   `json:"kind"`
	Name          string   `json:"name"`
	Version       string   `json:"version"`
	DisplayName   string   `json:"displayName"`
	Description   string   `json:"description"`
	SourceURL     string   `json:"sourceURL"`
	Licenses      []string `json:"licenses"`
	Locked        []string `json:"locked"`
	Extends       string   `json:"extends"`
	Mixins        []string `json:"mixins"`
	Requires      Requires `json:"requires"`
	Security      Security `json:"security"`
	Agent         v1Agent  `json:"agent"`
	Sandbox       v1Agent  `json:"sandbox"`
	Memory        string   `json:"memory"`
	AgentContext  string   `json:"agentContext"`
	Commands      struct {
		Install   []InstallStep `json:"install"`
		Startup   []StartupStep `json:"startup"`
		InitFiles []SetupFile   `json:"initFiles"`
	} `json:"commands"`
	Network        v1Network                                `json:"network"`
	Caps           Permissions                              `json:"caps"`
	PublishedPorts []Port                                   `json:"publishedPorts"`
	Volumes        listOrMapping[Volume, map[string]Size]   `json:"volumes"`
	Tmpfs          map[string]Size                          `json:"tmpfs"`
	Credentials    listOrMapping[Credential, v1Credentials] `json:"credentials"`
	OAuth          v1OAuth                                  `json:"oauth"`
	Secrets        []string                                 `json:"secrets"`
	Egress         map[string]string                        `json:"egress"`
	Environment    struct {
		Variables    map[string]string `json:"variables"`
		ProxyManaged []string          `json:"proxyManaged"`
	} `json:"environment"`
	Settings struct {
		ContainerSettings map[string]bool `json:"containerSettings"`
	} `json:"settings"`
	KitDir      string `json:"kitDir"`
	Persistence string `json:"persistence"`
}

type v1Agent struct {
	Image       string `json:"image"`
	Build       Build  `json:"build"`
	AIFilename  string `json:"aiFilename"`
	Persistence string `json:"persistence"`
	Entrypoint  struct {
		Run      []string `json:"run"`
		Args     []string `json:"args"`
		TTYArgs  []string `json:"ttyArgs"`
		PipeMode string   `json:"pipeMode"`
	} `json:"entrypoint"`
	Resources struct {
		CPU      float64 `json:"cpu"`
		MemoryMB int     `json:"memoryMB"`
		GPU      string  `json:"gpu"`
	} `json:"resources"`
}

type v1Network struct {
	AllowedDomains []string          `json:"allowedDomains"`
	DeniedDomains  []string          `json:"deniedDomains"`
	PublishedPorts []Port            `json:"publishedPorts"`
	ServiceDomains map[string]string `json:"serviceDomains"`
	ServiceAuth    map[string]struct {
		HeaderName  string `json:"headerName"`
		ValueFormat string `json:"valueFormat"`
	} `json:"serviceAuth"`
}

type v1Credentials struct {
	Sources map[string]struct {
		Env  []string `json:"env"`
		File struct {
			Path   string `json:"path"`
			Parser string `json:"parser"`
		} `json:"file"`
		Priority string `json:"priority"`
		Required bool   `json:"required"`
	} `json:"sources"`
}

type v1OAuth struct {
	Service             string         `json:"service"`
	TokenEndpoint       TokenEndpoint  `json:"tokenEndpoint"`
	Sentinels           Sentinels      `json:"sentinels"`
	CredentialFile      CredentialFile `json:"credentialFile"`
	ResponseFields      ResponseFields `json:"responseFields"`
	SkipIfEnv           []string       `json:"skipIfEnv"`
	PassthroughResponse bool           `json:"passthroughResponse"`
}

// twoForms is a key whose type depends on the shape of its value.
type twoForms interface {
	formOf(node *yaml.Node) reflect.Value
}

type listOrMapping[Item, Mapping any] struct {
	list    []Item
	mapping Mapping
}

func (l *listOrMapping[Item, Mapping]) formOf(node *yaml.Node) reflect.Value {
	if node.Kind == yaml.MappingNode {
		return reflect.ValueOf(&l.mapping).Elem()
	}
	return reflect.ValueOf(&l.list).Elem()
}

// parseV1 checks a v1 tree and folds it into r.spec. It returns the v2 tree,
// or nil if there is none.
func parseV1(root *yaml.Node, r *report) *yaml.Node {
	decode(root, "", reflect.ValueOf(new(v1Spec)).Elem(), r)
	if r.problems.Invalid() {
		return nil
	}
	folded, notes := v1fold.Fold(root)
	for _, note := range notes {
		r.problems = append(r.problems, Problem{r.spec.file, note.Line, note.Column, note.Field, note.Message, note.Warning})
	}
	// One serviceAuth entry is repeated for each of its domains.
	if fault := yamltree.CheckSize(folded, "spec"); fault != "" {
		r.errorAt(placeOf(root), "", "in v2 form, "+fault)
		return nil
	}
	r.v1Fields = map[v1Place]string{}
	for field, at := range r.spec.places {
		// An alias puts several fields at one place.
		key := v1Place{at, strings.HasSuffix(field, "]")}
		if other := r.v1Fields[key]; other == "" || field != "" && field < other {
			r.v1Fields[key] = field
		}
	}
	r.spec.places = map[string]place{"": placeOf(root)}
	decodeAndValidate(folded, r)
	return folded
}

// v1Place tells a list's item from its first key, which starts at the same place.
type v1Place struct {
	place
	item bool
}

// asWritten gives a v2 field the name that it has in a v1 file.
func (r *report) asWritten(field string) string {
	if r.v1Fields == nil {
		return field
	}
	nearest := r.spec.nearest(field)
	at, item := r.spec.places[nearest], strings.HasSuffix(nearest, "]")
	same, other := r.v1Fields[v1Place{at, item}], r.v1Fields[v1Place{at, !item}]
	switch {
	case nearest == "":
		return field
	case same != "":
		return same + field[len(nearest):]
	}
	return cmp.Or(other, field)
}
