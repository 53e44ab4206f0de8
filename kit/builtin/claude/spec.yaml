schemaVersion: "2"
kind: sandbox
name: claude
displayName: Claude Code
description: Anthropic's coding agent, without permission prompts.

sandbox:
  image: docker/sandbox-templates:claude-code
  entrypoint: [claude, --dangerously-skip-permissions]

agentInstructions:
  filename: CLAUDE.md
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
    - To keep a variable for later shells, append an `export` line to
      `/etc/sandbox-persistent.sh`.

environment:
  variables:
    IS_SANDBOX: "1"
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"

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

permissions:
  network:
    allow:
      - api.anthropic.com:443
      - console.anthropic.com:443
      - mcp-proxy.anthropic.com:443
      - claude.ai:443

volumes:
  - path: /home/agent/.claude/projects
  - path: /home/agent/.claude/sessions
  - path: /home/agent/.claude/todos
  - path: /home/agent/.claude/shell-snapshots
  - path: /home/agent/.claude/statsig

setup:
  install:
    - description: Skip Claude Code's first-run dialogs
      user: agent
      # Both programs do the same: they add what is missing, keep every value
      # that the image has, and leave a file alone if they cannot read it.
      command: |
        set -eu
        mkdir -p "$HOME/.claude"
        if command -v node >/dev/null 2>&1; then
          node - <<'JS'
        const fs = require("fs");
        const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
        function fill(have, want) {
          for (const [key, value] of Object.entries(want)) {
            if (!(key in have)) have[key] = value;
            else if (isObject(have[key]) && isObject(value)) fill(have[key], value);
            else if (Array.isArray(have[key]) && Array.isArray(value)) have[key].push(...value.filter((item) => !have[key].includes(item)));
          }
        }
        function merge(name, want) {
          const path = process.env.HOME + "/" + name;
          try {
            const have = JSON.parse((fs.existsSync(path) && fs.readFileSync(path, "utf8").trim()) || "{}");
            if (!isObject(have)) throw new Error("not a JSON object");
            fill(have, want);
            fs.writeFileSync(path, JSON.stringify(have, null, 2) + "\n", { mode: 0o600 });
          } catch (error) {
            console.error(path + " is left as it is: " + error.name);
          }
        }
        merge(".claude.json", {
          hasCompletedOnboarding: true,
          projects: { [process.env.WORKSPACE_DIR || process.cwd()]: { hasTrustDialogAccepted: true } },
          customApiKeyResponses: { approved: ["proxy-managed"] },
        });
        merge(".claude/settings.json", { skipDangerousModePermissionPrompt: true });
        JS
        elif command -v python3 >/dev/null 2>&1; then
          python3 - <<'PY'
        import json, os, pathlib, sys
        def fill(have, want):
            for key, value in want.items():
                if key not in have:
                    have[key] = value
                elif isinstance(have[key], dict) and isinstance(value, dict):
                    fill(have[key], value)
                elif isinstance(have[key], list) and isinstance(value, list):
                    have[key] += [item for item in value if item not in have[key]]
        def merge(name, want):
            path = pathlib.Path(os.environ["HOME"], name)
            try:
                have = json.loads((path.exists() and path.read_text("utf-8-sig").strip()) or "{}")
                if not isinstance(have, dict):
                    raise ValueError("not a JSON object")
                fill(have, want)
                path.write_text(json.dumps(have, indent=2) + "\n")
            except (OSError, ValueError) as error:
                print(path, "is left as it is:", type(error).__name__, file=sys.stderr)
        os.umask(0o077)
        merge(".claude.json", {
            "hasCompletedOnboarding": True,
            "projects": {os.environ.get("WORKSPACE_DIR") or os.getcwd(): {"hasTrustDialogAccepted": True}},
            "customApiKeyResponses": {"approved": ["proxy-managed"]},
        })
        merge(".claude/settings.json", {"skipDangerousModePermissionPrompt": True})
        PY
        else
          echo "The image has neither node nor python3, so Claude Code shows its first-run dialogs." >&2
        fi
