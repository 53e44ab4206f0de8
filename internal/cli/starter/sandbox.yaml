# A sandbox kit is a whole agent: an image and a command.
# For completion in an editor: sbx kit schema --help
schemaVersion: "2"
kind: sandbox
name: [[ quote .Name ]]
version: 0.1.0

sandbox:
  image: docker/sandbox-templates:shell
  # Your agent's program. Arguments after -- on the command line follow it.
  entrypoint: [bash, -l]

# The hosts to open, for the agent and for the steps below.
# permissions:
#   network:
#     allow: [api.example.com:443]

# Commands that run once, as root, when the sandbox is created.
# setup:
#   install:
#     - command: install -d -o agent /opt/tools

agentInstructions:
  filename: AGENTS.md
  content: You are running in a sandbox.
