package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/managed"
	"github.com/sbx/sbx/internal/mcpgateway"
	"github.com/sbx/sbx/internal/openapi/openapitest"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
)

// closedRoutes are the owner's alone.
var closedRoutes = []string{
	"DELETE /v1/daemon", "POST /v1/daemon/retire", "POST /v1/daemon/log-levels", "POST /v1/reset", "POST /v1/health", "POST /v1/disk-usage",
	"POST /v1/templates/list", "POST /v1/templates/save", "POST /v1/templates/remove", "POST /v1/templates/export", "POST " + api.LoadTemplatePath,
	"POST /v1/install-cache/clear", "DELETE /v1/policy", "PUT /v1/policy/preset",
	"POST /v1/mcp/servers", "DELETE /v1/mcp/servers/{server}", "POST /v1/mcp/servers/{server}/load", "GET /v1/mcp/servers/{server}/tools",
	"GET /v1/mcp/servers/{server}/login", "POST /v1/mcp/servers/{server}/login", "PUT /v1/mcp/servers/{server}/login", "DELETE /v1/mcp/servers/{server}/login",
	"GET /v1/secrets", "POST /v1/secrets", "DELETE /v1/secrets", "POST /v1/proxy-passwords", "DELETE /v1/proxy-passwords",
	"POST /v1/sandboxes/{name}/consent", "POST /v1/sandboxes/{name}/pages", "POST /v1/sandboxes/{name}/host-run-changes",
	"GET /v1/sandboxes/{name}/baseline", "PUT /v1/sandboxes/{name}/baseline", "POST /v1/sandboxes/{name}/bucket-write",
}

// keyed speaks to a daemon as `sbx serve` does, for an engine that is not there.
type keyed struct {
	served
	t         *testing.T
	transport http.RoundTripper
	engine    string
}

type asFront struct {
	http.Transport
	caller api.Caller
}

func (f *asFront) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Path = api.KeyedPrefix + r.URL.Path
	r.Header.Set(api.KeyHeader, "ci")
	r.Header.Set(api.CallerHeader, f.caller.Header())
	return f.Transport.RoundTrip(r)
}

func serveKey(t *testing.T) keyed {
	k, front := keyed{served: serve(t), t: t, engine: filepath.Join(t.TempDir(), "none.sock")}, new(asFront)
	front.caller.Engine = docker.Endpoint{Host: "unix://" + k.engine}
	front.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return k.dial(ctx) }
	k.transport = openapitest.New(t, OpenAPI(), front)
	return k
}

