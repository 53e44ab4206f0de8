# A mixin adds to any agent. What you put in files/home, beside this file, is
# copied to /home/agent. For completion in an editor: sbx kit schema --help
schemaVersion: "2"
kind: mixin
name: [[ quote .Name ]]
version: 0.1.0

# Values that users give with --kit-arg greeting=hi. Never a secret.
args:
  greeting: {default: hello}

environment:
  variables:
    GREETING: "${{ kit.args.greeting }}"

# The hosts to open, for the agent and for the steps below.
# permissions:
#   network:
#     allow: [api.example.com:443]

# Commands that run once, as root, when the sandbox is created.
# setup:
#   install:
#     - command: install -d -o agent /opt/tools

agentInstructions:
  content: Run the tests before you commit.
