# A whole agent with an image of its own. This one only keeps notes:
#
#   sbx run ./examples/custom-agent
#   echo 'Buy milk' | sbx run ./examples/custom-agent
schemaVersion: "2"
kind: sandbox
name: custom-agent
version: 1.0.0
description: A note taker, built from a Dockerfile.

sandbox:
  # Built after your consent, from the folder image/ in this kit.
  build:
    context: image
  entrypoint: [notes]
  command:
    default: [--batch]
    interactive: [--prompt]

# The notes outlive `sbx recreate`.
volumes:
  - path: /home/agent/notes

# `sbx ports SANDBOX` gives the address on your machine.
ports:
  - {container: 8000, name: notes}

setup:
  startup:
    - description: Serve the notes
      command: [python3, -m, http.server, "8000", --directory, /home/agent/notes]
      background: true
