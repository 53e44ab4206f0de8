schemaVersion: "2"
kind: sandbox
name: claude
displayName: Claude Code
description: Anthropic's coding agent, without permission prompts.

sandbox:
  image: docker/sandbox-templates:claude-code
  entrypoint: [claude, --dangerously-skip-permissions]

agentInstructions:
  filename: CLAUDE.md
  content: |
    #include instructions.md

environment:
  variables:
    IS_SANDBOX: "1"
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"

credentials:
  - service: anthropic
    description: Anthropic API key
    apiKey:
      name: ANTHROPIC_API_KEY
      proxyManaged: true
      inject:
        - {domain: api.anthropic.com, header: x-api-key, format: "%s"}
        - {domain: console.anthropic.com, header: x-api-key, format: "%s"}
        - {domain: mcp-proxy.anthropic.com, header: x-api-key, format: "%s"}
        - {domain: claude.ai, header: x-api-key, format: "%s"}
    oauth:
      tokenEndpoint: {host: platform.claude.com, path: /v1/oauth/token}
      sentinels: {accessToken: sk-ant-oat01-proxy-managed, refreshToken: sk-ant-ort01-proxy-managed}
      credentialFile:
        path: ~/.claude/.credentials.json
        structure:
          claudeAiOauth:
            accessToken: "{{.AccessToken}}"
            refreshToken: "{{.RefreshToken}}"
            expiresAt: "{{.ExpiresAt}}"
            scopes: "{{.Scopes}}"

permissions:
  network:
    allow:
      - api.anthropic.com:443
      - console.anthropic.com:443
      - mcp-proxy.anthropic.com:443
      - claude.ai:443
      - claude.com:443
      - platform.claude.com:443

volumes:
  - path: /home/agent/.claude/projects
  - path: /home/agent/.claude/sessions
  - path: /home/agent/.claude/todos
  - path: /home/agent/.claude/shell-snapshots
  - path: /home/agent/.claude/statsig

setup:
  install:
    - description: Skip Claude Code's first-run dialogs
      user: agent
      command: |
        #include settings.sh
        merge_json .claude.json '{
          "hasCompletedOnboarding": true,
          "mcpServers": {"mcp-gateway": {"type": "http", "url": "http://mcp-gateway.docker.internal/mcp"}},
          "projects": {"WORKSPACE_DIR": {"hasTrustDialogAccepted": true}},
          "customApiKeyResponses": {"approved": ["proxy-managed"]}
        }'
        merge_json .claude/settings.json '{"skipDangerousModePermissionPrompt": true}'
