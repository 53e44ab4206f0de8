# An agent that inherits its parent's image, command, hosts and credentials.
# For completion in an editor: sbx kit schema --help
schemaVersion: "2"
kind: sandbox
name: [[ quote .Name ]]
version: 0.1.0
extends: [[ quote .Extends ]]

# Values that users give with --kit-arg greeting=hi. Never a secret.
args:
  greeting: {default: hello}

environment:
  variables:
    GREETING: "${{ kit.args.greeting }}"

# Hosts to open besides the parent's.
# permissions:
#   network:
#     allow: [api.example.com:443]

# A command replaces all of the parent's flags.
# sandbox:
#   command: [--verbose]
