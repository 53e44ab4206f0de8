schemaVersion: "2"
kind: sandbox
name: codex
displayName: Codex
description: OpenAI's coding agent, without approval prompts.

sandbox:
  image: docker/sandbox-templates:codex
  entrypoint: [codex, --dangerously-bypass-approvals-and-sandbox]

agentInstructions:
  filename: AGENTS.md
  content: |
    #include instructions.md

environment:
  variables:
    CODEX_SQLITE_HOME: /home/agent/.codex/databases

credentials:
  - service: openai
    description: OpenAI API key
    apiKey:
      name: OPENAI_API_KEY
      proxyManaged: true
      inject:
        - {domain: api.openai.com, scheme: bearer}
        - {domain: openai.com, scheme: bearer}
    oauth:
      tokenEndpoint: {host: auth.openai.com, path: /oauth/token}
      sentinels: {accessToken: oai-oat01-proxy-managed, refreshToken: oai-ort01-proxy-managed}
      resourceHosts: [chatgpt.com]
      credentialFile:
        path: ~/.codex/auth.json
        structure:
          auth_mode: chatgpt
          OPENAI_API_KEY: "{{.PrimaryApiKey}}"
          last_refresh: "{{.IssuedAt}}"
          tokens:
            id_token: "{{.IDToken}}"
            access_token: "{{.AccessToken}}"
            refresh_token: "{{.RefreshToken}}"
            account_id: '{{.Claim "https://api.openai.com/auth" "chatgpt_account_id"}}'

permissions:
  network:
    allow:
      - api.openai.com:443
      - auth.openai.com:443
      - chatgpt.com:443

volumes:
  - path: /home/agent/.codex/sessions
  - path: /home/agent/.codex/archived_sessions
  - path: /home/agent/.codex/databases

setup:
  install:
    - description: Skip Codex's first-run dialogs
      user: agent
      command: |
        #include settings.sh
        link_profile .codex/AGENTS.md AGENTS.md
        [ -s "$HOME/.codex/auth.json" ] || merge_json .codex/auth.json '{"auth_mode": "apikey", "OPENAI_API_KEY": "proxy-managed"}'

        # TOML refuses a repeated key, so nothing is added that the file may have.
        config=$HOME/.codex/config.toml
        touch "$config"
        quoted=\"$(printf %s "$WORKSPACE_DIR" | sed 's/["\\]/\\&/g')\"
        if ! grep -qF -e "$quoted" -e "'$WORKSPACE_DIR'" "$config" && ! grep -q '^ *projects *=' "$config"; then
          printf '\n[projects.%s]\ntrust_level = "trusted"\n' "$quoted" >>"$config"
        fi
    - description: Set Codex's defaults
      # The user's config.toml overrides this file. The daemon would copy 400 MB
      # into each sandbox.
      command: |
        mkdir -p /etc/codex
        [ -e /etc/codex/config.toml ] || cat >/etc/codex/config.toml <<'END'
        check_for_update_on_startup = false

        [features]
        daemon_auto_start = false

        [mcp_servers.mcp-gateway]
        url = "http://mcp-gateway.docker.internal/mcp"
        tool_timeout_sec = 1800
        END