func (k keyed) send(route, body string) (int, string) {
	method, path, _ := strings.Cut(route, " ")
	request, _ := http.NewRequest(method, "http://sbx"+path, strings.NewReader(body))
	response, err := k.transport.RoundTrip(request)
	if err != nil {
		k.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(answer)
}

func (k keyed) expect(route, body string, status int, words string) {
	k.t.Helper()
	if got, answer := k.send(route, body); got != status || !strings.Contains(answer, words) {
		k.t.Errorf("%s %.300s: got %d %.400s, want %d with %q", route, body, got, answer, status, words)
	}
}

func storeSettings(t *testing.T, path, values string) {
	if err := os.WriteFile(path, []byte(`{"version": 1, "settings": {`+values+`}}`), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestEveryRouteIsClosedToKeysUnlessItIsOpened(t *testing.T) {
	routes, open := new(daemon).allRoutes(), keyRoutes()
	for _, route := range managed.Routes() {
		delete(routes, route.Pattern)
	}
	for pattern := range routes {
		if _, isOpen := open[pattern]; isOpen == slices.Contains(closedRoutes, pattern) {
			t.Errorf("decide whether a key may use %s, and put it in either keyRoutes or closedRoutes", pattern)
		}
	}
	k := serveKey(t)
	for _, pattern := range closedRoutes {
		k.expect(pattern, "{}", http.StatusForbidden, "permission_error")
	}
	k.expect("GET /v1/nothing", "", http.StatusNotFound, "not_found_error")
}

func TestKeyGetsOnlyWhatTheSettingsAllow(t *testing.T) {
	k, allowed, outside := serveKey(t), t.TempDir(), t.TempDir()
	if err := os.Symlink(outside, filepath.Join(allowed, "link")); err != nil {
		t.Fatal(err)
	}
	const shell, create = `{"name": "box", "kits": [{"reference": "shell"}]`, "POST /v1/sandboxes"
	with := func(fields string) string { return shell + ", " + fields + "}" }
	mount := func(path string) string { return with(fmt.Sprintf(`"workspaces": [{"source": %q}]`, path)) }
	sent := func(body string, origin kit.Origin, files ...kit.File) string {
		source := kit.Source{Reference: "mine", Origin: origin, SpecName: "spec.yaml", Spec: []byte("schemaVersion: \"2\"\nkind: sandbox\nname: mine\n" + body)}
		if len(files) > 0 {
			source.Context = &kit.BuildContext{Dir: ".", Files: files}
		}
		text, _ := json.Marshal(api.CreateRequest{Name: "box", Kits: []kit.Source{source}})
		return string(text)
	}
	fork := func(body string) string { return sent("extends: shell\n"+body, kit.Origin{}) }
	// A request that passes every limit gets as far as the server's engine.
	passes := func(body string) { t.Helper(); k.expect(create, body, http.StatusInternalServerError, k.engine) }

	passes(with(fmt.Sprintf(`"caller": {"engine": {"host": "unix://%s/other.sock"}, "overrides": {"SBX_TEMPLATE_SOURCE": "bad"}}`, outside)))
	for _, c := range []struct{ setting, value, body string }{
		{settings.APIAllowedMounts, fmt.Sprintf("[%q]", allowed), mount(allowed)},
		{settings.APIAllowedRuntimes, `["runsc"]`, with(`"runtime": "runsc"`)},
		{settings.APIAllowPrivileged, "true", with(`"docker": true`)},
		{settings.APIAllowPrivileged, "true", fork("security: {privileged: true}")},
		{settings.APIAllowGPU, "true", with(`"gpu": true`)},
		{settings.APIAllowWritableSkills, "true", with(`"skills": "readwrite"`)},
		{settings.APIAllowPrivateNetwork, "true", fork(`permissions: {network: {allow: ["host.docker.internal:80"]}}`)},
		{settings.APIAllowBuilds, "true", sent("sandbox: {build: {context: .}, entrypoint: [sh]}", kit.Origin{}, kit.File{Path: "Dockerfile", Mode: 0o644, Content: []byte("FROM scratch")})},
		{settings.APIAllowPassthrough, "true", fork("credentials: [{service: a, oauth: {passthrough: true, tokenEndpoint: {host: a.test, path: /token}}}]")},
	} {
		storeSettings(t, k.home.SettingsFile(), "")
		k.expect(create, c.body, http.StatusForbidden, c.setting)
		storeSettings(t, k.home.SettingsFile(), fmt.Sprintf("%q: %s", c.setting, c.value))
		passes(c.body)
	}

	storeSettings(t, k.home.SettingsFile(), fmt.Sprintf(`"api.allowedMounts": [%q], "kit.allowLocalKits": false`, allowed))
	for body, words := range map[string]string{
		mount(allowed + "/link"):           settings.APIAllowedMounts,
		mount(allowed + "/link/missing"):   settings.APIAllowedMounts,
		mount(allowed + "/.."):             settings.APIAllowedMounts,
		mount(allowed + "-sibling"):        settings.APIAllowedMounts,
		with(`"publish": ["0.0.0.0::80"]`): settings.APIAllowPublicPorts,
		fork(""):                           settings.KitAllowLocalKits,
		sent("extends: shell", kit.Origin{Kind: kit.OriginOCI, Location: "docker.io/sbx/mine"}): settings.KitAllowedSources,
		`{"name": "box", "kits": [{"reference": "127.0.0.1:1/team/kit:1"}]}`:                    settings.KitAllowedSources,
		fmt.Sprintf(`{"name": "box", "kits": [{"reference": %q}]}`, allowed):                    "from this machine",
		fmt.Sprintf(`{"name": "box", "kits": [{"reference": "git+file://%s"}]}`, allowed):       "from this machine",
		with(`"secrets": [{"service": "a", "source": {}}]`):                                     "a source",
		with(fmt.Sprintf(`"buckets": [{"source": %q, "path": "/data"}]`, outside)):              "a bucket",
	} {
		k.expect(create, body, http.StatusForbidden, words)
	}
	k.expect(create, `{"name": 1}`, http.StatusBadRequest, "name")
	k.expect(create, `{"unheard_of": "box"}`, http.StatusBadRequest, "unheard_of")
}

func TestKeyCannotLoosenTheOwnersRules(t *testing.T) {
	k := serveKey(t)
	const add, remove = "POST /v1/policy/rules", "POST /v1/policy/removals"
	for _, resource := range []string{"localhost:80", "host.docker.internal", "10.0.0.0/8", "0.0.0.0/1", "[::1]"} {
		k.expect(add, fmt.Sprintf(`{"effect": "allow", "resources": ["a.test", %q]}`, resource), http.StatusForbidden, settings.APIAllowPrivateNetwork)
	}
	k.expect(add, `{"effect": "allow", "resources": ["intranet.test"]}`, http.StatusOK, "")
	listed, err := k.Policy(t.Context(), "")
	rules, _ := policy.Compile(listed.Rules)
	if target := (policy.Target{Host: "intranet.test", Port: 443}); err != nil || !rules.Decide(target).Allowed ||
		rules.DecideAddress(target, netip.MustParseAddr("10.0.0.5"), false).Allowed {
		t.Errorf("a key's rule for a name reaches a private address, or nothing: %v", err)
	}

	k.expect(add, `{"effect": "deny", "resources": ["own.test"]}`, http.StatusOK, "")
	k.expect(remove, `{"resources": ["own.test"]}`, http.StatusOK, "")
	// The owner's deny is the owner's, even if a key made the same one first.
	k.expect(add, `{"effect": "deny", "resources": ["both.test"]}`, http.StatusOK, "")
	if _, err := k.AddRule(t.Context(), api.RuleRequest{Effect: policy.Deny, Resources: []string{"both.test"}}); err != nil {
		t.Fatal(err)
	}
	k.expect(remove, `{"resources": ["both.test"]}`, http.StatusForbidden, "owner's deny")
	if err := k.ChoosePreset(t.Context(), "balanced"); err != nil {
		t.Fatal(err)
	}
	preset, _ := policy.Preset("balanced")
	k.expect(remove, fmt.Sprintf(`{"id": %q}`, preset[0].ID), http.StatusForbidden, "preset")
}

func TestSandboxWithAPowerIsClosedToKeys(t *testing.T) {
	d := &daemon{settings: settings.NewWatcher(filepath.Join(t.TempDir(), "settings.json")), rules: new(ruleBook)}
	d.mcp = mcpgateway.NewRegistry(filepath.Join(t.TempDir(), "mcp-servers.json"), nil)
	d.rules.current.Store(&store.Policy{Rules: []store.Rule{{SandboxID: "ruled", Rule: policy.Rule{Effect: policy.Allow, Resources: []string{"localhost:80"}}}}})
	ctx := asKey(t.Context(), "ci")
	for i, give := range []func(*entry, *sandbox.Instance){
		func(*entry, *sandbox.Instance) {},
		func(_ *entry, i *sandbox.Instance) { i.Mounts = []sandbox.Mount{{Source: t.TempDir()}} },
		func(_ *entry, i *sandbox.Instance) { i.Docker = new(sandbox.InnerEngine) },
		func(_ *entry, i *sandbox.Instance) { i.Runtime = "runsc" },
		func(_ *entry, i *sandbox.Instance) { i.Skills.Mode = "readwrite" },
		func(e *entry, _ *sandbox.Instance) { e.plan.Privileged = true },
		func(e *entry, _ *sandbox.Instance) { e.plan.Resources.GPU = "all" },
		func(e *entry, _ *sandbox.Instance) { e.record.Buckets = make([]api.Bucket, 1) },
		func(e *entry, _ *sandbox.Instance) { e.id = "ruled" },
		func(e *entry, _ *sandbox.Instance) {
			e.record.Config.Ports.Published = []sandbox.PortMapping{{HostIP: netip.IPv4Unspecified()}}
		},
	} {
		e := &entry{id: "box", plan: new(kit.Plan)}
		give(e, &e.record.Config.Instance)
		if err := d.limitSandbox(ctx, e); api.HasCode(err, api.CodeForbidden) != (i > 0) || d.limitSandbox(t.Context(), e) != nil {
			t.Errorf("sandbox %d: %v", i, err)
		}
	}
	if limitChange(ctx, &entry{plan: &kit.Plan{Deny: []kit.NetworkRule{{Pattern: "a.test"}}}}, new(kit.Plan)) == nil {
		t.Error("a key dropped the deny rule of the owner's kit")
	}
	if d.limitPlan(ctx, &kit.Plan{Build: new(kit.Build)}) == nil || d.limitPlan(ctx, new(kit.Plan)) != nil {
		t.Error("limitPlan misjudges a build")
	}
}
