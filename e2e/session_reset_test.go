package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

func TestResetLeavesNothingOfAVault(t *testing.T) {
	u := newUser(t)
	u.setSecret("anthropic", newKey())
	api := u.service()
	vault := api.add("vaults", `{"display_name": "v"}`)
	api.add("vaults/"+vault+"/credentials", `{"auth": {"type": "static_bearer", "mcp_server_url": "https://mcp.example.test", "token": %q}}`, newKey())
	index := func() string {
		files, _ := filepath.Glob(filepath.Join(u.state, "secrets", "*.json"))
		return readFile(t, files[0])
	}
	contains(t, index(), vault)
	u.must("reset", "--force", "--preserve-secrets")
	equal(t, "the vault's secret is kept", strings.Contains(index(), vault), false)
	contains(t, u.must("secret", "ls"), "anthropic")
	api.call(http.StatusNotFound, "GET /v1/vaults/"+vault, "")
}
