schemaVersion: "2"
kind: sandbox
name: opencode
displayName: OpenCode
description: An open coding agent for many model providers.

sandbox:
  image: docker/sandbox-templates:opencode
  entrypoint: [opencode]

agentInstructions:
  filename: AGENTS.md
  content: |
    #include instructions.md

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
  - service: github
    description: GitHub token
    apiKey:
      name: GH_TOKEN
      proxyManaged: true
      inject:
        - {domain: api.github.com, scheme: bearer}
        - {domain: github.com, scheme: basic, username: x-access-token}
        - {domain: raw.githubusercontent.com, scheme: bearer}
  - service: google
    description: Gemini API key
    apiKey:
      name: GOOGLE_GENERATIVE_AI_API_KEY
      proxyManaged: true
      inject:
        - {domain: generativelanguage.googleapis.com, header: x-goog-api-key, format: "%s"}
        - {domain: aiplatform.googleapis.com, header: x-goog-api-key, format: "%s"}
        - {domain: vertexai.googleapis.com, header: x-goog-api-key, format: "%s"}
        - {domain: oauth2.googleapis.com, header: x-goog-api-key, format: "%s"}
  - service: groq
    description: Groq API key
    apiKey:
      name: GROQ_API_KEY
      proxyManaged: true
      inject:
        - {domain: api.groq.com, scheme: bearer}
  - service: openai
    description: OpenAI API key
    apiKey:
      name: OPENAI_API_KEY
      proxyManaged: true
      inject:
        - {domain: api.openai.com, scheme: bearer}
        - {domain: openai.com, scheme: bearer}
  - service: openrouter
    description: OpenRouter API key
    apiKey:
      name: OPENROUTER_API_KEY
      proxyManaged: true
      inject:
        - {domain: openrouter.ai, scheme: bearer}
  - service: xai
    description: xAI API key
    apiKey:
      name: XAI_API_KEY
      proxyManaged: true
      inject:
        - {domain: api.x.ai, scheme: bearer}

permissions:
  network:
    allow:
      - api.anthropic.com:443
      - generativelanguage.googleapis.com:443
      - api.openai.com:443
      - openrouter.ai:443
      - api.x.ai:443
      - api.groq.com:443
      - models.dev:443
      - models.opencode.ai:443

volumes:
  - path: /home/agent/.local/share/opencode
  - path: /home/agent/.local/state/opencode

setup:
  install:
    - description: Set up OpenCode
      user: agent
      command: |
        #include settings.sh
        #include launcher.sh
        add_launcher opencode ANTHROPIC:ANTHROPIC_API_KEY GOOGLE:GOOGLE_GENERATIVE_AI_API_KEY GROQ:GROQ_API_KEY \
          OPENAI:OPENAI_API_KEY OPENROUTER:OPENROUTER_API_KEY XAI:XAI_API_KEY
        link_profile .config/opencode/AGENTS.md AGENTS.md
        merge_json .config/opencode/opencode.json '{"autoupdate": false, "mcp": {"mcp-gateway": {"type": "remote", "url": "http://mcp-gateway.docker.internal/mcp"}}}'
