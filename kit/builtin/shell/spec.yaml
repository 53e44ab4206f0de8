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
    # Your sandbox

    You are running in a Linux sandbox. The workspace is the user's real folder,
    so changes there reach their machine at once. Everything else belongs to the
    sandbox, and you may install tools with `sudo`.

    - All network traffic passes through a proxy that admits only allowed hosts.
      A 403 from the proxy names the rule that blocked the request and the
      `sbx policy allow network` command that would allow it. You cannot run that
      command here: show it to the user, and do not retry or look for another route.
    - A variable whose value is `proxy-managed` is a placeholder. Use it as if it
      were the key; the proxy adds the real one. Never ask for a key to be pasted here.

# This kit allows no host: a key is sent only where the user's policy or another
# kit opens the way.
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
