package kit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/spec"
)

// service indexes one of the plan's credentials.
type service struct {
	index    int
	byDomain map[string][]Route
}

func (m *merger) addCredential(kit *Kit, field string, declared spec.Credential) {
	known := m.services[declared.Service]
	if known == nil {
		known = &service{index: len(m.plan.Credentials), byDomain: map[string][]Route{}}
		m.services[declared.Service] = known
		m.plan.Credentials = append(m.plan.Credentials, Credential{Service: declared.Service, Kit: kit.Info.Name, Routes: []Route{}})
	}
	merged := &m.plan.Credentials[known.index]
	merged.Description = cmp.Or(merged.Description, declared.Description)
	merged.Required = merged.Required || declared.Required
	if declared.OAuth != nil {
		m.addOAuth(kit, field+".oauth", merged, declared.OAuth)
	}
	key := declared.APIKey
	if key == nil {
		return
	}
	merged.Variable = cmp.Or(merged.Variable, key.Name)
	merged.ProxyManaged = (merged.ProxyManaged || key.ProxyManaged) && merged.Variable != ""
	if key.Name != "" && key.Name != merged.Variable {
		m.problems = append(m.problems, kit.Spec.ProblemAt(field+".apiKey.name",
			"an earlier kit keeps the %s key in %s, and a service has one variable; use that name, or leave name out", merged.Service, merged.Variable))
	}
	for i, inject := range key.Inject {
		m.addRoute(kit, fmt.Sprintf("%s.apiKey.inject[%d]", field, i), known, inject.Resolved())
	}
}

func (m *merger) addRoute(kit *Kit, field string, known *service, inject spec.Inject) {
	pattern, err := policy.ParsePattern(inject.Domain)
	if err != nil || inject.Header == "" {
		return // Validation has reported it.
	}
	route := Route{
		Domain: pattern.String(), Header: inject.Header, Format: inject.Format, Username: inject.Username,
		Kit: kit.Info.Name, Builtin: m.trusted(kit),
	}
	merged, earlier := &m.plan.Credentials[known.index], known.byDomain[route.Domain]
	if slices.ContainsFunc(earlier, route.sendsLike) {
		return
	}
	if len(earlier) > 0 && earlier[0].Kit != route.Kit {
		m.problems = append(m.problems, kit.Spec.ProblemAt(field,
			"kit %s sends the %s key to %s as %q, and kit %s as %q; make them agree, or remove this entry",
			earlier[0].Kit, merged.Service, route.Domain, earlier[0].header(), route.Kit, route.header()))
		return
	}
	target := [2]string{route.Domain, strings.ToLower(route.Header)}
	if owner, taken := m.headerOwners[target]; taken {
		m.warn(kit.Spec.ProblemAt(field, "the services %s and %s both set %s for %s; store a secret for only one of them", owner, merged.Service, route.Header, route.Domain))
	}
	m.headerOwners[target] = merged.Service
	known.byDomain[route.Domain] = append(earlier, route)
	merged.Routes = append(merged.Routes, route)
}

// trusted reports whether a kit's credentials need no binding. The user trusts
// a built-in route with the built-in agent, not with a fork of it.
func (m *merger) trusted(kit *Kit) bool {
	return kit.Info.Builtin && (kit.Info.Role != RoleParent || m.builtinAgent)
}

// checkCredentialVariables warns where one variable has two meanings.
func (m *merger) checkCredentialVariables() {
	owners := map[string]string{}
	for _, credential := range m.plan.Credentials {
		name := credential.Variable
		if name == "" {
			continue
		}
		if owner, taken := owners[name]; taken {
			m.warn(spec.Problem{Message: fmt.Sprintf("the services %s and %s both use the variable %s", owner, credential.Service, name)})
		}
		owners[name] = credential.Service
		// An empty value holds no key: it is how a kit hides a placeholder.
		if variable := m.variables[name]; variable.Value != "" {
			m.warn(spec.Problem{Message: fmt.Sprintf(
				"kit %s gives %s a plain value, but it is the variable of the %s credential; keep real keys out of kits, and use: sbx secret set %[3]s",
				variable.Kit, name, credential.Service)})
		}
	}
}

func (r Route) sendsLike(other Route) bool {
	return strings.EqualFold(r.Header, other.Header) && r.Format == other.Format && r.Username == other.Username
}

// header shows what the route sends, with KEY for the secret.
func (r Route) header() string {
	if r.Username != "" {
		return r.Header + ": Basic " + r.Username + ":KEY"
	}
	return r.Header + ": " + strings.Replace(r.Format, "%s", "KEY", 1)
}
