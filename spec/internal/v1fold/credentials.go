package v1fold

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/yamltree"
)

// service gathers what the v1 blocks say about one credential.
type service struct {
	name *yaml.Node
	// field is the first v1 key that names the service.
	field        string
	variable     *yaml.Node
	required     pair
	proxyManaged *yaml.Node
	inject       []*yaml.Node
}

type services struct {
	*folder
	byName map[string]*service
	// owners holds the first service that reads each variable.
	owners map[string]*service
}

// foldCredentials returns the v2 list, and the top-level v1 key after which it
// belongs.
func (f *folder) foldCredentials() pair {
	s := services{f, map[string]*service{}, map[string]*service{}}
	s.readSources()
	s.readDomains()
	for i, variable := range find(f.v1, "environment", "proxyManaged").items() {
		owner := s.owners[variable.Value]
		if owner == nil {
			owner = s.derive(variable, yamltree.Item("environment.proxyManaged", i))
		}
		owner.variable, owner.proxyManaged = cmp.Or(owner.variable, variable), variable
	}
	written := find(f.v1, "credentials")
	entries := slices.Clone(written.items())
	oauth := f.foldOAuth()
	oauthService := find(f.v1, "oauth", "service")
	for _, entry := range entries {
		name := find(entry, "service").text()
		if legacy := s.byName[name]; legacy != nil {
			f.note(legacy.name, legacy.field, fmt.Sprintf("is ignored, because the credentials list has an entry for %.80q", name), true)
			delete(s.byName, name)
		}
		if oauth.key != nil && name == oauthService.text() {
			if find(entry, "oauth").key == nil {
				*entry = *without(entry, "oauth")
				move(entry, "oauth", oauth)
			}
			oauth = pair{}
		}
	}
	if oauth.key != nil {
		s.get(oauthService.value, "oauth.service")
	}
	if len(s.byName) == 0 {
		if written.value != nil && written.value.Kind == yaml.SequenceNode {
			return written
		}
		return pair{}
	}
	for _, name := range slices.Sorted(maps.Keys(s.byName)) {
		if name == oauthService.text() {
			entries = append(entries, s.byName[name].entry(oauth))
		} else {
			entries = append(entries, s.byName[name].entry(pair{}))
		}
	}
	sortBy(entries, "service")
	at := cmp.Or(written.key, find(f.v1, "secrets").key, find(f.v1, "egress").key, find(f.v1, "oauth").key, find(f.v1, "network").key, find(f.v1, "environment").key)
	list := newNode(yaml.SequenceNode, at)
	list.Content = entries
	return pair{at, list}
}

func (s services) get(name *yaml.Node, field string) *service {
	if s.byName[name.Value] == nil {
		s.byName[name.Value] = &service{name: asText(name), field: field}
	}
	return s.byName[name.Value]
}

func (s services) derive(variable *yaml.Node, field string) *service {
	return s.get(newText(serviceOf(variable.Value), variable), field)
}

func serviceOf(variable string) string {
	if variable == "GH_TOKEN" || variable == "GITHUB_TOKEN" {
		return "github"
	}
	name := strings.ToLower(variable)
	for _, suffix := range []string{"_api_key", "_token", "_key", "_secret"} {
		if stem, found := strings.CutSuffix(name, suffix); found {
			return stem
		}
	}
	return name
}

func (s services) readSources() {
	read := func(owner *service, variable *yaml.Node) {
		owner.variable = cmp.Or(owner.variable, variable)
		s.owners[variable.Value] = cmp.Or(s.owners[variable.Value], owner)
	}
	for _, source := range pairs(find(s.v1, "credentials", "sources").value) {
		field := "credentials.sources." + source.key.Value
		owner := s.get(source.key, field)
		owner.required = find(source.value, "required")
		for _, variable := range find(source.value, "env").items() {
			read(owner, variable)
		}
		if priority := find(source.value, "priority"); !slices.Contains([]string{"", "env-first", "file-first"}, priority.text()) {
			s.note(priority.key, field+".priority", fmt.Sprintf("must be env-first or file-first, not %.40q", priority.text()), false)
		}
	}
	for i, variable := range find(s.v1, "secrets").items() {
		owner := s.derive(variable, yamltree.Item("secrets", i))
		if strings.HasPrefix(owner.field, "credentials.") {
			s.note(variable, yamltree.Item("secrets", i), fmt.Sprintf("clashes with %s; keep one of the two", owner.field), false)
		}
		owner.required = pair{variable, newScalar("!!bool", "true", variable)}
		read(owner, variable)
	}
}

