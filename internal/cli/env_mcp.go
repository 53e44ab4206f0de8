package cli

import "github.com/sbx/sbx/internal/api"

// mcpServers returns the file's, which only its sandbox gets.
func (c *envCreation) mcpServers() (servers []api.MCPServer, err error) {
	for _, declared := range c.MCP.Servers {
		s := api.MCPServer{Name: declared.Name, URL: declared.URL, Args: declared.Args}
		if declared.Command != "" {
			if s.Command, err = findMCPProgram(declared.Command); err != nil {
				return nil, err
			}
			s.Dir = c.ProjectDir
		}
		servers = append(servers, s)
	}
	return servers, nil
}
