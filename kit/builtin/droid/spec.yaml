schemaVersion: "2"
kind: sandbox
name: droid
displayName: Droid
description: Factory's coding agent.

sandbox:
  image: docker/sandbox-templates:droid
  entrypoint: [droid]

agentInstructions:
  filename: AGENTS.md
  content: |
    #include instructions.md

environment:
  variables:
    FACTORY_DROID_AUTO_UPDATE_ENABLED: "false"

credentials:
  - service: droid
    description: Factory API key
    apiKey:
      name: FACTORY_API_KEY
      proxyManaged: true
      inject:
        - {domain: api.factory.ai, scheme: bearer}
        - {domain: app.factory.ai, scheme: bearer}
        - {domain: relay.factory.ai, scheme: bearer}
    oauth:
      tokenEndpoint: {host: api.workos.com, path: /user_management/authenticate}
      sentinels: {accessToken: droid-oat-proxy-managed, refreshToken: droid-ort-proxy-managed}

permissions:
  network:
    allow:
      - api.factory.ai:443
      - app.factory.ai:443
      - relay.factory.ai:443
      - api.workos.com:443

volumes:
  - path: /home/agent/.factory/sessions

setup:
  install:
    - description: Give Droid the sandbox's instructions
      user: agent
      command: |
        #include settings.sh
        add_json .factory/mcp.json '{"mcpServers": {"mcp-gateway": {"type": "http", "url": "http://mcp-gateway.docker.internal/mcp"}}}'
        link_profile .factory/AGENTS.md AGENTS.md
