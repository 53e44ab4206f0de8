# Lets programs in the sandbox trust a company's own certificate authority:
#
#   sbx run claude --kit ./examples/internal-ca \
#     --kit-arg "certificate=$(cat ca.pem)" --kit-arg host=wiki.example.com
#
# In a copy of your own, put the certificate itself in internal-ca.crt and drop
# that argument. For a host that gets a credential, the proxy must trust the
# authority too: see the setting network.extraCAs.
schemaVersion: "2"
kind: mixin
name: internal-ca
version: 1.0.0
description: Trusts an internal certificate authority.

args:
  certificate:
    description: The authority's certificate in PEM form, and never its key
    required: true
    pattern: '\s*-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----\s*'
  host:
    description: The internal hosts to allow, such as **.corp.example.com
    required: true

permissions:
  network:
    allow: ["${{ kit.args.host }}"]

setup:
  install:
    - description: Add the authority to the system's trust store
      command: |
        set -eu
        install -m 0644 /home/agent/.local/share/internal-ca.crt /usr/local/share/ca-certificates/
        update-ca-certificates
