# Claude Code with a team's choices built in:
#
#   sbx run ./examples/forked-agent --kit-arg model=opus
schemaVersion: "2"
kind: sandbox
name: forked-agent
version: 1.0.0
description: Claude Code with a chosen model, which asks before it runs a command.

# The image, hosts, credential, volumes and instructions are claude's.
extends: claude

args:
  model:
    description: The model to start with
    default: sonnet
    enum: [haiku, sonnet, opus]

sandbox:
  # A command replaces all of the parent's flags, here --dangerously-skip-permissions.
  command: [--permission-mode, acceptEdits]

environment:
  variables:
    ANTHROPIC_MODEL: "${{ kit.args.model }}"

# No mixin, and no kit that extends this one, may open another host.
locked:
  - permissions.network.allow
