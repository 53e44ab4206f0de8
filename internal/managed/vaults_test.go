package managed

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/secret"
)

const vaultValue = "hunter2-value"

func variableAuth(changes object) object {
	auth := object{"type": "environment_variable", "secret_name": "ACME_TOKEN", "secret_value": vaultValue, "networking": limitedTo("api.acme.test", "*.cdn.acme.test")}
	maps.Copy(auth, changes)
	return object{"auth": auth}
}

func limitedTo(hosts ...string) object { return object{"type": "limited", "allowed_hosts": hosts} }

func bearerAuth(url string) object {
	return object{"auth": object{"type": "static_bearer", "token": vaultValue, "mcp_server_url": url}}
}

func (r *rig) newVault() (id, path string) {
	id = r.must("POST /v1/vaults", object{"display_name": "Ada"})["id"].(string)
	return id, " /v1/vaults/" + id
}

func (r *rig) vaultSecrets(id string) []secret.Entry {
	entries, err := r.host.Secrets.CustomFor(id)
	check(r.t, err)
	return entries
}

func TestCredentialIsWriteOnlyAndRotatesInPlace(t *testing.T) {
	r := newRig(t)
	id, vault := r.newVault()
	created := r.must("POST"+vault+"/credentials", variableAuth(nil))
	path := fmt.Sprint(vault, "/credentials/", created["id"])
	before := r.vaultSecrets(id)[0]
	wantText(t, []any{before.Custom.Variable, before.Custom.Hosts}, "[ACME_TOKEN [api.acme.test **.cdn.acme.test]]")

	rotated := r.must("POST"+path, variableAuth(object{"secret_value": vaultValue + "2"}))
	r.refused("POST"+path, variableAuth(object{"secret_value": nil, "networking": limitedTo("elsewhere.test")}), 400, "secret_value again")
	r.must("POST"+path, variableAuth(object{"secret_value": nil, "networking": limitedTo("api.acme.test")}))
	after := r.vaultSecrets(id)[0]
	value, err := r.host.Secrets.Get(after.Key)
	wantText(t, []any{value, err, after.Custom.Hosts, after.Custom.Placeholder == before.Custom.Placeholder}, "["+vaultValue+"2 <nil> [api.acme.test] true]")

	if answers := fmt.Sprint(created, rotated, r.must("GET"+path, nil), r.must("GET"+vault+"/credentials", nil)); strings.Contains(answers, vaultValue) {
		t.Error("an answer holds the value")
	}
	check(t, filepath.WalkDir(r.host.Folder, func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(vaultValue)) {
			t.Errorf("%s holds the value", path)
		}
		return err
	}))
	_, other := r.newVault()
	r.refused(fmt.Sprint("DELETE", other, "/credentials/", created["id"]), nil, 404)
	r.refused("POST"+path, variableAuth(object{"secret_name": "OTHER"}), 400, "cannot change")
	r.refused("POST"+path, bearerAuth("https://a.test"), 400, "auth.type")
	r.refused("POST"+vault+"/credentials", variableAuth(nil), 409, "secret_name")
}

func TestUnsafeCredentialsAreRefused(t *testing.T) {
	r := newRig(t)
	id, vault := r.newVault()
	oauth := func(field string, value any) object {
		return object{"auth": object{"type": "mcp_oauth", "access_token": vaultValue, "mcp_server_url": "https://a.test", field: value}}
	}
	for field, bodies := range map[string][]object{
		"auth:":                   {{}},
		"auth.secret_name":        {variableAuth(object{"secret_name": "https_proxy"}), variableAuth(object{"secret_name": vaultValue}), variableAuth(object{"secret_name": nil})},
		"auth.secret_value":       {variableAuth(object{"secret_value": vaultValue + "\nx"}), variableAuth(object{"secret_value": ""})},
		"auth.token":              {variableAuth(object{"token": vaultValue})},
		"auth.injection_location": {variableAuth(object{"injection_location": object{"body": true}}), variableAuth(object{"injection_location": object{"header": false}})},
		"auth.networking": {
			variableAuth(object{"networking": object{"type": "unrestricted"}}), variableAuth(object{"networking": nil}), variableAuth(object{"networking": limitedTo("**")}),
			variableAuth(object{"networking": limitedTo("*:443")}), variableAuth(object{"networking": limitedTo("*.com")}), variableAuth(object{"networking": limitedTo("0.0.0.0/0")}),
		},
		"auth.mcp_server_url": {bearerAuth("http://a.test"), bearerAuth("https://**"), bearerAuth("https://u:" + vaultValue + "@a.test"), bearerAuth("https://")},
		"auth.refresh":        {oauth("refresh", object{"refresh_token": vaultValue})},
		"auth.expires_at":     {oauth("expires_at", "2001-01-01T00:00:00Z"), oauth("expires_at", vaultValue)},
	} {
		for _, body := range bodies {
			status, answer := r.call("POST"+vault+"/credentials", body)
			if text := fmt.Sprint(answer); status != 400 || !strings.Contains(text, field) || strings.Contains(text, vaultValue) {
				t.Errorf("%v: got %d %s", body, status, text)
			}
		}
	}
	wantText(t, r.vaultSecrets(id), "[]")
}

func TestRetiringErasesValues(t *testing.T) {
	r := newRig(t)
	for _, test := range []struct{ route, code string }{{"POST%[1]s/archive", "vault_archived"}, {"DELETE%[1]s", "vault_not_found"}, {"POST%[2]s/archive", ""}, {"DELETE%[2]s", ""}} {
		id, vault := r.newVault()
		credential := fmt.Sprint(vault, "/credentials/", r.must("POST"+vault+"/credentials", bearerAuth("https://MCP.acme.test/v1/"))["id"])
		placeholder := func(url string) string {
			found, err := r.mcpPlaceholder(t.Context(), []string{id}, url)
			check(t, err)
			return found
		}
		stored := r.vaultSecrets(id)[0].Custom
		wantText(t, []any{stored.Hosts, stored.Variable, placeholder("https://mcp.acme.test:443/v1"), placeholder("https://mcp.acme.test/v2")}, "[[mcp.acme.test:443]  "+stored.Placeholder+" ]")

		r.must(fmt.Sprintf(test.route, vault, credential), nil)
		wantText(t, []any{r.vaultSecrets(id), placeholder("https://mcp.acme.test/v1")}, "[[] ]")
		if status, _ := r.call("POST"+credential, bearerAuth("https://MCP.acme.test/v1/")); status/100 != 4 {
			t.Errorf("%s: an update then got %d", test.route, status)
		}
		if refusal, refused := errors.AsType[*Error](r.checkVaults(t.Context(), "vault_ids", []string{id})); refused != (test.code != "") || refused && refusal.Code != test.code {
			t.Errorf("%s: got %#v", test.route, refusal)
		}
	}
}
