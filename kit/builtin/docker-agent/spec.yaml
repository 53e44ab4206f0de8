schemaVersion: "2"
kind: sandbox
name: docker-agent
displayName: Docker Agent
description: Docker's runner for agents and teams of agents, without approval prompts.

sandbox:
  image: docker/sandbox-templates:docker-agent
  entrypoint: [docker-agent, run, --yolo, --agent-picker]

agentInstructions:
  filename: AGENTS.md
  content: |
    #include instructions.md

environment:
  variables:
    TELEMETRY_ENABLED: "false"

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
      name: GOOGLE_API_KEY
      proxyManaged: true
      inject:
        - {domain: generativelanguage.googleapis.com, header: x-goog-api-key, format: "%s"}
        - {domain: aiplatform.googleapis.com, header: x-goog-api-key, format: "%s"}
        - {domain: vertexai.googleapis.com, header: x-goog-api-key, format: "%s"}
        - {domain: oauth2.googleapis.com, header: x-goog-api-key, format: "%s"}
  - service: mistral
    description: Mistral API key
    apiKey:
      name: MISTRAL_API_KEY
      proxyManaged: true
      inject:
        - {domain: api.mistral.ai, scheme: bearer}
  - service: nebius
    description: Nebius API key
    apiKey:
      name: NEBIUS_API_KEY
      proxyManaged: true
      inject:
        - {domain: api.studio.nebius.com, scheme: bearer}
        - {domain: api.tokenfactory.nebius.com, scheme: bearer}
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
      - api.mistral.ai:443
      - api.studio.nebius.com:443
      - api.tokenfactory.nebius.com:443
      - models.dev:443

volumes:
  - path: /home/agent/.cagent

setup:
  install:
    - description: Offer Docker Agent only the providers that have a key
      user: agent
      command: |
        #include launcher.sh
        add_launcher docker-agent ANTHROPIC:ANTHROPIC_API_KEY GOOGLE:GOOGLE_API_KEY MISTRAL:MISTRAL_API_KEY \
          NEBIUS:NEBIUS_API_KEY OPENAI:OPENAI_API_KEY OPENROUTER:OPENROUTER_API_KEY XAI:XAI_API_KEY
