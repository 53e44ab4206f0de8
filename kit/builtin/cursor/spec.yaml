schemaVersion: "2"
kind: sandbox
name: cursor
displayName: Cursor
description: Cursor's coding agent, without approval prompts.

sandbox:
  image: docker/sandbox-templates:cursor-agent
  entrypoint: [/home/agent/.local/bin/cursor-agent, --yolo]

agentInstructions:
  filename: AGENTS.md
  content: |
    #include instructions.md

credentials:
  - service: cursor
    description: Cursor API key
    apiKey:
      name: CURSOR_API_KEY
      proxyManaged: true
      inject:
        - {domain: api2.cursor.sh, scheme: bearer}
        - {domain: api3.cursor.sh, scheme: bearer}
        - {domain: repo42.cursor.sh, scheme: bearer}
        - {domain: cursor.com, scheme: bearer}
    oauth:
      tokenEndpoint: {host: api2.cursor.sh, path: /auth/poll}
      sentinels: {accessToken: cursor-oat-proxy-managed, refreshToken: cursor-ort-proxy-managed}
      responseFields: {accessToken: accessToken, refreshToken: refreshToken}

permissions:
  network:
    allow:
      - "**.cursor.sh:443"
      - cursor.com:443

volumes:
  - path: /home/agent/.cursor/chats

setup:
  install:
    - description: Skip Cursor's first-run dialogs
      user: agent
      command: |
        #include settings.sh
        add_json .cursor/mcp.json '{"mcpServers": {"mcp-gateway": {"url": "http://mcp-gateway.docker.internal/mcp"}}}'
        merge_json .cursor/cli-config.json '{"network": {"useHttp1ForAgent": true}}'
        project=$(printf %s "$WORKSPACE_DIR" | LC_ALL=C sed -E 's/[^A-Za-z0-9]+/-/g; s/^-|-$//g')
        merge_json ".cursor/projects/$project/.workspace-trusted" '{"workspacePath": "WORKSPACE_DIR", "trustedAt": "'"$(date -u +%FT%TZ)"'"}'