func (s services) readDomains() {
	auths, routed := map[string]*yaml.Node{}, map[string]bool{}
	for _, auth := range pairs(find(s.v1, "network", "serviceAuth").value) {
		auths[auth.key.Value] = auth.value
	}
	for _, block := range []string{"network.serviceDomains", "egress"} {
		for _, route := range pairs(find(s.v1, strings.Split(block, ".")...).value) {
			domain, field := route.key, yamltree.Child(block, route.key.Value)
			if routed[domain.Value] {
				s.note(domain, field, "clashes with the same domain in network.serviceDomains; keep one of the two", false)
				continue
			}
			routed[domain.Value] = true
			if route.text() == "" {
				s.note(domain, field, "must name a service", false)
				continue
			}
			auth := auths[route.text()]
			if auth == nil && block == "egress" {
				auth = defaultAuth(route.text(), domain)
			}
			inject := newNode(yaml.MappingNode, domain)
			add(inject, "domain", domain, asText(domain))
			move(inject, "header", find(auth, "headerName"))
			if format := find(auth, "valueFormat"); format.text() != "" {
				move(inject, "format", format)
			} else {
				add(inject, "format", domain, newText("%s", domain))
			}
			owner := s.get(newText(route.text(), domain), field)
			owner.inject = append(owner.inject, inject)
		}
	}
}

func defaultAuth(service string, at *yaml.Node) *yaml.Node {
	header, format := "Authorization", "Bearer %s"
	switch service {
	case "anthropic":
		header, format = "x-api-key", "%s"
	case "google":
		header, format = "x-goog-api-key", "%s"
	case "github":
		format = "token %s"
	}
	auth := newNode(yaml.MappingNode, at)
	add(auth, "headerName", at, newText(header, at))
	add(auth, "valueFormat", at, newText(format, at))
	return auth
}

// foldOAuth returns the top-level oauth block in its v2 form.
func (f *folder) foldOAuth() pair {
	oauth := find(f.v1, "oauth")
	if oauth.key == nil {
		return pair{}
	}
	if find(oauth.value, "service").text() == "" {
		f.note(oauth.key, "oauth.service", "is required", false)
		return pair{}
	}
	if passthrough := find(oauth.value, "passthroughResponse"); passthrough.key != nil {
		passthrough.key.Value = "passthrough"
	}
	return pair{oauth.key, without(without(oauth.value, "service"), "passthroughResponse")}
}

func (s *service) entry(oauth pair) *yaml.Node {
	entry := newNode(yaml.MappingNode, s.name)
	add(entry, "service", s.name, s.name)
	move(entry, "required", s.required)
	sortBy(s.inject, "domain")
	hasHeader := slices.ContainsFunc(s.inject, func(inject *yaml.Node) bool { return find(inject, "header").text() != "" })
	if oauth.key != nil && (s.variable == nil || s.variable.Value == "") && !hasHeader {
		for _, inject := range s.inject {
			if domain := find(inject, "domain"); domain.text() != find(oauth.value, "tokenEndpoint", "host").text() {
				hosts := ensure(oauth.value, "resourceHosts", yaml.SequenceNode, domain.key)
				hosts.Content = append(hosts.Content, domain.value)
			}
		}
	} else if key := s.apiKey(); len(key.Content) > 0 {
		add(entry, "apiKey", s.name, key)
	}
	move(entry, "oauth", oauth)
	return entry
}

func (s *service) apiKey() *yaml.Node {
	key := newNode(yaml.MappingNode, s.name)
	move(key, "name", pair{s.variable, s.variable})
	if s.proxyManaged != nil {
		add(key, "proxyManaged", s.proxyManaged, newScalar("!!bool", "true", s.proxyManaged))
	}
	if len(s.inject) > 0 {
		ensure(key, "inject", yaml.SequenceNode, s.name).Content = s.inject
	}
	return key
}
