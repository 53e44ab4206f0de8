# What a team wants in every sandbox, whatever the agent:
#
#   sbx run claude --kit ./examples/team-config
schemaVersion: "2"
kind: mixin
name: team-config
version: 1.0.0
description: Shared git settings, package hosts and working rules.

environment:
  variables:
    TEAM_NAME: platform
    DO_NOT_TRACK: "1"

permissions:
  network:
    allow:
      - github.com:443
      - "*.github.com:443"
      - "**.githubusercontent.com:443"
      - "**.npmjs.org:443"
    # Deny wins, here over *.github.com.
    deny:
      - gist.github.com

setup:
  # Once, at creation, as root. The files of files/home are already in place.
  install:
    - description: Install team-check and the team's git settings
      command: |
        set -eu
        ln -sf /home/agent/.local/bin/team-check /usr/local/bin/team-check
        printf '[include]\n\tpath = /home/agent/.config/team/gitconfig\n' >> /etc/gitconfig

  # At every start. ${WORKDIR} becomes the workspace's path.
  files:
    - description: Tell team-check where the project is
      path: /home/agent/.config/team/workspace
      content: |
        ${WORKDIR}

  # At every start, as the agent.
  startup:
    - description: Record when the sandbox started
      command: [sh, -c, 'date -u > "$HOME/.config/team/started"']

agentInstructions:
  content: |
    # Team rules

    - Work on a branch, and keep each commit to one change.
    - Run `team-check` before you commit, and fix what it reports.
    - Gists are blocked. Keep snippets in the repository.
