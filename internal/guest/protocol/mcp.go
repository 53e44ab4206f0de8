package protocol

// Where agents find the MCP gateway. The built-in kits repeat the URL.
const (
	MCPPath = "/mcp"
	MCPURL  = "http://mcp-" + GatewayHost + MCPPath
)
