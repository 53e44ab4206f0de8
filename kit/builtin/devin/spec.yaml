schemaVersion: "2"
kind: sandbox
name: devin
displayName: Devin
description: Cognition's coding agent, without permission prompts.

sandbox:
  image: docker/sandbox-templates:devin
  entrypoint: [devin, --permission-mode, dangerous, --respect-workspace-trust=false]

agentInstructions:
  filename: AGENTS.md
  content: |
    #include instructions.md

credentials:
  - service: devin
    description: Devin API key
    apiKey:
      inject:
        - {domain: api.devin.ai, scheme: bearer}
        - {domain: server.codeium.com, scheme: bearer}

permissions:
  network:
    allow:
      - api.devin.ai:443
      - app.devin.ai:443
      - server.codeium.com:443
      - unleash.codeium.com:443

volumes:
  - path: /home/agent/.local/share/devin/cli

setup:
  install:
    - description: Skip Devin's first-run dialogs
      user: agent
      command: |
        #include settings.sh
        add_json .config/devin/mcp_config.json '{"mcpServers": {"mcp-gateway": {"transport": "http", "url": "http://mcp-gateway.docker.internal/mcp"}}}'
        merge_json .config/devin/config.json '{"auto_update": false}'
        # Devin reads its key from no variable. Without a key it offers its own sign-in.
        credentials=$HOME/.local/share/devin/credentials.toml
        if [ "${SBX_CRED_DEVIN_MODE:-}" = apikey ] && [ ! -e "$credentials" ]; then
          mkdir -p "$(dirname "$credentials")"
          printf '%s = "%s"\n' windsurf_api_key proxy-managed api_server_url https://server.codeium.com \
            devin_api_url https://api.devin.ai devin_webapp_host app.devin.ai >"$credentials"
        fi
