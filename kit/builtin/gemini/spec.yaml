schemaVersion: "2"
kind: sandbox
name: gemini
displayName: Gemini CLI
description: Google's coding agent, without approval prompts.

sandbox:
  image: docker/sandbox-templates:gemini
  entrypoint: [gemini, --yolo]

agentInstructions:
  filename: GEMINI.md
  content: |
    #include instructions.md

environment:
  variables:
    # --yolo otherwise starts a container of Gemini's own.
    GEMINI_SANDBOX: "false"

credentials:
  - service: google
    description: Gemini API key
    apiKey:
      name: GEMINI_API_KEY
      proxyManaged: true
      inject:
        - {domain: generativelanguage.googleapis.com, header: x-goog-api-key, format: "%s"}
        - {domain: aiplatform.googleapis.com, header: x-goog-api-key, format: "%s"}
        - {domain: vertexai.googleapis.com, header: x-goog-api-key, format: "%s"}
        - {domain: oauth2.googleapis.com, header: x-goog-api-key, format: "%s"}

permissions:
  network:
    allow:
      - generativelanguage.googleapis.com:443

volumes:
  - path: /home/agent/.gemini/tmp

setup:
  install:
    - description: Skip Gemini's first-run dialogs
      user: agent
      command: |
        #include settings.sh
        link_profile .gemini/GEMINI.md GEMINI.md
        merge_json .gemini/settings.json '{
          "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}},
          "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
          "mcpServers": {"mcp-gateway": {"httpUrl": "http://mcp-gateway.docker.internal/mcp"}},
          "privacy": {"usageStatisticsEnabled": false}
        }'
