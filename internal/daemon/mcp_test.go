package daemon

import (
	"path/filepath"
	"testing"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/mcpgateway"
)

func TestUnfinishedSandboxWithOwnersServerIsClosedToKeys(t *testing.T) {
	d := &daemon{mcp: mcpgateway.NewRegistry(filepath.Join(t.TempDir(), "none.json"), nil)}
	e := new(entry)
	e.record.MCP.Own = []api.MCPServer{{Name: "tracker"}}
	if servers, err := d.mcpServersOf(e); len(servers) > 0 || err != nil {
		t.Error("a kit's install commands get", servers, err)
	}
	if d.limitMCP(e) == nil {
		t.Error("it is open to keys")
	}
	if e.record.Key = "ci"; d.limitMCP(e) != nil {
		t.Error("a key's own is closed to it")
	}
}
