package managed

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sbx/sbx/kit"
)

func TestEnvironmentLifecycle(t *testing.T) {
	r := newRig(t)
	created := r.must("POST /v1/environments", `{"name": "e", "metadata": {"a": "b"}}`)
	wantJSON(t, created["config"], `{"type": "cloud", "packages": {"type": "packages", "apt": [], "cargo": [], "gem": [], "go": [], "npm": [], "pip": []},
		"networking": {"type": "limited", "host_policy": true, "allowed_hosts": [], "allow_mcp_servers": false, "allow_package_managers": false}}`)
	path := fmt.Sprint("/v1/environments/", created["id"])
	if same := r.must("POST "+path, object{"config": created["config"]}); !sameJSON(same, created) {
		t.Errorf("sending it back made %v", same)
	}
	r.must("POST "+path, `{"config": {"type": "cloud", "networking": {"type": "limited", "allowed_hosts": ["a.test"]}}}`)
	updated := r.must("POST "+path, `{"metadata": {"a": ""}, "config": {"type": "cloud", "networking": {"type": "limited", "allow_mcp_servers": true}}}`)
	wantJSON(t, updated["config"].(object)["networking"], `{"type": "limited", "allowed_hosts": ["a.test"], "allow_mcp_servers": true, "allow_package_managers": false}`)
	wantJSON(t, updated["metadata"], `{}`)
	r.must("POST "+path+"/archive", nil)
	r.refused("POST "+path, `{}`, http.StatusBadRequest, "archived")
	wantJSON(t, r.must("GET /v1/environments", nil)["data"], "[]")
	r.must("DELETE "+path, nil)
	r.refused("GET "+path, nil, http.StatusNotFound)
}

func TestEnvironmentRefusals(t *testing.T) {
	r := newRig(t)
	for fields, words := range map[string]string{
		`"config": {"type": "self_hosted"}`:                                            "config.type: ",
		`"config": {"networking": {}}`:                                                 "config.networking.type: ",
		`"config": {"networking": {"type": "unrestricted", "allowed_hosts": []}}`:      "config.networking.type: ",
		`"config": {"networking": {"type": "limited", "allowed_hosts": ["a b"]}}`:      "config.networking.allowed_hosts[0]: ",
		`"config": {"networking": {"type": "limited"}, "packages": {"pip": ["ruff"]}}`: "allow_package_managers",
		`"config": {"packages": {"npm": ["--global"]}}`:                                "config.packages.npm[0]: ",
		`"config": {"packages": {"apt": ["jq", "it's"]}}`:                              "config.packages.apt[1]: ",
		`"scope": "account"`:                     "scope: ",
		`"sandbox": {"memory": "lots"}`:          "sandbox.memory: ",
		`"sandbox": {"variables": {"A=B": "c"}}`: "sandbox.variables: ",
	} {
		r.refused("POST /v1/environments", `{"name": "e", `+fields+`}`, http.StatusBadRequest, words)
	}
}

func TestEnvironmentMixin(t *testing.T) {
	r := newRig(t)
	compose := func(config string) (Environment, *kit.Plan) {
		e, err := r.liveEnvironment(t.Context(), r.must("POST /v1/environments", `{"name": "e", "config": `+config+`}`)["id"].(string))
		check(t, err)
		mixin, err := e.mixin([]string{"mcp.test:443"}, []string{"always.test"})
		check(t, err)
		shell, err := r.host.LoadKit(t.Context(), "shell")
		check(t, err)
		plan, err := kit.Compose([]kit.Source{shell, mixin}, kit.ComposeOptions{})
		check(t, err)
		return e, plan
	}
	for networking, want := range map[string]string{
		`null`:                     "false [always.test]",
		`{"type": "unrestricted"}`: "false [** always.test]",
		`{"type": "limited", "allowed_hosts": ["a.test"]}`:    "true [a.test always.test]",
		`{"type": "limited", "allow_mcp_servers": true}`:      "true [always.test mcp.test:443]",
		`{"type": "limited", "allow_package_managers": true}`: "true [always.test pypi.org:443]",
	} {
		e, plan := compose(`{"networking": ` + networking + `}`)
		var allowed []string
		for _, rule := range plan.Allow {
			if rule.Pattern == "pypi.org:443" || !slices.Contains(packageHosts(), rule.Pattern) {
				allowed = append(allowed, rule.Pattern)
			}
		}
		if slices.Sort(allowed); fmt.Sprint(e.confined(), allowed) != want {
			t.Errorf("%s gives %v %v, want %s", networking, e.confined(), allowed, want)
		}
	}

	_, plan := compose(`{"packages": {"pip": ["ruff[all]>=1, <2", "a*"], "go": ["a.test/b", "a.test/c@v1"]}}`)
	folder, got := t.TempDir(), ""
	for _, program := range []string{"pip3", "go"} {
		check(t, os.WriteFile(filepath.Join(folder, program), []byte("#!/bin/sh\nprintf '(%s)' \"$@\"\n"), 0o755))
	}
	for _, step := range plan.Install {
		shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", step.Command)
		shell.Dir, shell.Env = folder, []string{"PATH=" + folder}
		output, err := shell.CombinedOutput()
		check(t, err)
		got += string(output)
	}
	if want := "(install)(a.test/b@latest)(install)(a.test/c@v1)(install)(--no-input)(ruff[all]>=1, <2)(a*)"; got != want {
		t.Errorf("the steps ran %s, want %s", got, want)
	}
}
