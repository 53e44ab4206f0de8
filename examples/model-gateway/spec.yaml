# Sends Claude Code's requests to a company's model gateway, with the gateway's key:
#
#   sbx secret set model-gateway
#   sbx run claude --kit ./examples/model-gateway --kit-arg host=llm.example.com
#
# A gateway at a private address, or with a certificate from an internal
# authority, needs the settings network.hosts and network.extraCAs.
schemaVersion: "2"
kind: mixin
name: model-gateway
version: 1.0.0
description: Claude Code behind a model gateway.

requires:
  agent: claude

args:
  host:
    description: The gateway's host, with a port unless that is 443
    required: true
    pattern: '[a-z0-9.-]+(:[0-9]+)?'

environment:
  variables:
    ANTHROPIC_BASE_URL: "https://${{ kit.args.host }}"
    # Otherwise Claude Code sends the placeholder of its own key as well.
    ANTHROPIC_API_KEY: ""

# The sandbox sees a placeholder, and the proxy sends the key to the gateway alone.
credentials:
  - service: model-gateway
    description: Your key for the model gateway
    required: true
    apiKey:
      name: ANTHROPIC_AUTH_TOKEN
      proxyManaged: true
      inject:
        - {domain: "${{ kit.args.host }}", scheme: bearer}

permissions:
  network:
    allow: ["${{ kit.args.host }}"]
    # Deny wins over claude's own rules, so no request goes around the gateway.
    deny: ["**.anthropic.com", claude.ai, claude.com, platform.claude.com]
