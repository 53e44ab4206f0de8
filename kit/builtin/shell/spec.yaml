schemaVersion: "2"
kind: sandbox
name: shell
displayName: Shell
description: A Bash prompt, for your own tools and agents.

sandbox:
  image: docker/sandbox-templates:shell
  entrypoint: [bash, -l]

agentInstructions:
  filename: AGENTS.md
  content: |
    #include instructions.md

environment:
  variables:
    HISTFILE: /home/agent/.history/bash
    # Bash otherwise saves its history only at a clean exit.
    PROMPT_COMMAND: history -a

# This kit allows no host: a key is sent only where the user's policy or another
# kit opens the way. The agents' own services set no placeholder, which would
# hide the sign-in of an agent that the user installs.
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
  - service: openai
    description: OpenAI API key
    apiKey:
      name: OPENAI_API_KEY
      proxyManaged: true
      inject:
        - {domain: api.openai.com, scheme: bearer}
        - {domain: openai.com, scheme: bearer}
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
      name: GEMINI_API_KEY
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
  - service: cursor
    description: Cursor API key
    apiKey:
      name: CURSOR_API_KEY
      inject:
        - {domain: api2.cursor.sh, scheme: bearer}
        - {domain: api3.cursor.sh, scheme: bearer}
        - {domain: repo42.cursor.sh, scheme: bearer}
        - {domain: cursor.com, scheme: bearer}
  - service: devin
    description: Devin API key
    apiKey:
      inject:
        - {domain: api.devin.ai, scheme: bearer}
        - {domain: server.codeium.com, scheme: bearer}
  - service: droid
    description: Factory API key
    apiKey:
      name: FACTORY_API_KEY
      inject:
        - {domain: api.factory.ai, scheme: bearer}
        - {domain: app.factory.ai, scheme: bearer}
        - {domain: relay.factory.ai, scheme: bearer}

volumes:
  - path: /home/agent/.history
