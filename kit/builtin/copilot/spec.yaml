schemaVersion: "2"
kind: sandbox
name: copilot
displayName: GitHub Copilot
description: GitHub's coding agent, without permission prompts.

sandbox:
  image: docker/sandbox-templates:copilot
  entrypoint: [copilot, --yolo]

agentInstructions:
  filename: AGENTS.md
  content: |
    #include instructions.md

environment:
  variables:
    COPILOT_AUTO_UPDATE: "false"

credentials:
  - service: github
    description: GitHub token
    apiKey:
      name: GH_TOKEN
      proxyManaged: true
      inject:
        - {domain: api.github.com, scheme: bearer}
        - {domain: github.com, scheme: basic, username: x-access-token}
        - {domain: raw.githubusercontent.com, scheme: bearer}
  - service: copilot
    description: GitHub token for Copilot requests
    apiKey:
      name: COPILOT_GITHUB_TOKEN
      inject:
        - {domain: api.githubcopilot.com, scheme: bearer}
        - {domain: api.business.githubcopilot.com, scheme: bearer}
        - {domain: api.enterprise.githubcopilot.com, scheme: bearer}
        - {domain: api.individual.githubcopilot.com, scheme: bearer}
        - {domain: copilot.github.com, scheme: bearer}

permissions:
  network:
    allow:
      - api.github.com:443
      - api.githubcopilot.com:443
      - api.business.githubcopilot.com:443
      - api.enterprise.githubcopilot.com:443
      - api.individual.githubcopilot.com:443
      - copilot.github.com:443

volumes:
  - path: /home/agent/.copilot/session-state

setup:
  install:
    - description: Skip Copilot's first-run dialogs
      user: agent
      command: |
        #include settings.sh
        link_profile .copilot/copilot-instructions.md AGENTS.md
        add_json .copilot/mcp-config.json '{"mcpServers": {"mcp-gateway": {"type": "http", "tools": ["*"], "url": "http://mcp-gateway.docker.internal/mcp"}}}'
        merge_json .copilot/config.json '{"trustedFolders": ["WORKSPACE_DIR"]}'
