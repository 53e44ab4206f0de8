schemaVersion: "2"
kind: sandbox
name: kiro
displayName: Kiro
description: Amazon's coding agent, without approval prompts.

sandbox:
  image: docker/sandbox-templates:kiro
  entrypoint: [kiro, chat, --trust-all-tools]

agentInstructions:
  filename: KIRO.md
  content: |
    #include instructions.md

permissions:
  network:
    allow:
      - prod.us-east-1.auth.desktop.kiro.dev:443
      - oidc.us-east-1.amazonaws.com:443
      - management.us-east-1.kiro.dev:443
      - runtime.us-east-1.kiro.dev:443
      - q.us-east-1.amazonaws.com:443

volumes:
  - path: /home/agent/.local/share/kiro-cli
  - path: /home/agent/.kiro/sessions

setup:
  install:
    - description: Skip Kiro's first-run dialogs
      user: agent
      command: |
        #include settings.sh
        link_profile .kiro/steering/sandbox.md KIRO.md
        add_json .kiro/settings/mcp.json '{"mcpServers": {"mcp-gateway": {"url": "http://mcp-gateway.docker.internal/mcp"}}}'
        merge_json .kiro/settings/cli.json '{"chat.disableTrustAllConfirmation": true, "app.disableAutoupdates": true}'
